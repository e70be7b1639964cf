# The sink and the web page share a pod, because they share a SQLite database, which needs one machine.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamperf-sink
spec:
  replicas: 1
  # The default policy does not replace a pod that is unready, so a mended sink would never roll out.
  podManagementPolicy: Parallel
  serviceName: streamperf-web
  selector:
    matchLabels: {app.kubernetes.io/component: sink}
  template:
    metadata:
      labels: {app.kubernetes.io/component: sink}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sink
          image: streamperf
          args: [sink, --out, /data, --health, "0.0.0.0:8081"]
          envFrom:
            - configMapRef: {name: streamperf}
            - secretRef: {name: streamperf}
          ports:
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /livez, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: books, mountPath: /data}
        - name: web
          image: streamperf
          args: [serve, --out, /data, --http-host, 0.0.0.0, --http-port, "8080"]
          envFrom:
            - configMapRef: {name: streamperf}
            - secretRef: {name: streamperf}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: books, mountPath: /data, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: books
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: streamperf-web
spec:
  # The pod is unready while its sink restarts, which is when the page is needed to show why.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: sink}
  ports:
    - {name: http, port: 8080, targetPort: http}

# The Slurm collector, on a node that is a Slurm client and has the label below. Build the image on a BASE with your
# Slurm's commands. They take users' names from the node: with SSSD, mount /var/lib/sss/pipes too.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamperf-collector
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: collector}
  template:
    metadata:
      labels: {app.kubernetes.io/component: collector}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {streamperf.slurm-login: "true"}
      containers:
        - name: collector
          image: streamperf
          args: [collect, slurm, --health, "0.0.0.0:8081"]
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
          readinessProbe:
            httpGet: {path: /readyz, port: health}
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
            - {name: slurm, mountPath: /etc/slurm, readOnly: true}
            - {name: munge, mountPath: /run/munge, readOnly: true}
            - {name: passwd, mountPath: /etc/passwd, readOnly: true}
            - {name: group, mountPath: /etc/group, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: slurm, hostPath: {path: /etc/slurm, type: Directory}}
        - {name: munge, hostPath: {path: /run/munge, type: Directory}}
        - {name: passwd, hostPath: {path: /etc/passwd, type: File}}
        - {name: group, hostPath: {path: /etc/group, type: File}}

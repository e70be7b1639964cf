# Workers, the sink and the web page, against your own Kafka. Set the image and the settings here, then:
#
#   kubectl create secret generic streamperf --from-env-file=secrets.env
#   kubectl apply -k deploy/kubernetes
#
# secrets.env holds STREAMPERF_HTTP_TOKEN=..., and STREAMPERF_SASL_PASSWORD=... if Kafka asks for a login.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - workers.yaml
  - sink.yaml
  # - collector.yaml  # for Slurm; read its head first
images:
  - name: streamperf
    newName: registry.example.org/streamperf
    newTag: 0.1.0
labels:
  - pairs:
      app.kubernetes.io/name: streamperf
    includeSelectors: true
configMapGenerator:
  - name: streamperf
    literals:
      - STREAMPERF_BROKER=kafka:9092
      - STREAMPERF_CLUSTER=streamperf
      - STREAMPERF_SECURITY_PROTOCOL=PLAINTEXT

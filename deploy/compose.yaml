# One Kafka, two workers, the sink and the web page, reachable from this machine only.
#
#   export STREAMPERF_HTTP_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yaml up --build
#
# On a Slurm login node, add `--profile slurm` and set SLURM_IMAGE to a base image with your Slurm's commands.
name: streamperf

x-role: &role
  build: &build
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      BASE: ${BASE_IMAGE:-python:3.13-slim}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    kafka: {condition: service_healthy}
  environment: &settings
    STREAMPERF_BROKER: kafka:19092
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/readyz')"]
    interval: 15s
    timeout: 5s
    start_period: 60s

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    stop_grace_period: 60s
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 30s
      timeout: 20s
      start_period: 60s

  worker:
    <<: *role
    command: [worker, --health, "8080"]
    deploy:
      replicas: 2

  sink:
    <<: *role
    command: [sink, --out, /data, --health, "8080"]
    volumes: ["books:/data"]

  web:
    <<: *role
    command: [serve, --out, /data, --http-host, 0.0.0.0, --http-port, "8080"]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["books:/data:ro"]
    environment:
      <<: *settings
      STREAMPERF_HTTP_TOKEN: ${STREAMPERF_HTTP_TOKEN:?choose a token for the web page}

  slurm:
    <<: *role
    profiles: [slurm]
    build:
      <<: *build
      args:
        BASE: ${SLURM_IMAGE:-slurm-client}
    command: [collect, slurm, --health, "8080"]
    # Slurm's commands take users' names from this machine. With SSSD, mount /var/lib/sss/pipes too.
    volumes:
      - /etc/slurm:/etc/slurm:ro
      - /run/munge:/run/munge:ro
      - /etc/passwd:/etc/passwd:ro
      - /etc/group:/etc/group:ro

volumes:
  kafka:
  books:

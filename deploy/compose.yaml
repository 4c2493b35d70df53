# A whole cell on one machine. Run `sh make-secrets.sh`, then `docker compose up -d --build`.
# Ports are published on loopback only.
name: vm-scheduler

x-servers: &servers
  SCHEDULER_REDIS_URL: redis://:${REDIS_PASSWORD:?run make-secrets.sh}@redis:6379/0
  SCHEDULER_BROKER_URL: amqp://scheduler:${RABBITMQ_PASSWORD:?run make-secrets.sh}@rabbitmq:5672/

x-scheduler: &scheduler
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  depends_on:
    redis: {condition: service_healthy}
    rabbitmq: {condition: service_healthy}

services:
  conductor:
    <<: *scheduler
    command: [conductor, serve, --host, 0.0.0.0, --port, "8642"]
    environment:
      <<: *servers
      SCHEDULER_TOKENS: >-
        [{"role": "operator", "token": "${OPERATOR_TOKEN:?run make-secrets.sh}"},
        {"role": "service", "token": "${SERVICE_TOKEN:?run make-secrets.sh}"},
        {"role": "viewer", "token": "${VIEWER_TOKEN:?run make-secrets.sh}"}]
    ports: ["127.0.0.1:8642:8642"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8642/readyz')"]
      interval: 10s

  worker:
    <<: *scheduler
    command: [scheduler-worker, --metrics-host, 0.0.0.0, --metrics-port, "8643"]
    environment: *servers
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8643/readyz')"]
      interval: 10s

  redis:
    image: redis:8
    restart: unless-stopped
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?run make-secrets.sh}
      - --appendonly
      - "yes"
      # Snapshots would add nothing to that file, and a failed one stops all writes.
      - --save
      - ""
      # Claims are written in batches, so syncing each batch is affordable.
      - --appendfsync
      - always
      # At this limit placements are refused clearly. Without one, the kernel would kill Redis.
      - --maxmemory
      - ${REDIS_MAXMEMORY:-4gb}
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make-secrets.sh}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 2m

  rabbitmq:
    image: rabbitmq:4
    restart: unless-stopped
    # Its data is filed under its host name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: scheduler
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?run make-secrets.sh}
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      # Not rabbitmq-diagnostics: run early, as root, it leaves a cookie that the server cannot read.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
      interval: 10s
      start_period: 2m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets: [viewer_token]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make-secrets.sh}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  viewer_token:
    environment: VIEWER_TOKEN

volumes:
  redis:
  rabbitmq:
  prometheus:
  alertmanager:
  grafana:

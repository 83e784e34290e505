# The fleet in containers: `docker compose up`. docs/operating.md explains the variables.
name: pentabus

x-folder: &folder  # pentabus.yaml, the tools that it names, and the files that jobs work on
  type: bind
  source: ${PENTABUS_FOLDER:-./workspace}
  target: /workspace
  bind: {create_host_path: false}

x-environment: &environment
  PENTABUS_REDIS_URL: redis://redis:6379
  PENTABUS_DATABASE_URL: ${PENTABUS_DATABASE_URL:-sqlite:////data/pentabus.db}
  # These pass through from the shell or from .env.
  PENTABUS_NAMESPACE:
  PENTABUS_MODEL:
  OPENAI_BASE_URL:
  OPENAI_API_KEY:
  ANTHROPIC_BASE_URL:
  ANTHROPIC_API_KEY:

x-pentabus: &pentabus
  build: .
  user: ${PENTABUS_USER:-1000:1000}  # the owner of the folder
  init: true
  restart: unless-stopped
  stop_grace_period: 75s  # longer than workers.drain_seconds
  environment: *environment
  volumes: [*folder, "database:/data"]
  extra_hosts: ["host.docker.internal:host-gateway"]  # for a model server on the host

x-worker: &worker
  <<: *pentabus
  # Services stop in reverse order, so the Coordinator commits what the workers finish.
  depends_on:
    coordinator: {condition: service_started}

services:
  redis:
    image: redis:8-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --dir, /data]
    restart: unless-stopped
    ports: ["127.0.0.1:${PENTABUS_REDIS_PORT:-6379}:6379"]  # for scripts/submit.sh
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      timeout: 2s
      retries: 5
      start_period: 60s

  coordinator:
    <<: *pentabus
    command: [coordinator]
    depends_on:
      redis: {condition: service_healthy}

  planner:
    <<: *worker
    command: [worker, --role, planner]

  executor:
    <<: *worker
    command: [worker, --role, executor, --queue, "*"]
    depends_on:
      isolated: {condition: service_started}

  isolated:  # RQ's workers, for bash and other tools with `isolation: process`
    <<: *worker
    command: [worker, --role, isolated, --queue, "*"]

  evaluator:
    <<: *worker
    command: [worker, --role, evaluator]

  memory:
    <<: *worker
    command: [worker, --role, memory]

  dashboard:  # `docker compose logs dashboard` has the link
    <<: *pentabus
    command: [dashboard, --host, 0.0.0.0, --port, "${PENTABUS_DASHBOARD_PORT:-8377}"]
    ports: ["127.0.0.1:${PENTABUS_DASHBOARD_PORT:-8377}:${PENTABUS_DASHBOARD_PORT:-8377}"]
    environment:
      <<: *environment
      PENTABUS_DASHBOARD_TOKEN:
    depends_on:
      redis: {condition: service_healthy}

  serve:  # docs/serve.md. It needs `serve.keys` in the folder's pentabus.yaml
    <<: *worker
    profiles: [serve]
    command: [serve, --host, 0.0.0.0, --port, "${PENTABUS_SERVE_PORT:-8378}"]
    ports: ["${PENTABUS_SERVE_HOST:-127.0.0.1}:${PENTABUS_SERVE_PORT:-8378}:${PENTABUS_SERVE_PORT:-8378}"]

  ollama:
    image: ollama/ollama
    profiles: [ollama]
    restart: unless-stopped
    environment: {OLLAMA_CONTEXT_LENGTH: "8192"}  # its default may be 4096; Pentabus asks it
    volumes: ["ollama:/root/.ollama"]

volumes:
  redis:
  database:
  ollama:

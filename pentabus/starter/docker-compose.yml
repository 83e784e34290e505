# This project on a fleet in containers. Build the image once, in a copy of Pentabus's source:
#   docker build -t pentabus .
# Then, here: docker compose up
services:
  redis:
    image: redis:8-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --dir, /data]
    restart: unless-stopped
    ports: ["127.0.0.1:${PENTABUS_REDIS_PORT:-6379}:6379"] # where `pentabus submit` looks
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      start_period: 60s

  fleet: &fleet # a Coordinator and its workers. They read the model from this folder's .env
    image: pentabus
    pull_policy: never
    command: [up]
    user: ${PENTABUS_USER:-1000:1000} # the owner of this folder
    init: true
    restart: unless-stopped
    stop_grace_period: 75s
    environment:
      PENTABUS_REDIS_URL: redis://redis:6379
      # Not in this folder: on a Mac, SQLite's write-ahead log corrupts on a bind mount.
      PENTABUS_DATABASE_URL: ${PENTABUS_DATABASE_URL:-sqlite:////data/pentabus.db}
    volumes: [".:/workspace", "database:/data"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    depends_on:
      redis: {condition: service_healthy}

  serve: # set serve.keys in pentabus.yaml, then: docker compose --profile serve up
    <<: *fleet
    profiles: [serve]
    command: [serve, --host, 0.0.0.0]
    ports: ["${PENTABUS_SERVE_HOST:-127.0.0.1}:8378:8378"]

volumes:
  redis:
  database:

# One daemon, two workers and PostgreSQL. Put POSTGRES_PASSWORD, model keys and the values of
# other secrets in deploy/.env, then: docker compose -f deploy/compose.yaml up --detach --build
name: orchestrator

x-orchestrator: &orchestrator
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file:
    - path: .env
      required: false
  environment:
    ORCHESTRATOR_DATABASE_URL: postgresql://orchestrator@postgres/orchestrator
    # Apart from the URL, so that it needs no escaping.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in deploy/.env}
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 45s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  daemon:
    <<: *orchestrator
    command: [serve]
    ports: ["127.0.0.1:8787:8787"]
    volumes: ["data:/data"]

  worker:
    <<: *orchestrator
    command: [worker]
    # A worker has no port. `orchestrator status` and /metrics count the live ones.
    healthcheck:
      disable: true
    deploy:
      replicas: 2

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: orchestrator
      POSTGRES_PASSWORD: *password
    healthcheck:
      # Over TCP, which the server does not offer while it is being set up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, orchestrator]
      interval: 5s
      retries: 12
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]

volumes:
  data:
  postgres:

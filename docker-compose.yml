# `docker compose up -d` serves postgresql://cfdb:cfdb@127.0.0.1:5432/cfdb, migrated and kept fresh.
services:
  postgres:
    image: ${CFDB_POSTGRES_IMAGE:-postgres:18}
    environment:
      POSTGRES_USER: cfdb
      POSTGRES_PASSWORD: ${CFDB_POSTGRES_PASSWORD:-cfdb}
      POSTGRES_DB: cfdb
      # The images' own default moved in version 18. This lies in the volume for every version.
      PGDATA: /var/lib/postgresql/cfdb
    ports:
      - "127.0.0.1:${CFDB_POSTGRES_PORT:-5432}:5432"
    volumes:
      - data:/var/lib/postgresql
    shm_size: 512m
    stop_signal: SIGINT
    healthcheck:
      # Over TCP, because the image first runs a temporary server that has only a socket.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=cfdb"]
      interval: 2s
      timeout: 5s
      retries: 60
    restart: unless-stopped

  worker:
    build:
      context: .
      args:
        PYTHON_IMAGE: ${CFDB_PYTHON_IMAGE:-python:3.13-slim}
    command: ["sh", "-c", "cfdb migrate && exec cfdb worker"]
    environment:
      CFDB_URL: postgresql://cfdb@postgres/cfdb
      PGPASSWORD: ${CFDB_POSTGRES_PASSWORD:-cfdb}
    depends_on:
      postgres:
        condition: service_healthy
    init: true
    restart: unless-stopped

volumes:
  data:

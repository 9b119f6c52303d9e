# Two servers on one database, behind a proxy that does TLS. docs/servers.md says how to start it.

name: hcx

x-server: &server
  build: ..
  command: [serve, --listen, "0.0.0.0:7417", --behind-proxy, --host, "${HCX_HOST:?Set it to the name that clients use}"]
  environment:
    # The database is only on this file's own network, so it goes without TLS.
    HCX_DATABASE_URL: postgres://hcx@database/hcx?sslmode=disable
    PGPASSWORD: ${HCX_DATABASE_PASSWORD:?Choose one}
  volumes:
    - { type: bind, source: ./config.toml, target: /var/lib/hcx/config.toml, read_only: true }
  depends_on:
    database: { condition: service_healthy }
  restart: unless-stopped

services:
  server-1: *server
  server-2: *server

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: hcx
      POSTGRES_PASSWORD: ${HCX_DATABASE_PASSWORD:?Choose one}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hcx]
      interval: 2s
      retries: 30
    restart: unless-stopped

  proxy:
    image: haproxy:3.2
    ports:
      - "7417:7417"
    volumes:
      - { type: bind, source: ./haproxy.cfg, target: /usr/local/etc/haproxy/haproxy.cfg, read_only: true }
      - { type: bind, source: ./tls.pem, target: /etc/hcx/tls.pem, read_only: true }
    restart: unless-stopped

volumes:
  database:

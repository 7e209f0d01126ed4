# A shared pool, with each daemon in a container of its own. See docs/how-to/compose.md.
#
#   docker compose up --wait
#   docker compose exec submit condor_status
#
# A service's command names its settings: config/compose/NAME.conf.
name: roost

x-build: &build
  context: .
  args:
    BASE_IMAGE: ${ROOST_BASE_IMAGE:-debian:bookworm-slim}

x-health: &health
  interval: 3s
  start_period: 60s
  # A daemon keeps this file for as long as it is in touch with the collector.
  test: test -e /var/lib/roost/run/*.online

x-service: &service
  image: ${COMPOSE_PROJECT_NAME}-pool
  pull_policy: never
  init: false # The entry point must be the first process. It hands over to tini.
  restart: unless-stopped
  depends_on: [broker]
  healthcheck: *health
  environment: &environment
    TZ: ${TZ:-UTC}
  # A container proves itself to the broker by its address and a port that only root can use.
  cap_drop: [NET_RAW]
  sysctls:
    net.ipv4.ip_unprivileged_port_start: 1024
  logging:
    options: { max-size: 10m, max-file: "2" }
    driver: json-file

x-node: &node
  <<: *service
  # Nodes then stop first, while the schedd can still requeue their jobs.
  depends_on: [submit]
  security_opt: ["no-new-privileges:true"]

services:
  broker:
    <<: *service
    command: [broker]
    build: { <<: *build, target: pool }
    depends_on: []
    environment:
      <<: *environment
      ROOST_BROKER_PORT: ${ROOST_BROKER_PORT:-8883}
    ports: ["127.0.0.1:${ROOST_BROKER_PORT:-8883}:8883"]
    volumes: ["logins:/var/lib/roost"]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/1883 </dev/tcp/127.0.0.1/1882"]

  collector:
    <<: *service
    command: [collector]
    volumes: ["clock:/var/lib/roost"]
    healthcheck:
      <<: *health
      test: test -S /var/lib/roost/run/collector.sock

  negotiator:
    <<: *service
    command: [negotiator]
    volumes: ["usage:/var/lib/roost"]

  submit:
    <<: *service
    hostname: submit
    user: alice
    working_dir: /home/alice
    entrypoint: [sudo, /opt/roost/bin/python, -I, -m, roost.tools.container]
    command: [submit]
    volumes: ["queue:/var/lib/roost", "home:/home"]

  dashboard:
    <<: *service
    command: [dashboard]
    security_opt: ["no-new-privileges:true"]
    # The port is the same inside and out, so that the address in its log is the one to open.
    environment:
      <<: *environment
      ROOST_DASHBOARD_PORT: ${ROOST_DASHBOARD_PORT:-8080}
      ROOST_DASHBOARD_TOKEN: ${ROOST_DASHBOARD_TOKEN:-}
    ports: ["127.0.0.1:${ROOST_DASHBOARD_PORT:-8080}:${ROOST_DASHBOARD_PORT:-8080}"]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/$$ROOST_DASHBOARD_PORT"]

  node:
    <<: *node
    command: [node]

  lab:
    <<: *node
    command: [lab]
    image: ${COMPOSE_PROJECT_NAME}-lab
    build: { <<: *build, target: lab }

  office:
    <<: *node
    command: [office]

volumes:
  logins:
  clock:
  usage:
  queue:
  home:

# `docker compose up` trains deploy/compose/demo.yaml and prints its digest. docs/compose.md goes on from there.
name: lockstep

x-lockstep: &lockstep
  # Built here, by the coordinator's service.
  image: ${COMPOSE_PROJECT_NAME:-lockstep}
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  # Passed on if you have set it. If not, the coordinator generates one in the `token` volume.
  LOCKSTEP_TOKEN:
  LOCKSTEP_ADDR: coordinator

x-health: &health
  interval: 3s
  timeout: 15s
  start_period: 30s

services:
  # It has no password, so its ports stay unpublished.
  etcd:
    image: gcr.io/etcd-development/etcd:v3.7.5
    environment:
      ETCD_NAME: etcd
      ETCD_DATA_DIR: /var/lib/etcd/data
      ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd:2379
      ETCD_AUTO_COMPACTION_MODE: periodic
      ETCD_AUTO_COMPACTION_RETENTION: 5m
      ETCD_LOG_LEVEL: error
    volumes: ["etcd:/var/lib/etcd"]
    healthcheck:
      <<: *health
      test: [CMD, etcdctl, endpoint, health]
    restart: unless-stopped

  coordinator:
    <<: *lockstep
    build:
      context: .
      args:
        MAIN: ${LOCKSTEP_MAIN:-cmd/coord}
    command: coord serve --listen 0.0.0.0:7480 --http 0.0.0.0:7481 --store store
    environment:
      <<: *environment
      LOCKSTEP_ETCD: http://etcd:2379
      LOCKSTEP_DEAD_AFTER:
    ports:
      - "${LOCKSTEP_HOST:-127.0.0.1}:7480:7480"
      # The dashboard is plain HTTP, so it stays on this machine.
      - "127.0.0.1:7481:7481"
    volumes:
      - token:/home/lockstep/.lockstep
      - store:/home/lockstep/store
    depends_on:
      etcd: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, coord, status]
    restart: unless-stopped

  worker:
    <<: *lockstep
    command: worker
    environment:
      <<: *environment
      LOCKSTEP_JOIN: coordinator
      LOCKSTEP_LISTEN: 0.0.0.0:7490
      # The replicas share one machine's cores.
      LOCKSTEP_THREADS: ${LOCKSTEP_THREADS:-1}
    volumes: ["token:/home/lockstep/.lockstep:ro"]
    deploy: {replicas: 2}
    depends_on:
      coordinator: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, worker, --probe]
    # The last worker to leave saves a checkpoint first, and may take 25 s over it.
    stop_grace_period: 30s
    restart: unless-stopped

  submit:
    <<: *lockstep
    command: coord submit deploy/compose/demo.yaml --wait
    environment:
      <<: *environment
      LOCKSTEP_SET:
    volumes: ["token:/home/lockstep/.lockstep:ro"]
    depends_on:
      coordinator: {condition: service_healthy}

volumes:
  etcd:
  store:
  token:

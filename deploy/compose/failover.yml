# Three etcd nodes and two coordinators, so that any one container may die:
#   docker compose -f docker-compose.yml -f deploy/compose/failover.yml up

# A project of its own, because the data of a lone etcd cannot start a cluster of three.
name: lockstep-failover

x-etcd: &etcd
  ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
  ETCD_INITIAL_CLUSTER: etcd=http://etcd:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380

x-coordinator: &coordinator
  environment:
    LOCKSTEP_ETCD: http://etcd:2379,http://etcd2:2379,http://etcd3:2379
    LOCKSTEP_ADDR: &coordinators coordinator,coordinator2
  depends_on:
    etcd2: {condition: service_healthy}
    etcd3: {condition: service_healthy}

x-both: &both
  coordinator2: {condition: service_healthy}

services:
  etcd:
    environment:
      <<: *etcd
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd:2380

  etcd2:
    extends: {file: docker-compose.yml, service: etcd}
    environment:
      <<: *etcd
      ETCD_NAME: etcd2
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd2:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd2:2380
    volumes: ["etcd2:/var/lib/etcd"]

  etcd3:
    extends: {file: docker-compose.yml, service: etcd}
    environment:
      <<: *etcd
      ETCD_NAME: etcd3
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd3:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd3:2380
    volumes: ["etcd3:/var/lib/etcd"]

  coordinator: *coordinator

  coordinator2:
    <<: *coordinator
    extends: {file: docker-compose.yml, service: coordinator}
    build: !reset null
    ports: !override ["${LOCKSTEP_HOST:-127.0.0.1}:7482:7480", "127.0.0.1:7483:7481"]

  worker:
    environment: {LOCKSTEP_JOIN: *coordinators, LOCKSTEP_ADDR: *coordinators}
    depends_on: *both

  submit:
    environment: {LOCKSTEP_ADDR: *coordinators}
    depends_on: *both

volumes:
  etcd2:
  etcd3:

# Lets workers on other machines join. LOCKSTEP_HOST is the IP address at which they reach this one:
#   LOCKSTEP_HOST=192.0.2.10 docker compose -f docker-compose.yml -f deploy/compose/remote.yml up
#
# Workers dial each other, and other machines have no route to a container. So this machine's worker publishes
# its port and advertises that. Replicas cannot learn which port each was given, so there is one, with every core.
services:
  worker:
    environment:
      LOCKSTEP_ADVERTISE: "${LOCKSTEP_HOST:?set it to the IP address at which other machines reach this one}:7490"
      LOCKSTEP_THREADS: ${LOCKSTEP_THREADS:-}
    ports: ["${LOCKSTEP_HOST}:7490:7490"]
    deploy: {replicas: 1}

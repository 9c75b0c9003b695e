# In this folder:
#   mkdir -p site/people runs     # both must be writable by user 1000
#   cp site.yaml site/            # edit it, and put each person's photos in site/people/NAME/
#   docker compose up -d --build
# On a Jetson, use BOX=jetson for JetPack 6 or BOX=jetson7, and give the number of the group render:
#   BOX=jetson RENDER_GID=$(getent group render | cut -d: -f3) docker compose up -d --build
# Passwords and REIDKIT_TOKEN go in secrets.env, one NAME='value' a line. The app is at http://127.0.0.1:8420.
name: reidkit

services:
  reidkit:
    image: reidkit:${BOX:-x86}
    build:
      context: ..
      dockerfile: deploy/${BOX:-x86}.Dockerfile
      args:
        EXTRA: ${EXTRA:-gpu}
    runtime: nvidia
    # 104 is the group render of a stock JetPack 6.
    group_add: [video, "${RENDER_GID:-104}"]
    # The app and the metrics listen on the container's own network, and are published to this machine only.
    command: [serve, --config, /site/site.yaml, --out, /runs/site, --host, 0.0.0.0, --metrics, "0.0.0.0:9108"]
    ports: ["127.0.0.1:8420:8420", "127.0.0.1:9108:9108"]
    env_file:
      - path: secrets.env
        required: false
    environment:
      TZ: ${TZ:-UTC}
    volumes:
      # The app saves zones and enrols people here. Add :ro to forbid that.
      - ./site:/site
      - ./runs:/runs
      - cache:/cache
    restart: unless-stopped
    init: true
    stop_grace_period: 60s
    read_only: true
    tmpfs: [/tmp]
    # Each worker process shares 6 MB with the inference server. Only what is used takes memory.
    shm_size: 512m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Events name people, so their log is kept short.
    logging:
      driver: local
      options: {max-size: 1m, max-file: "3"}

volumes:
  cache:

# MODELS=/path/to/models docker compose -f deploy/compose.yaml up
# Add --profile cpu on a host with no GPU.
name: brine

x-server: &server
  ports:
    - "${PORT:-8000}:8000"
  volumes:
    - type: bind
      source: ${MODELS:-../examples}
      target: /models
      read_only: true
    - hub:/huggingface
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 60s

services:
  gpu:
    <<: *server
    profiles: [gpu]
    image: brine
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/cuda.Dockerfile
    tmpfs: [/tmp]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  cpu:
    <<: *server
    profiles: [cpu]
    image: brine:cpu
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/cpu.Dockerfile

# Keeps the models that a command such as `serve hf://ORG/NAME` downloads.
volumes:
  hub:

# docker compose up            the dashboard; its log shows the link
# docker compose up gpu        the same, sampling this host's GPUs (NVIDIA Container Toolkit)
services:
  wattline: &dashboard
    build: .
    restart: unless-stopped
    ports:
      - "127.0.0.1:8050:8050" # "8050:8050" opens it to other machines
    volumes:
      - data:/data
    environment: # each is passed on if it is set
      - WATTLINE_TOKEN
      - WATTLINE_PUBLIC_URL

  gpu:
    <<: *dashboard
    profiles: [gpu]
    command: [serve, --live]
    hostname: gpu-host # readings are kept by host name, so it must outlast the container
    pid: host # so that jobs have a user and a command
    volumes:
      - data:/data
      - /etc/passwd:/etc/passwd:ro # so that users have names
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu, utility]

volumes:
  data:

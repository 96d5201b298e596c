# The monitor beside a VPN container. Add this service to the compose file that has your VPN, which is called gluetun here.
services:
  monitor:
    image: dyetrace
    command: ["monitor"]
    # It sees the same network as the VPN, and as every container that uses the VPN.
    network_mode: service:gluetun
    # This lets it name the programs of those containers, and recognise the VPN's own.
    pid: host
    user: "0:0"
    cap_drop: [ALL]
    # The image's binary does not start without NET_BIND_SERVICE. The manual says what the others are for.
    cap_add: [NET_BIND_SERVICE, NET_RAW, NET_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, BPF]
    read_only: true
    environment:
      DYETRACE_LISTEN: "9798"
      DYETRACE_WEBHOOK: https://ntfy.example.com/my-secret-topic
      DYETRACE_TEST_ALERT: "true"
    healthcheck:
      test: ["CMD", "/usr/bin/dyetrace", "monitor", "--health"]
      interval: 10s
      retries: 1
      start_period: 30s
    restart: unless-stopped

# A public site. Build the image with `make image`, put your server's name or address below, and run `docker compose up -d`.
services:
  site:
    image: dyetrace
    # With published ports, Docker can replace your visitors' addresses with its own.
    network_mode: host
    environment:
      # Each flag of `dyetrace serve` is also a variable. With a delegated domain, set DYETRACE_DOMAIN in place of this one.
      DYETRACE_HOST: leak.example.com
    volumes:
      # The certificate and the IP data.
      - data:/var/lib/dyetrace
    read_only: true
    cap_drop: [ALL]
    cap_add: [NET_BIND_SERVICE]
    restart: unless-stopped

volumes:
  data:

#!/usr/bin/env bash
# Installs the programs that the tests drive. Run through `make setup`, which sets TOOLS and PATH.
set -euo pipefail

# A Debian package, then the programs of which any one will do.
needs=(
  "gcc gcc cc" "nodejs node" "npm npm"
  "chromium chromium chromium-browser" "firefox-esr firefox-esr firefox" "libnss3-tools certutil"
  "iproute2 ip" "nftables nft" "util-linux nsenter" "unbound unbound" "wireguard-go wireguard-go" "wireguard-tools wg"
  "curl curl" "nghttp2-client nghttp" "openssl openssl" "bind9-dnsutils dig" "tshark tshark"
)

missing=()
for need in "${needs[@]}"; do
  read -r package programs <<<"$need"
  for program in $programs; do
    if command -v "$program" >/dev/null; then continue 2; fi
  done
  missing+=("$package")
done

if [ "$(uname -s)" != Linux ]; then
  echo "The end-to-end tests need Linux namespaces. Here, install Node.js 20 and run: make lint check-generated cross unit" >&2
  exit 1
fi
if [ ${#missing[@]} -eq 0 ]; then exit 0; fi
if ! grep -qsx 'ID=debian' /etc/os-release; then
  echo "Install what Debian calls: ${missing[*]}" >&2
  exit 1
fi

as_root() {
  if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}
apt_get() {
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -y --no-install-recommends "$@"
}

# unbound is unpacked and not installed, since its package starts a resolver on the machine.
unpack_unbound() (
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  apt-get -q download unbound
  apt_get satisfy "$(dpkg-deb --field unbound_*.deb Depends)"
  dpkg-deb --extract unbound_*.deb .
  install -D usr/sbin/unbound "$TOOLS/bin/unbound"
)

apt_get update
packages=(libc6-dev fonts-dejavu-core)
for package in "${missing[@]}"; do
  if [ "$package" = unbound ]; then unpack_unbound; else packages+=("$package"); fi
done
apt_get install "${packages[@]}"

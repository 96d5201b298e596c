#!/usr/bin/env bash
# Installs the programs that the tests drive. Run through `make setup`, which sets TOOLS and PATH.
# Each argument is one more need, in the form of those below.
set -euo pipefail

# A Debian package, then the programs or paths of which any one will do.
needs=(
  "gcc gcc cc" "nodejs node" "npm npm"
  "chromium chromium chromium-browser" "firefox-esr firefox-esr firefox" "libnss3-tools certutil"
  "iproute2 ip" "nftables nft" "util-linux nsenter" "unbound unbound" "wireguard-go wireguard-go" "wireguard-tools wg"
  "openvpn openvpn" "tayga tayga" "dnsmasq-base dnsmasq" "tinyproxy-bin tinyproxy" "microsocks microsocks"
  "curl curl" "jq jq" "nghttp2-client nghttp" "openssl openssl" "bind9-dnsutils dig" "tshark tshark"
  "slirp4netns slirp4netns" "iptables iptables" "openssh-client ssh-keygen" "procps ps" "socat socat" "ufw ufw" "time /usr/bin/time"
  "bubblewrap bwrap"
  "nginx nginx" "haproxy haproxy" "caddy caddy" "git git" "redis-server redis-server" "redis-tools redis-cli"
)

missing=()
for need in "${needs[@]}" "$@"; do
  read -r package programs <<<"$need"
  for program in $programs; do
    if command -v "$program" >/dev/null || [[ $program = /* && -e $program ]]; then continue 2; fi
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

# A program whose package would start a service on the machine is unpacked, not installed.
unpack() (
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  apt-get -q download "$1"
  # nginx-common holds nginx's service.
  depends=$(dpkg-deb --field "$1"_*.deb Depends | tr , '\n' | grep -v nginx-common | paste -sd,)
  apt_get satisfy "$depends"
  dpkg-deb --extract "$1"_*.deb .
  # redis-server is a link to a program of redis-tools, which acts by the name that it is run under.
  if [ -L "usr/bin/$1" ]; then cp --remove-destination "/usr/bin/$(readlink "usr/bin/$1")" "usr/bin/$1"; fi
  install -D usr/*bin/"$1" "$TOOLS/bin/$1"
  if [ "$1" = nginx ]; then
    apt-get -q download libnginx-mod-stream
    dpkg-deb --extract libnginx-mod-stream_*.deb .
    install -D usr/lib/nginx/modules/ngx_stream_module.so "$TOOLS/lib/nginx/modules/ngx_stream_module.so"
  fi
  # ufw needs its Python modules, scripts and stock rules.
  if [ "$1" = ufw ]; then
    mkdir -p "$TOOLS/lib"
    dpkg-deb --extract ufw_*.deb "$TOOLS/lib/ufw"
  fi
)

apt_get update
packages=(libc6-dev fonts-dejavu-core)
for package in "${missing[@]}"; do
  case $package in
    unbound | openvpn | tayga | nginx | haproxy | caddy | redis-server | ufw | transmission-daemon) unpack "$package" ;;
    *) packages+=("$package") ;;
  esac
done
apt_get install "${packages[@]}"

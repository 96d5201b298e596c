#!/usr/bin/env bash
# Builds a release into a folder: a static binary for each SYSTEM/ARCH, the licences and checksums.
# Each Linux binary also gets a .deb, and the archive from which the Dockerfile builds an image.
set -euo pipefail
with_deb=true
if [ "${1:-}" = --no-deb ]; then
  with_deb=false
  shift
fi
if [ $# -lt 2 ]; then
  echo "usage: $0 [--no-deb] FOLDER SYSTEM/ARCH..." >&2
  exit 2
fi
mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/.."
umask 022
export CGO_ENABLED=0 SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}

# Debian's order: 1.2.0~rc1 comes before 1.2.0, and that before a later commit's 1.2.0+3.gabc.
if described=$(git describe --tags --match 'v[0-9]*' 2>/dev/null); then
  version=$(sed -E 's/^v//; s/-([0-9]+)-(g[0-9a-f]+)$/+\1.\2/; s/-/~/g' <<<"$described")
else
  version=0.0.0+$(TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=%cd.g%h)
fi

deb() (
  binary=$1 arch=$2 package=$3
  root=$(mktemp -d)
  trap 'rm -rf "$root"' EXIT
  chmod 755 "$root"
  install -D "$binary" "$root/usr/bin/dyetrace"
  install -Dm644 -t "$root/lib/systemd/system" packaging/*.service
  install -Dm644 packaging/dyetrace.toml "$root/etc/dyetrace/dyetrace.toml"
  install -Dm644 -t "$root/usr/share/doc/dyetrace" docs/*.md docs/*.png packaging/*.yaml "$out/THIRD-PARTY-NOTICES.txt"
  install -Dm644 LICENSE "$root/usr/share/doc/dyetrace/copyright"
  size=$(du -sk --apparent-size "$root" | cut -f1)
  install -D -t "$root/DEBIAN" packaging/postinst packaging/prerm packaging/postrm
  echo /etc/dyetrace/dyetrace.toml >"$root/DEBIAN/conffiles"
  cat >"$root/DEBIAN/control" <<CONTROL
Package: dyetrace
Version: $version
Architecture: $arch
Maintainer: ${MAINTAINER:-dyetrace <root@localhost>}
Installed-Size: $size
Depends: ca-certificates
Section: net
Priority: optional
Description: shows what a connection reveals
 A leak test and fingerprint page with its own DNS, STUN and QUIC servers,
 the same tests for the terminal, and a lab that proves leaks with packets.
CONTROL
  dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$package" >/dev/null
)

scripts/notices.sh >"$out/THIRD-PARTY-NOTICES.txt"
cp LICENSE "$out/LICENSE"
made=(LICENSE THIRD-PARTY-NOTICES.txt)
for target in "$@"; do
  system=${target%/*} arch=${target#*/}
  binary=dyetrace-$system-$arch$(GOOS=$system go env GOEXE)
  GOOS=$system GOARCH=$arch go build -trimpath -ldflags='-s -w' -o "$out/$binary" ./cmd/dyetrace
  made+=("$binary")
  if [ "$system" != linux ]; then continue; fi
  go run ./packaging/imageroot "$out/$binary" LICENSE "$out/THIRD-PARTY-NOTICES.txt" >"$out/image-root-$arch.tar"
  made+=("image-root-$arch.tar")
  if $with_deb; then
    made+=("dyetrace_${version}_$arch.deb")
    deb "$out/$binary" "$arch" "$out/${made[-1]}"
  fi
done
cd "$out"
sha256sum "${made[@]}" | tee SHA256SUMS

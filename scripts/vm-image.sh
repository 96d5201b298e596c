#!/usr/bin/env bash
# Builds the Debian system that the live tests boot, into $TOOLS/vm. Run through `make vm`, which sets TOOLS and PATH.
# It does nothing if that folder was built by this very script.
set -euo pipefail

image=$TOOLS/vm
if cmp -s "$0" "$image/recipe"; then exit 0; fi
if [ "$(dpkg --print-architecture)" != amd64 ]; then
  echo "The virtual machine can be built only on Debian for amd64." >&2
  exit 1
fi

packages=(
  linux-image-cloud-amd64 systemd-sysv udev dbus sudo procps iproute2 iputils-ping ca-certificates
  network-manager systemd-resolved wireguard-tools openvpn nftables iptables ufw firewalld docker.io docker-compose apparmor
)

as_root() {
  if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

mkdir -p "$TOOLS"
work=$(mktemp -d "$TOOLS/vm-XXXXXX")
trap 'as_root rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"

# The system is the same release as this machine, from the same mirrors and with the same settings for reaching them.
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016 # apt fills these in
list_sources() { apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' 'Identifier: Packages' | sort -u; }
if [ -z "$(list_sources)" ]; then as_root apt-get -q update; fi
list_sources >"$work/sources.list"
apt-config dump | grep -iE '^Acquire::(https?::|Check-)' >"$work/apt.conf" || true

mkdir -p "$work/files/usr/local/sbin" "$work/files/etc/systemd/system" "$work/files/etc/initramfs-tools/conf.d"
cat >"$work/files/usr/local/sbin/take-commands" <<'SCRIPT'
#!/bin/bash
# Each line that arrives is a script in base64. Each answer is its exit code, its output and its errors, the last two in base64.
exec 3<>/dev/virtio-ports/commands
echo ready >&3
while read -r script <&3; do
  base64 -d <<<"$script" >/run/command
  rm -f /run/command.out /run/command.err
  bash -e /run/command </dev/null >/run/command.out 2>/run/command.err 3>&-
  echo "$?,$(base64 -w0 /run/command.out),$(base64 -w0 /run/command.err)" >&3
done
SCRIPT
chmod 755 "$work/files/usr/local/sbin/take-commands"
cat >"$work/files/etc/systemd/system/take-commands.service" <<'UNIT'
[Unit]
Description=Run the commands of the tests
After=NetworkManager.service systemd-resolved.service

[Service]
ExecStart=/usr/local/sbin/take-commands
Environment=HOME=/root LANG=C.UTF-8
Restart=on-failure

[Install]
WantedBy=multi-user.target
UNIT
# A small initial RAM disk saves seconds at each boot.
echo MODULES=list >"$work/files/etc/initramfs-tools/conf.d/small"

cat >"$work/configure" <<'SCRIPT'
printf '%s\n' virtio_pci virtio_blk virtio_console virtio_net ext4 >>/etc/initramfs-tools/modules
update-initramfs -u
echo laptop >/etc/hostname
printf '127.0.0.1 localhost laptop\n::1 localhost\n' >/etc/hosts
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
useradd --create-home --uid 1000 alice
echo 'alice ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/alice
systemctl enable take-commands.service
systemctl disable firewalld.service docker.service docker.socket containerd.service apparmor.service
systemctl mask getty.target apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap
SCRIPT

# shellcheck disable=SC2016 # mmdebstrap gives each hook the system's folder as $1
as_root mmdebstrap --variant=apt --include="${packages[*]}" --aptopt="$work/apt.conf" \
  --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  --essential-hook="cp -R '$work/files/.' \"\$1\"" \
  --customize-hook="chroot \"\$1\" sh -e <'$work/configure'" \
  "$release" "$work/root" "$work/sources.list"

mkdir "$work/image"
as_root install -m644 "$work"/root/boot/vmlinuz-* "$work/image/kernel"
as_root install -m644 "$work"/root/boot/initrd.img-* "$work/image/initrd"
as_root mke2fs -q -t ext4 -d "$work/root" "$work/image/disk" 3G
as_root chmod 644 "$work/image/disk"
cp "$0" "$work/image/recipe"
rm -rf "$image"
mv "$work/image" "$image"

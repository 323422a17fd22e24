#!/bin/sh
# Usage: image.sh FOLDER, as root. Writes the kernel, initrd and disk of a small Debian gateway.
# It has neither pip nor procps, as many gateways do not.
set -eu
out=$1
tree=$(mktemp -d)
trap 'rm -rf --one-file-system "$tree"' EXIT
chmod 755 "$tree"

packages=systemd,systemd-sysv,udev,dbus,kmod,python3,mosquitto,mosquitto-clients,busybox
debootstrap --arch=amd64 --variant=minbase --include="$packages" bookworm "$tree" >/dev/null

chroot "$tree" apt-get update -qq
kernel=$(chroot "$tree" apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2 }')
chroot "$tree" sh -c "cd /tmp && apt-get -qq download $kernel && dpkg -x $kernel*.deb kernel"
version=${kernel#linux-image-}
depmod -b "$tree/tmp/kernel" "$version"

# The kernel has its disk driver as a module, which an initrd must load.
initrd=$tree/tmp/initrd
mkdir -p "$initrd/bin" "$initrd/dev" "$initrd/root"
cp "$tree/bin/busybox" "$initrd/bin/"
chroot "$tree" ldd /bin/busybox | grep -o '/[^ ]*' | while read -r library; do
    install -D "$tree/lib/x86_64-linux-gnu/${library##*/}" "$initrd$library"
done
{
    echo '#!/bin/busybox sh'
    modprobe -d "$tree/tmp/kernel" -S "$version" --show-depends -a virtio_pci virtio_blk ext4 |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
        cp "$module" "$initrd/"
        echo "busybox insmod /${module##*/}"
    done
    echo 'busybox mount -t devtmpfs dev /dev'
    echo 'until busybox mount -t ext4 /dev/vda /root; do busybox sleep 1; done'
    echo 'exec busybox switch_root /root /sbin/init'
} >"$initrd/init"
chmod 755 "$initrd/init"

mkdir -p "$out"
(cd "$initrd" && find . | cpio --quiet -o -H newc) >"$out/initrd"
cp "$tree/tmp/kernel/boot/vmlinuz-$version" "$out/kernel"
rm -r "$tree"/tmp/* "$tree"/var/cache/apt/* "$tree"/var/lib/apt/lists/*

echo gateway >"$tree/etc/hostname"
echo '/dev/vdb /media ext4 ro 0 0' >"$tree/etc/fstab"
cat >"$tree/etc/systemd/system/commands.service" <<END
[Unit]
Description=Commands from the test
[Service]
ExecStart=/usr/bin/python3 /media/guest.py
[Install]
WantedBy=multi-user.target
END
chroot "$tree" systemctl --quiet enable commands
chroot "$tree" systemctl --quiet disable mosquitto
mke2fs -q -F -t ext4 -d "$tree" "$out/disk.new" 2G
mv "$out/disk.new" "$out/disk"

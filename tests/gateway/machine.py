"""A gateway with 512 MB and no network, emulated in software so that it needs no privilege."""

import json
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

from tests.install.bundles import REPOSITORY

IMAGE = REPOSITORY / "build/gateway"  # from image.sh
SERIAL_PORT = "/dev/ttyS2"
LONGEST_COMMAND_S = 1200


class VirtualGateway:
    """The folder `media` appears as /media, and SERIAL_PORT leads to `serial_peer` on loopback."""

    def __init__(self, folder, media, serial_peer):
        self._folder, self._serial_peer = folder, serial_peer
        self._qemu = self._stream = None
        shutil.copy(Path(__file__).with_name("guest.py"), media)
        mke2fs = shutil.which("mke2fs", path=f"{os.environ['PATH']}:/usr/sbin")
        subprocess.run(
            [mke2fs, "-q", "-t", "ext4", "-d", media, folder / "media.img", "1G"], check=True
        )
        subprocess.run(["cp", "--sparse=always", IMAGE / "disk", folder / "disk.img"], check=True)

    def boot(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            options = f"""
                -accel tcg -cpu Nehalem -m 512 -nic none -display none -monitor none -no-reboot
                -kernel {shlex.quote(str(IMAGE / "kernel"))} -append 'console=ttyS0 panic=-1 rw'
                -initrd {shlex.quote(str(IMAGE / "initrd"))}
                -drive file=disk.img,format=raw,if=virtio
                -drive file=media.img,format=raw,if=virtio,readonly=on
                -serial file:console.log
                -chardev socket,id=commands,fd={theirs.fileno()} -serial chardev:commands
                -serial tcp:127.0.0.1:{self._serial_peer},nodelay=on
            """
            self._qemu = subprocess.Popen(
                ["nice", "-n", "5", "qemu-system-x86_64", *shlex.split(options)],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
            ours.settimeout(LONGEST_COMMAND_S)
            self._stream = ours.makefile("rw", 1)
        while self._read_line() != "null\n":
            pass
        self.attempt("systemctl is-system-running --wait")

    def cut_power(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._stream.close()

    def attempt(self, command):
        """Its exit status, and all that it printed."""
        print(json.dumps(command), file=self._stream, flush=True)
        return tuple(json.loads(self._read_line()))

    def run(self, command):
        status, output = self.attempt(command)
        assert status == 0, f"{command}\n{output}"
        return output

    def write(self, path, text):
        self.run(f"mkdir -p {Path(path).parent} && printf %s {shlex.quote(text)} >{path}")

    def _read_line(self):
        line = self._stream.readline()
        assert line, (self._folder / "console.log").read_text(errors="replace")
        return line

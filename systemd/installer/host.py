"""The gateway: where things go on it, and its systemd."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

SOURCE = Path(__file__).parents[1]  # systemd/ in a checkout, or an unpacked bundle
UNIT = "offnorm.service"


class InstallError(Exception):
    pass


class Host:
    def __init__(self, root: Path | None) -> None:
        self.root = root.resolve() if root else Path("/")
        self.home = self.root / "opt/offnorm"
        self.releases = self.home / "releases"
        self.config = self.root / "etc/offnorm"
        self.unit = self.root / "etc/systemd/system" / UNIT
        self._systemctl = os.environ.get("SYSTEMCTL", None if root else "systemctl")

    def current(self) -> Path | None:
        link = self.home / "current"
        return link.resolve() if link.is_symlink() else None

    def systemctl(self, *arguments: str) -> str | None:
        """None if it fails, as it does while an image is built."""
        if not self._systemctl:
            return None
        done = run(self._systemctl, *arguments)
        return None if done.returncode else done.stdout.strip()

    def prepare(self) -> None:
        """Makes the service's user and the config folders."""
        users = self.root / "etc/sysusers.d/offnorm.conf"
        for folder in (users.parent, self.unit.parent, self.root / "usr/local/bin"):
            folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(SOURCE / "offnorm.sysusers", users)
        must("The user was not made.", "systemd-sysusers", f"--root={self.root}", users.name)
        # Files made in these folders inherit the group, and other users cannot look in.
        for name in ("", "machines", "templates", "secrets", "tls"):
            if not (folder := self.config / name).is_dir():
                folder.mkdir()
                os.chown(folder, 0, self.service_account()[1])
                folder.chmod(0o2750)

    def service_account(self) -> tuple[int, int, list[int]]:
        """Its user, its group and its other groups."""
        user = next(row for row in self._table("passwd") if row[0] == "offnorm")
        others = [int(row[2]) for row in self._table("group") if "offnorm" in row[-1].split(",")]
        return int(user[2]), int(user[3]), others

    def switch_to(self, release: Path) -> None:
        """Each rename is atomic, so a power cut leaves one whole version or the other."""
        os.sync()
        _link(self.home / "current", f"releases/{release.name}")
        _link(self.root / "usr/local/bin/offnorm", "../../../opt/offnorm/current/bin/offnorm")
        write_whole(self.unit, (release / UNIT).read_text())
        self.systemctl("daemon-reload")

    def remove_other_releases(self) -> None:
        releases = list(self.releases.resolve().iterdir())
        if (current := self.current()) in releases:  # or there is doubt about which one is in use
            for release in releases:
                if release != current:
                    shutil.rmtree(release, ignore_errors=True)

    def _table(self, name: str) -> list[list[str]]:
        return [line.split(":") for line in (self.root / "etc" / name).read_text().splitlines()]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    """In a session of its own, so that it outlasts a dropped SSH connection."""
    return subprocess.run(
        command, capture_output=True, errors="replace", check=False, start_new_session=True
    )


def must(failure: str, *command: str | Path) -> str:
    if (done := run(*command)).returncode:
        raise InstallError(f"{done.stderr}{failure}")
    return done.stdout


def say(text: str) -> None:
    with suppress(OSError):  # the terminal may have gone
        os.write(sys.stderr.fileno(), os.fsencode(f"{text}\n"))


@contextmanager
def acting_as(user: int, group: int, others: Sequence[int] = ()) -> Iterator[None]:
    own_group, own_others = os.getegid(), os.getgroups()
    try:
        os.setgroups(others)
        os.setegid(group)
        os.seteuid(user)
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_group)
        os.setgroups(own_others)


def write_whole(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(text)
    os.sync()
    draft.replace(path)
    os.sync()


def _link(path: Path, target: str) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(path)

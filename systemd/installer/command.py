"""The options of install.sh, and the order of its steps."""

import argparse
import fcntl
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from installer.host import Host, InstallError, must, say
from installer.preflight import check_config
from installer.release import build
from installer.spare import Spare
from installer.upgrade import Upgrade


def main() -> None:
    options = _parse_options()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a dropped SSH connection changes nothing
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.umask(0o022)
    try:
        _check_host(options.root)
        host = Host(options.root)
        host.releases.mkdir(parents=True, exist_ok=True)
        with (host.home / "install.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InstallError("Another installation is under way.") from None
            if options.finish or options.roll_back:
                _settle(host, options.roll_back, options.trial)
                return
            if Upgrade.unfinished(host):
                say("An earlier upgrade is unfinished, and is dealt with first.")
                _settle(host, False, options.trial)
            _install(host, options.trial)
    except (InstallError, OSError, KeyboardInterrupt) as error:
        say(str(error) or "Interrupted.")
        sys.exit(1)


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "install.sh",
        description="Installs or upgrades offnorm as a service.",
        epilog="PYTHON names the interpreter (default /usr/bin/python3).",
    )
    parser.add_argument(
        "--root", type=Path, metavar="DIR", help="put everything under DIR, and touch no service"
    )
    parser.add_argument(
        "--trial",
        type=float,
        default=30,
        metavar="SECONDS",
        help="how long a new version must run well (default 30); with 0 it only has to start",
    )
    ending = parser.add_mutually_exclusive_group()
    ending.add_argument("--finish", action="store_true", help="finish an unfinished upgrade")
    ending.add_argument("--roll-back", action="store_true", help="undo an unfinished upgrade")
    return parser.parse_args()


def _check_host(root: Path | None) -> None:
    if os.geteuid() != 0:
        raise InstallError("Run this as root, with sudo.")
    if not shutil.which("systemd-sysusers"):
        raise InstallError("The service needs systemd.")
    if not root and Path(sys.executable).resolve().parts[1] in ("root", "home"):
        raise InstallError("The service cannot see home folders; name another Python with PYTHON=.")


def _settle(host: Host, go_back: bool, seconds: float) -> None:
    if not (upgrade := Upgrade.unfinished(host)):
        raise InstallError("No upgrade is unfinished.")
    if host.current() != upgrade.release:  # it was cut off before the switch, or after going back
        upgrade.roll_back()
    elif go_back:
        upgrade.require_way_back()
        upgrade.roll_back()
    else:
        check_config(host, upgrade.release)
        host.switch_to(upgrade.release)  # which may have been cut short
        upgrade.try_out({}, seconds)
        upgrade.finish()
        say("The upgrade is finished.")


def _install(host: Host, seconds: float) -> None:
    previous, configured = host.current(), (host.config / "gateway.toml").exists()
    release = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d."), dir=host.releases)).resolve()
    try:
        release.chmod(0o755)
        say("Building the environment, which can take a few minutes.")
        build(release)
        version = must("The new version does not run here.", release / "bin/offnorm", "--version")
        host.prepare()
        report = check_config(host, release) if configured else {}
        in_use = any(host.systemctl(q, "offnorm") is not None for q in ("is-active", "is-enabled"))
        if previous and configured and in_use:
            data_dir, has_uplink = Path(report["data_dir"]), bool(report["uplink"])
            readings_format = Spare(data_dir).readings_format()
            upgrade = Upgrade(host, previous, release, data_dir, readings_format, has_uplink)
            step = "The service is running it."
            if quiet := upgrade.begin(seconds):
                step += (
                    f"\nNothing has come from {', '.join(quiet)} yet, so the previous version is "
                    "kept. Run this with --finish when something has, or with --roll-back."
                )
        else:
            host.switch_to(release)
            host.remove_other_releases()
            step = "Start it with: sudo systemctl enable --now offnorm"
    finally:
        if host.current() != release:
            shutil.rmtree(release, ignore_errors=True)
    with suppress(OSError):  # the terminal may have gone
        step = step if configured else "Write a config with: sudo offnorm init"
        os.write(sys.stdout.fileno(), f"Installed {version.strip()}. {step}\n".encode())

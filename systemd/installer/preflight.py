"""What would keep the service from starting again, found while it still runs."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from installer.host import Host, InstallError, acting_as, must, run

BAD_CONFIG = 2  # an exit code
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # by the unit


def check_config(host: Host, release: Path) -> dict[str, Any]:
    """Returns what `offnorm check` reports."""
    failure = "The new version refuses the config; correct it and install again."
    command = release / "bin/offnorm", "check", "--json", "--config", host.config
    report: dict[str, Any] = json.loads(must(failure, *command))
    if problems := [*_unreadable(host, list(map(Path, report["files"]))), *_credentials(host)]:
        raise InstallError("\n".join([*problems, "Correct this and install again."]))
    return report


def refusal_of(host: Host, release: Path) -> str | None:
    done = run(release / "bin/offnorm", "check", "--quiet", "--config", host.config)
    return done.stderr if done.returncode == BAD_CONFIG else None


def _unreadable(host: Host, files: list[Path]) -> Iterator[str]:
    """Root can read them all, so `check` has not shown that the service can."""
    # Paths start from the root's descriptor, as the folders above one given by --root may be shut.
    root = os.open(host.root, os.O_RDONLY)
    inside = [path.relative_to(host.root) for path in files if path.is_relative_to(host.root)]
    with acting_as(*host.service_account()):
        denied = [p for p in inside if not os.access(p, os.R_OK, dir_fd=root, effective_ids=True)]
    os.close(root)
    for path in inside:
        full = host.root / path
        if any(full.resolve().is_relative_to(host.root / place[1:]) for place in _HIDDEN):
            yield f"{full}: the service does not see {', '.join(_HIDDEN)}; move it to {host.config}"
        elif path in denied:
            yield f"{full}: the service may not read it; let the group offnorm do so"


def _credentials(host: Host) -> Iterator[str]:
    for drop_in in sorted(host.unit.parent.glob(f"{host.unit.name}.d/*.conf")):
        for source in re.findall(
            r"(?m)^LoadCredential\w*=[^:\n]+:/([^%\s]+)$", drop_in.read_text()
        ):
            if not (host.root / source).exists():
                yield f"{drop_in}: /{source} is missing, so systemd would not start the service"

"""Reading the config in a child process.

Its parsers take 5 MiB that Python never gives back, and the daemon needs them only for a moment.
"""

import pickle
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from offnorm.config.settings import Gateway
from offnorm.errors import InputError, OffnormError

TIME_LIMIT_S = 30
_DATA_DIR = re.compile(r"""^\W*data_dir\s*=\s*["']([^"'\n\0]+)""", re.MULTILINE)


def read_settings(config_dir: Path) -> Gateway:
    """As `load_gateway`."""
    command = [sys.executable, "-P", "-m", __name__, str(config_dir)]
    try:
        # In a session of its own, so that a signal meant for the daemon does not end it.
        done = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            check=True,
            timeout=TIME_LIMIT_S,
            start_new_session=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise OffnormError(f"{config_dir}: could not be read: {error}") from None
    outcome: Gateway | InputError = pickle.loads(done.stdout)
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def likely_data_dirs(config_dir: Path) -> list[Path]:
    """For a gateway.toml that may not even be TOML."""
    named = []
    with suppress(OSError):
        if (path := config_dir / "gateway.toml").is_file():
            named = _DATA_DIR.findall(path.read_text(errors="replace"))
    return [config_dir.absolute() / name for name in (*named, "data")]


def _load(config_dir: Path) -> Gateway | InputError:
    from offnorm.config.load import load_gateway

    try:
        return load_gateway(config_dir)
    except InputError as error:
        return InputError(str(error))


if __name__ == "__main__":
    pickle.dump(_load(Path(sys.argv[1])), sys.stdout.buffer)

"""Reading the config in a child process.

Its parsers take 5 MiB that Python never gives back, and the daemon needs them only for a moment.
"""

import pickle
import subprocess
import sys
from pathlib import Path

from offnorm.config.settings import Gateway
from offnorm.errors import InputError, OffnormError

TIME_LIMIT_S = 30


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


def _load(config_dir: Path) -> Gateway | InputError:
    from offnorm.config.load import load_gateway

    try:
        return load_gateway(config_dir)
    except InputError as error:
        return InputError(str(error))


if __name__ == "__main__":
    pickle.dump(_load(Path(sys.argv[1])), sys.stdout.buffer)

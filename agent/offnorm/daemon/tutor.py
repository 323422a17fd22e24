"""Has a child process learn from the buffer, one machine at a time, while watching goes on."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from offnorm.alarms.orders import Lesson
from offnorm.engine.engine import Engine

TIME_LIMIT_S = 2 * 3600


class Tutor:
    """The orders wait in the ledgers, so after a restart it begins them again."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._child: subprocess.Popen[bytes] | None = None
        self._outcomes: SimpleQueue[tuple[str, str, Lesson | str]] = SimpleQueue()

    def take_outcome(self) -> tuple[str, str, Lesson | str] | None:
        """The machine, the order's id, and the lesson or why there is none."""
        if self._outcomes.empty():
            return None
        self._child = None
        return self._outcomes.get()

    def begin_next(self, engine: Engine, store_readings: Callable[[], None]) -> None:
        for name, monitor in () if self._child else engine.monitors.items():
            if not (job := monitor.book.ledger.relearning):
                continue
            store_readings()
            command = [sys.executable, "-P", "-m", "offnorm.teaching.from_buffer"]
            try:
                # In a session of its own, so that a signal meant for the daemon does not end it.
                self._child = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
                )
            except OSError as error:
                self._outcomes.put((name, job.order.id, _failure(error)))
                return
            task = pickle.dumps((self._data_dir, monitor.machine, job))
            arguments = self._child, task, name, job.order.id
            Thread(target=self._await, args=arguments, name="tutor", daemon=True).start()
            return

    def close(self) -> None:
        if self._child:
            self._child.kill()

    def _await(self, child: subprocess.Popen[bytes], task: bytes, name: str, order: str) -> None:
        try:
            output, _ = child.communicate(task, TIME_LIMIT_S)
            status = child.returncode
            outcome = _failure(f"it exited with {status}") if status else pickle.loads(output)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
            outcome = _failure("it took too long")
        self._outcomes.put((name, order, outcome))


def _failure(cause: object) -> str:
    return f"The process that learns from the buffer failed ({cause}); the old baselines stay."

import threading
import time

_TICK_S, _NOTICED_S = 0.01, 0.08


class Stalls:
    """A context manager that adds up the `seconds` in which a busy computer held this process up,
    for tests of what real timeouts do."""

    def __init__(self):
        self._total, self._looked = 0.0, time.monotonic()
        self._done, self._lock = threading.Event(), threading.Lock()

    def __enter__(self):
        threading.Thread(target=self._watch).start()
        return self

    def __exit__(self, *_):
        self._done.set()

    def seconds(self):
        with self._lock:
            before, self._looked = self._looked, time.monotonic()
            if (pause := self._looked - before) > _NOTICED_S:
                self._total += pause
            return self._total

    def undisturbed(self, action):
        """The result of the first try that was not held up, or else of the tenth."""
        for _ in range(10):
            before, result = self.seconds(), action()
            if self.seconds() == before:
                break
        return result

    def _watch(self):
        while not self._done.wait(_TICK_S):
            self.seconds()

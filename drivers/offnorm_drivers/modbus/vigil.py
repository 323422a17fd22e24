"""A polling thread's stop flag and sign of life."""

import math
import threading
from time import monotonic

from offnorm_drivers.modbus.failures import StoppedError


class Vigil:
    """Lets a thread be stopped during any wait, and shows that it is still going round."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.seen = monotonic()

    def check(self) -> None:
        self.seen = monotonic()
        if self.stop.is_set():
            raise StoppedError

    def excuse(self) -> None:
        """Until the next check: the resolver and connect() take as long as the network likes."""
        self.seen = math.inf

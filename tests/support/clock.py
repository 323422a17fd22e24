class VirtualClock:
    """Stands in for the daemon's clock: set `time`."""

    def __init__(self, start):
        self.time = self._start = start

    def now(self):
        return self.time

    def realign(self, times):
        return times

    def uptime(self):
        return self.time - self._start

import subprocess

from tests.support.waiting import wait_until


class SerialPair:
    """Two serial ports joined by socat: the agent opens `near`, a simulated device opens `far`."""

    def __init__(self, folder):
        self.near = folder / "tty-near"
        self.far = folder / "tty-far"
        self._socat = None

    def plug(self):
        ends = [f"pty,raw,echo=0,link={end}" for end in (self.near, self.far)]
        self._socat = subprocess.Popen(["socat", *ends])
        wait_until(lambda: self.near.exists() and self.far.exists(), "socat's ports")

    def unplug(self):
        """Both ports vanish, as that of a USB adapter does."""
        self._socat.terminate()
        self._socat.wait()

    def __enter__(self):
        self.plug()
        return self

    def __exit__(self, *_):
        self.unplug()

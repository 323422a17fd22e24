"""The ways in which a read can fail. Each message is the reason shown to the user."""

_EXCEPTION_NAMES = {
    1: "illegal function",
    2: "illegal data address",
    3: "illegal data value",
    4: "device failure",
    5: "acknowledged, but not answered",
    6: "device busy",
    7: "negative acknowledge",
    8: "memory parity error",
    10: "gateway path unavailable",
    11: "no reply behind the gateway",
}


class ReadError(Exception):
    pass


class LineDownError(ReadError):
    """The port or connection cannot be opened, or was lost."""


class BusTakenError(LineDownError):
    """Another program holds the serial port or the converter."""


class NoReplyError(ReadError):
    """Nothing that answers the request came in time."""


class OutOfStepError(ReadError):
    """Replies come, but cannot be told from those to other requests."""


class BadReplyError(ReadError):
    """The reply does not fit the request."""


class ExceptionReplyError(ReadError):
    """The device answered with a Modbus exception."""

    def __init__(self, code: int) -> None:
        super().__init__(f"exception {code:02X} ({_EXCEPTION_NAMES.get(code, 'not standard')})")
        self.unit_absent = code in (10, 11)
        # Devices disagree on the code for an unmapped address or too large a request.
        self.smaller_may_pass = code in (2, 3, 4)


class StoppedError(Exception):
    """The driver was stopped during a wait."""

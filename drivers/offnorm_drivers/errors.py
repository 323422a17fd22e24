"""Failures that are shown to the user as a message, without a traceback."""


class OffnormError(Exception):
    exit_code = 1


class InputError(OffnormError):
    """Bad usage, config or input."""

    exit_code = 2

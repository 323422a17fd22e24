"""Failures that are shown to the user as a message. The drivers raise them too."""

from offnorm_drivers.errors import InputError, OffnormError

__all__ = ["InputError", "OffnormError"]

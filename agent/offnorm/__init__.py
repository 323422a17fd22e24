"""A monitoring agent for industrial gateways."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from offnorm.methods.estimators import MGTree, UVMGTree
    from offnorm.methods.forecaster import WTM

__all__ = ["WTM", "MGTree", "UVMGTree"]

# Loaded on first use: scikit-learn alone would more than double the daemon's memory.
_HOMES = {"WTM": "forecaster", "MGTree": "estimators", "UVMGTree": "estimators"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"offnorm.methods.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

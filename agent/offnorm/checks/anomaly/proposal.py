"""UVMGTree on a scale's latest means: no anomaly is raised that it has not proposed."""

import numpy as np

from offnorm.checks.anomaly.scales import WTM_BLOCK, WTM_WINDOW
from offnorm.methods.exact import cornered
from offnorm.methods.wtm import forecast
from offnorm.signals.arrays import Floats

RECENT = 8  # means


def is_proposed(means: Floats) -> bool:
    """Whether MGTree corners a large error of WTM among the recent ones."""
    errors = np.abs(means - forecast(means, WTM_WINDOW, WTM_BLOCK))
    errors = errors[~np.isnan(errors)]
    if not len(errors):
        return False
    flagged = cornered(errors, resolution=1e-6 * float(errors.max())) & (errors > errors.mean())
    return bool(flagged[-RECENT:].any())

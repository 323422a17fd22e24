"""SARIMA with a threshold on its one-step error, for series sampled every five minutes."""

import warnings

import numpy as np
from sklearn.preprocessing import scale
from statsmodels.tools.sm_exceptions import ConvergenceWarning
from statsmodels.tsa.statespace.sarimax import SARIMAX

from benchmarks.methods.scores import Verdict

HOUR, DAY = 12, 288
DAILY_HARMONICS = 4
ORDERS = [
    ((2, 0, 1), (0, 0, 0, 0)),
    ((1, 1, 1), (0, 0, 0, 0)),
    ((1, 0, 1), (1, 0, 1, HOUR)),
]
DEVIATIONS = 3


def sarima(values: np.ndarray, warm_up: int) -> Verdict:
    """Judge `values[warm_up:]` by the order with the lowest AIC on those rows."""
    remainder = _without_daily_cycle(scale(values))
    fits = []
    for order, seasonal_order in ORDERS:
        model = SARIMAX(
            remainder,
            order=order,
            seasonal_order=seasonal_order,
            concentrate_scale=True,
            loglikelihood_burn=warm_up,
        )
        with warnings.catch_warnings():
            # A poor start or an unfinished fit shows in its AIC.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "Non-(stationary|invertible) starting")
            fit = model.fit(disp=False, cov_type="none", low_memory=True)
        fits.append((fit.aic, fit.resid[warm_up:]))
    _, errors = min(fits, key=lambda fit: np.nan_to_num(fit[0], nan=np.inf))
    return Verdict(np.abs(errors) > DEVIATIONS * errors.std(), np.abs(errors))


def _without_daily_cycle(values: np.ndarray) -> np.ndarray:
    # A seasonal term of period 288 would need hundreds of states; harmonics are the usual way.
    angles = np.outer(np.arange(len(values)), np.arange(1, DAILY_HARMONICS + 1)) * 2 * np.pi / DAY
    terms = np.column_stack([np.ones(len(values)), np.sin(angles), np.cos(angles)])
    return values - terms @ np.linalg.lstsq(terms, values)[0]

"""The trees and scikit-learn's baselines. Each sees all of the rows and none of the labels."""

import warnings

import numpy as np
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.preprocessing import scale
from sklearn.svm import OneClassSVM

from benchmarks.methods.scores import Verdict
from offnorm import MGTree

CLUSTERERS = {"kmeans": "k-means", "agglomerative": "agglomerative", "birch": "Birch"}

# Elliptic Envelope's default. The SVM's own default would flag half of the rows.
CONTAMINATION = 0.1


def mgtree(rows: np.ndarray, clusterer: str) -> Verdict:
    return Verdict(MGTree(clusterer).fit_predict(rows) == -1)


def isolation_forest(rows: np.ndarray) -> Verdict:
    return _verdict(IsolationForest(random_state=0), rows)


def one_class_svm(rows: np.ndarray) -> Verdict:
    return _verdict(OneClassSVM(nu=CONTAMINATION), scale(rows))


def elliptic_envelope(rows: np.ndarray) -> Verdict:
    with warnings.catch_warnings():
        # Tied and collinear columns draw a warning from each of its hundreds of trials.
        warnings.filterwarnings("ignore", "Determinant has increased|The covariance matrix")
        try:
            model = EllipticEnvelope(contamination=CONTAMINATION, random_state=0)
            return _verdict(model, scale(rows))
        except ValueError:  # most rows are identical, so the robust core has no spread
            return _verdict(model.set_params(support_fraction=1.0), scale(rows))


BASELINES = {
    "Isolation Forest": isolation_forest,
    "One-class SVM": one_class_svm,
    "Elliptic Envelope": elliptic_envelope,
}


def _verdict(model, rows: np.ndarray) -> Verdict:
    scores = -model.fit(rows).decision_function(rows)
    return Verdict(scores > 0, scores)

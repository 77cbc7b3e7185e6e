"""The objectives of `linear`, and their least values by SciPy and scikit-learn."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import Lasso


def objective(loss, features, labels, weights, intercept, penalty=1.0):
    outputs = features @ weights + intercept
    if loss == "lasso":
        return (np.sum((outputs - labels) ** 2) / 2 + penalty * np.abs(weights).sum()) / len(labels)
    margins = labels * outputs
    losses = np.maximum(0, 1 - margins) if loss == "hinge" else np.logaddexp(0, -margins)
    return (losses.sum() + penalty * (weights @ weights + intercept**2) / 2) / len(labels)


def optimum(loss, features, labels, penalty=1.0, intercept=True):
    """scikit-learn's classifiers fail on such data, so SciPy's Newton method works on whitened
    features, and for the hinge on ever sharper softplus functions."""
    if loss == "lasso":
        peer = Lasso(penalty / len(labels), fit_intercept=intercept, tol=1e-9, max_iter=10**5)
        peer.fit(features, labels)
        return objective(loss, features, labels, peer.coef_, peer.intercept_, penalty)
    rows = np.c_[features, np.full(len(labels), intercept)] * labels[:, None]
    stacked = np.r_[rows, np.sqrt(penalty) * np.eye(rows.shape[1])]
    basis = np.linalg.inv(np.linalg.qr(stacked, mode="r"))
    rows, ridge, point = rows @ basis, penalty * basis.T @ basis, np.zeros(rows.shape[1])

    def value_and_slope(point, width):
        excess = ((loss == "hinge") - rows @ point) / width
        value = width * np.logaddexp(0, excess).sum() + point @ ridge @ point / 2
        return value, ridge @ point - expit(excess) @ rows

    def curvature(point, width):
        chance = expit(((loss == "hinge") - rows @ point) / width)
        return ridge + rows.T * (chance * (1 - chance) / width) @ rows

    for width in np.geomspace(1, 1e-5, 6) if loss == "hinge" else [1]:
        options = {"gtol": 1e-9, "max_trust_radius": 1e6}
        point = minimize(
            value_and_slope, point, width, "trust-exact", True, curvature, options=options
        ).x
    weights = basis @ point
    return objective(loss, features, labels, weights[:-1], weights[-1], penalty)

"""Fitting a scale and offsets for logits, after Platt."""

import numpy as np
import scipy

from .links import SIGMOID, SOFTMAX, Link


def fit_scaling(
    link: Link,
    probabilities: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    fit_scale: bool = True,
    fit_offsets: bool = True,
) -> tuple[float, np.ndarray]:
    """Fit Platt scaling's slope and offsets by weighted cross-entropy, under a weak prior.

    A NaN target is unknown.
    """
    from scipy.optimize import minimize

    logits = link.logits(probabilities)
    weights, known = weights * ~np.isnan(targets), np.nan_to_num(targets)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(values[0]) * logits
        moved = scaled + values[1:]
        if link is SIGMOID:
            losses, risks = np.logaddexp(0, moved) - known * moved, scipy.special.expit(moved)
        else:
            losses, risks = (
                -known * scipy.special.log_softmax(moved, axis=1),
                scipy.special.softmax(moved, axis=1),
            )
        slope = weights * (risks - known)
        prior = np.r_[1.0, np.full(logits.shape[1], 0.05)] * values
        gradient = np.r_[(slope * scaled).sum(), slope.sum(axis=0)] + prior
        return prior @ values / 2 + (weights * losses).sum(), gradient

    scale, offset = (-5, 3) if fit_scale else (0, 0), (None, None) if fit_offsets else (0, 0)
    bounds = [scale, *[offset] * logits.shape[1]]
    best = minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return float(np.exp(best[0])), best[1:]


def scale_findings(probabilities: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit Platt scaling to each finding, with one slope for all."""
    yes, no = targets == 1, targets == 0
    soft = np.where(yes, 1 - 1 / (yes.sum(axis=0) + 2), 1 / (no.sum(axis=0) + 2))
    return fit_scaling(SIGMOID, probabilities, np.where(yes | no, soft, np.nan), np.ones(1))


def scale_classes(
    probabilities: np.ndarray, targets: np.ndarray, mix: np.ndarray, fit_offsets: bool = True
) -> tuple[float, np.ndarray]:
    """Fit Platt scaling to a softmax, with the images weighted to a mix of classes.

    Targets are softened as Platt's are, so that images without a mistake cannot make the model
    certain.
    """
    counts = targets.sum(axis=0)
    sizes = (targets @ counts)[:, None]
    soft = targets * (sizes + 1) / (sizes + 2) + (1 - targets) / (sizes + 2) / (len(counts) - 1)
    weights = len(sizes) * (targets @ mix)[:, None] / sizes
    return fit_scaling(SOFTMAX, probabilities, soft, weights, fit_offsets=fit_offsets)

"""The ROC analysis of Bach, Heckerman and Horvitz on a data set."""

from typing import Any

import numpy as np
from scipy.special import expit

from costspan.estimators.base import Training
from costspan.estimators.path import Family
from costspan.evaluation.asymmetry import AsymmetryRoc
from costspan.exceptions import InputError
from costspan.solver.kernels import Kernel, check_matrix, mean_squared_distance
from costspan.validation import check_length, check_positive, check_share, check_target


def asymmetry_roc(
    X: Any,
    y: Any,
    *,
    loss: str = "hinge",
    total: float = 2.0,
    kernel: str = "linear",
    gamma: float | None = None,
    training_asymmetry: float = 0.5,
    asymmetries: Any = None,
    cv: Any = 5,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> AsymmetryRoc:
    """ROC curves on held-out rows, from varying the intercept, the asymmetry, and both.

    Parameters
    ----------
    training_asymmetry : float, default=0.5
        Where the classifier whose intercept is varied is trained.
    asymmetries : array-like, default: 99 values from 0.001 to 0.999, evenly spaced in log odds
    cv : int, splitter or list of splits, default=5
        The held-out scores of all splits are pooled. Give one split for a single test set.

    The other parameters are those of :func:`costspan.svm_path`.
    """
    X, target = check_matrix(X), check_target(y, pos_label, sample_weight)
    check_length(target.positive, X.shape[0], "y")
    groups = None if groups is None else check_length(groups, X.shape[0], "groups")
    grid = expit(np.linspace(-6.9, 6.9, 99)) if asymmetries is None else asymmetries
    grid = np.unique([check_share(a, "asymmetry") for a in (*grid, training_asymmetry)])
    chosen = Kernel(kernel, 1 / mean_squared_distance(X, target.weight) if gamma is None else gamma)
    chosen.check_training_rows(X)
    data = Training(X, target, groups, cv, random_state)
    rows = np.concatenate([np.empty(0, int), *(test for _, test in data.splits)])
    if len(set(target.positive[rows])) < 2:
        raise InputError("The held-out rows lack a class, so there is no ROC curve. Add more rows.")
    family = Family(loss, chosen, check_positive(total, "total"))
    scores = np.vstack(family.held_out_scores(data, grid, n_jobs, verbose))
    reference = int(np.searchsorted(grid, training_asymmetry))
    # Where w = 0, scores differ only by the path's tie-breaking, which must not rank rows.
    return AsymmetryRoc.of(
        target.positive[rows], scores.round(6), target.weight[rows], grid, reference
    )

"""The ROC analysis of Bach, Heckerman and Horvitz on a data set."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from costspan.arrays import Array, Split
from costspan.estimators.path import Family
from costspan.estimators.splits import make_splits
from costspan.estimators.wrapping import take
from costspan.evaluation.asymmetry import AsymmetryRoc
from costspan.exceptions import InputError, hushed
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress
from costspan.solver.kernels import Kernel, check_matrix, mean_squared_distance
from costspan.validation import Target, check_positive, check_share, check_target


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
    preprocessor: Any = None,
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
    preprocessor : transformer, optional
        Fitted on each split's training rows.

    The other parameters are those of :func:`costspan.svm_path`.
    """
    target = check_target(y, pos_label, sample_weight)
    check_consistent_length(X, target.positive, groups)
    grid = expit(np.linspace(-6.9, 6.9, 99)).round(9) if asymmetries is None else asymmetries
    grid = np.unique([check_share(a, "asymmetry") for a in (*grid, training_asymmetry)])
    splits = make_splits(
        cv, X, target, None if groups is None else np.asarray(groups), random_state
    )
    rows = np.concatenate([np.empty(0, int), *(test for _, test in splits)])
    if len(set(target.positive[rows])) < 2:
        raise InputError("The held-out rows lack a class, so there is no ROC curve. Add more rows.")
    family = Family(
        loss, Kernel(kernel, 1.0 if gamma is None else gamma), check_positive(total, "total")
    )
    score = partial(_score, family, gamma is None, preprocessor, X, target, grid)
    with progress("Following the paths", len(splits), verbose) as advance, hushed():
        scores = np.vstack(on_workers(score, splits, n_jobs, advance))
    reference = int(np.searchsorted(grid, training_asymmetry))
    # Where w = 0, scores differ only by the path's tie-breaking, which must not rank rows.
    return AsymmetryRoc.of(
        target.positive[rows], scores.round(6), target.weight[rows], grid, reference
    )


def _score(
    family: Family,
    open_width: bool,
    preprocessor: Any,
    X: Any,
    target: Target,
    grid: Array,
    split: Split,
) -> Array:
    train = split[0]
    if preprocessor is not None:
        X = clone(preprocessor).fit(take(X, train), target.positive[train]).transform(X)
    X = check_matrix(X)
    family.kernel.check_training_rows(X)
    if open_width:
        width = mean_squared_distance(X[train], target.weight[train])
        family = replace(family, kernel=replace(family.kernel, gamma=1 / width))
    return family.score(X, target, grid, split)

"""The ROC analysis of Bach, Heckerman and Horvitz on a data set."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.base import TransformerMixin, clone

from costspan.arrays import Array, Features, Label, Values
from costspan.docstrings import with_shared_parameters
from costspan.estimators.inputs import labelled_rows
from costspan.estimators.path import DECIMALS, AsymmetryPathCV
from costspan.estimators.pipeline import with_column_types
from costspan.evaluation.cross_validation import find_duplicates
from costspan.exceptions import InputError, without_notices
from costspan.metrics.roc import AsymmetryRoc
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.splits import FOLDS, Folds, Split, plan_splits, tested_rows
from costspan.preprocessing.encoder import TableEncoder
from costspan.preprocessing.frames import needs_encoding
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress
from costspan.solver.kernels import Kernel, check_matrix, mean_squared_distance
from costspan.validation import check_positive, check_share, warn_if_reordered

_ASYMMETRIES = expit(np.linspace(-6.9, 6.9, 99)).round(9)  # From 0.001 to 0.999.


@with_shared_parameters
def asymmetry_roc(
    X: Features,
    y: Values,
    *,
    loss: str = "hinge",
    total: float = 2.0,
    kernel: str = "linear",
    gamma: float | None = None,
    training_asymmetry: float = 0.5,
    asymmetries: Iterable[float] | None = None,
    cv: Folds = FOLDS,
    preprocessor: TransformerMixin | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    groups: Values | None = None,
    time: Values | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> AsymmetryRoc:
    """ROC curves on held-out rows, from varying the intercept, the asymmetry, and both.

    Parameters
    ----------
    loss : {"hinge", "square", "erf", "logistic"}
        All but the hinge need the linear kernel.
    gamma : float or None
        The kernel width. None is 1 over the mean squared distance between rows.
    training_asymmetry : float
        Where the classifier whose intercept is varied is trained.
    asymmetries : iterable of float or None
        None is 99 values from 0.001 to 0.999, evenly spaced in log odds.
    cv : int, splitter or list of (train, test) indices
        The held-out scores of all splits are pooled. Give one split for a single test set.
    preprocessor : transformer or None
        Fitted on each split's training rows. With None, a frame with text or missing values gets
        ``TableEncoder()``.
    $shared_parameters

    Returns
    -------
    AsymmetryRoc
        Has ``intercept_curve``, ``asymmetry_curve``, the envelope of ``both``, and
        ``best_training``.

    Examples
    --------
    >>> X, y = [[k] for k in (*range(10), *range(20, 30))], [0] * 10 + [1] * 10
    >>> asymmetry_roc(X, y).both.auc
    1.0
    """
    warn_if_reordered(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time)
    rows = labelled_rows(X, y, pos_label, sample_weight, groups, time)
    wanted = (*(_ASYMMETRIES if asymmetries is None else asymmetries), training_asymmetry)
    grid = np.unique([check_share(asymmetry, "asymmetry") for asymmetry in wanted])
    if preprocessor is None and needs_encoding(X):
        preprocessor = TableEncoder()
    encoder = None
    if preprocessor is not None:
        preprocessor, encoder = with_column_types(preprocessor, rows)
    splits = plan_splits(find_duplicates(rows, encoder), cv, random_state)
    if not rows.has_both_classes(tested_rows(splits)):
        raise InputError("The held-out rows lack a class, so there is no ROC curve. Add more rows.")
    chosen = Kernel(kernel, 1.0 if gamma is None else gamma)
    path_cv = AsymmetryPathCV(loss, chosen, check_positive(total, "total"))

    def score(split: Split) -> dict[str, Array]:
        """Train on one split, and score its test rows at each asymmetry."""
        features, paths = rows.X, path_cv
        if preprocessor is not None:
            train = rows.take(split.train)
            features = clone(preprocessor).fit(train.X, train.positive).transform(features)
        encoded = rows.with_features(check_matrix(features))
        chosen.check_training_rows(encoded.X)
        if gamma is None:
            distance = mean_squared_distance(encoded.X[split.train], rows.weight[split.train])
            paths = replace(path_cv, kernel=replace(chosen, gamma=1 / distance))
        return {"score": paths.score(encoded, grid, split).round(DECIMALS)}

    with progress("Following the paths", len(splits), verbose) as advance, without_notices():
        results = on_workers(score, splits, n_jobs, advance)
    held_out = HeldOut.from_splits(rows, [split.test for split in splits], results)
    reference = int(np.searchsorted(grid, training_asymmetry))
    scores = held_out.results["score"]
    return AsymmetryRoc.of(held_out.positive, scores, held_out.weight, grid, reference)

"""Measure how much a model's cost relies on each column."""

from typing import TYPE_CHECKING, Any, Unpack, overload

import polars as pl
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Features, PandasLike, Values
from costspan.docstrings import with_shared_parameters
from costspan.evaluation.estimate import estimate_cost, evaluate
from costspan.evaluation.options import RowOptions
from costspan.evaluation.result import Estimate, importance_columns
from costspan.exceptions import InputError, notify, without_notices
from costspan.preprocessing.frames import Frame, summary_table

if TYPE_CHECKING:
    import pandas as pd


@overload
def importance(
    model: BaseEstimator, X: PandasLike, y: Values, **options: Unpack[RowOptions]
) -> "pd.DataFrame": ...


@overload
def importance(
    model: BaseEstimator, X: Features, y: Values, **options: Unpack[RowOptions]
) -> pl.DataFrame: ...


@with_shared_parameters
def importance(
    model: BaseEstimator,
    X: Features,
    y: Values,
    *,
    sample_weight: Values | None = None,
    groups: Values | None = None,
    time: Values | None = None,
) -> Frame:
    """Measure how much the model relies on each column, on rows that it was not trained on.

    That is what its decisions would cost more per row, at the central costs, if it had to do
    without the column's value. The model is not trained again. One that was might lose far less,
    if other columns tell much the same.

    Parameters
    ----------
    model : classifier, or a pipeline or search around one
        A fitted one is judged on X. One that is not, or that was trained on most of X, is
        cross-validated. Its own costs and limits apply; for others, see an estimate's
        ``importance``.
    $shared_parameters

    Returns
    -------
    data frame
        ``column``, its ``worth``, and the 95% interval from ``low`` to ``high``; largest first.

    Examples
    --------
    >>> from costspan import CSSVM
    >>> X, y = [[k % 2, 5] for k in range(40)], [0, 1] * 20
    >>> importance(CSSVM(kernel="linear", C=1), X, y)["column"].to_list()
    ['x0', 'x1']
    """
    estimate = _on_new_rows(model, X, y, sample_weight=sample_weight, groups=groups, time=time)
    if estimate is None:
        estimate = estimate_cost(model, X, y, sample_weight=sample_weight, groups=groups, time=time)
    basis = estimate.basis
    if basis.ablations is None:
        raise InputError(
            "X has no columns to price: it holds texts, dicts or a precomputed kernel. Give a "
            "frame or a matrix of features."
        )
    found = basis.measure_importances(basis.ablations)
    return summary_table(importance_columns(basis, found), basis.index is not None)


def _on_new_rows(model: BaseEstimator, X: Features, y: Values, **keywords: Any) -> Estimate | None:
    """Evaluate a fitted model, or return None if it is unfitted or was trained on these rows."""
    try:
        check_is_fitted(model)
    except NotFittedError:
        return None
    with without_notices():
        estimate = evaluate(model, X, y, **keywords)
    if (seen := estimate.basis.overlap) is None or not seen.rows:
        return estimate
    count = len(estimate.weight)
    if 2 * seen.rows < count:
        notify(f"{seen.sentence(count)} Give other rows.")
        return estimate
    notify("The model was trained on these rows, so importance is measured by cross-validation.")
    return None

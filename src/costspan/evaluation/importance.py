"""What each column is worth to a model's decisions."""

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Features, Values
from costspan.docstrings import with_shared_parameters
from costspan.evaluation.estimate import estimate_cost
from costspan.evaluation.evaluate import evaluate
from costspan.evaluation.result import Estimate, importance_table
from costspan.exceptions import InputError, notify, without_notices
from costspan.preprocessing.frames import Frame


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
    """What each column saves per row, at the central costs, on rows that were not trained on.

    That is what the decisions would cost more if the model had to do without the column's value.
    Columns that can stand in for each other may each be worth little.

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
        ``column``, its ``worth``, and the 95% interval from ``low`` to ``high``; dearest first.

    Examples
    --------
    >>> from costspan import CSSVM
    >>> X, y = [[k % 2, 5] for k in range(40)], [0, 1] * 20
    >>> importance(CSSVM(kernel="linear", C=1), X, y)["column"].to_list()
    ['x0', 'x1']
    """
    estimate = _on_new_rows(model, X, y, sample_weight, groups)
    if estimate is None:
        estimate = estimate_cost(model, X, y, sample_weight=sample_weight, groups=groups, time=time)
    basis = estimate.basis
    if basis.ablations is None:
        raise InputError(
            "X has no columns to price: it holds texts, dicts or a precomputed kernel. Give a "
            "frame or a matrix of features."
        )
    return importance_table(basis, basis.measure_importances(basis.ablations))


def _on_new_rows(
    model: BaseEstimator, X: Features, y: Values, weight: Values | None, groups: Values | None
) -> Estimate | None:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return None
    with without_notices():
        estimate = evaluate(model, X, y, sample_weight=weight, groups=groups)
    if (seen := estimate.basis.overlap) is None or not seen.rows:
        return estimate
    count = len(estimate.weight)
    if 2 * seen.rows < count:
        notify(f"{seen.sentence(count)} Give other rows.")
        return estimate
    notify("The model was trained on these rows, so its columns are priced by cross-validation.")
    return None

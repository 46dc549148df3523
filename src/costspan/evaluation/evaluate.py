"""What a fitted model costs on labelled rows."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Features, Label, Values, other_class
from costspan.costs import CostForm, criterion_named
from costspan.docstrings import with_shared_parameters
from costspan.estimators.base import CostClassifier
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.inputs import labelled_rows
from costspan.estimators.pipeline import decisions_of, fitted_steps
from costspan.estimators.terms import (
    fitted_pos_label,
    fitted_span,
    given_costs,
    own_setting,
    warn_if_relabelled,
)
from costspan.evaluation.result import Estimate, Origin
from costspan.exceptions import InputError, listing, notify
from costspan.io.frames import as_cells, numbers_by_name
from costspan.io.labels import keys_of
from costspan.rows.held_out import HeldOut
from costspan.validation import check_labels


@with_shared_parameters
def evaluate(
    model: BaseEstimator,
    X: Features,
    y: Values,
    *,
    fn_cost: CostForm | None = None,
    fp_cost: CostForm | None = None,
    tp_cost: float | None = None,
    tn_cost: float | None = None,
    criterion: str | None = None,
    prevalence: float | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | float | None = None,
    groups: Values | None = None,
) -> Estimate:
    """Count what a fitted model costs on labelled rows, as ``costspan evaluate`` does.

    Nothing is refitted, so give rows that the model was not trained on.

    Parameters
    ----------
    model : fitted classifier, or a pipeline or search around one
        Its costs, ``criterion``, ``prevalence`` and ``pos_label`` are used unless they are given
        here. A model that has ``with_costs`` decides anew for those. Any other keeps its decisions,
        and only their price changes.
    sample_weight : array-like of shape (n_rows,), float or None
        Multiplies each row's costs. With None, a model from ``costspan fit --weight`` takes that
        column of X; pass 1 to do without.
    groups : array-like of shape (n_rows,) or None
        Rows of one group count as one unit in the intervals.
    $shared_parameters

    Returns
    -------
    Estimate
        As from :func:`estimate_cost`.

    Examples
    --------
    >>> from costspan import CSSVM
    >>> model = CSSVM(fn_cost=(5, 15), kernel="linear", C=1).fit([[0], [4]], ["no", "yes"])
    >>> evaluate(model, [[0], [1], [3], [4]], ["no", "yes", "yes", "yes"]).central.cost
    2.5
    """
    check_is_fitted(model)
    remembered = getattr(model, "metadata_", {})
    *transformers, classifier = steps = fitted_steps(model)
    costs = given_costs(fn_cost, fp_cost, tp_cost, tn_cost)
    span = fitted_span(classifier, costs)
    if criterion is not None:
        criterion_named(criterion)
    others = {"criterion": criterion, "prevalence": prevalence}
    others = {name: value for name, value in others.items() if value is not None}
    if (costs or others) and isinstance(classifier, CalibratedClassifier):
        model = make_pipeline(*transformers, classifier.with_costs(**span._arguments, **others))
    elif (costs or others) and isinstance(classifier, CostClassifier):
        notify(
            f"{type(classifier).__name__} keeps the decisions that it was trained for; "
            "only their price changes."
        )
    if prevalence is None:
        prevalence = own_setting([classifier], "prevalence")
        if not isinstance(classifier, CalibratedClassifier):  # An SVM is trained for it by weights.
            prevalence = remembered.get("prevalence", prevalence)
    if pos_label is None:
        pos_label = fitted_pos_label(classifier)
    if sample_weight is None and (column := remembered.get("weight")):
        sample_weight = numbers_by_name(as_cells(X), [column])[column]

    negative = (
        other_class(classifier.classes_, pos_label) if remembered.get("one_vs_rest") else None
    )
    labels = _as_classes(check_labels(y), classifier.classes_, strangers_as=negative)
    rows = labelled_rows(X, labels, pos_label, sample_weight, groups, time=None)
    warn_if_relabelled(classifier, rows)
    held_out = HeldOut._gather(rows, [rows.numbers], [decisions_of(model, rows.X, rows.pos_label)])
    return Estimate(held_out, span, "the given rows", prevalence, _origin=Origin.of(rows, steps[0]))


def _as_classes(y: Array, classes: Array, strangers_as: Label | None) -> Array:
    """The labels as the model spells them, so that " yes" is "Yes" and 1.0 is "1"."""
    found, places = np.unique(y, return_inverse=True)
    known = classes.tolist()
    by_key = dict(zip(keys_of(known), known, strict=True))
    matched = [
        label if label in known else by_key.get(key, strangers_as)
        for label, key in zip(found.tolist(), keys_of(found.tolist()), strict=True)
    ]
    if strangers := found[[match is None for match in matched]].tolist():
        raise InputError(
            f"y holds {listing(strangers)}, but the model knows {listing(known)}. "
            "Use the labels that it was trained on."
        )
    return classes[[known.index(match) for match in matched]][places]

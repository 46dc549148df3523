"""What a fitted model costs on labelled rows."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Features, Label, Values, other_class
from costspan.costs import Cell, TableForm, Unknowns, criterion_named
from costspan.costs.arguments import given_costs
from costspan.docstrings import with_shared_parameters
from costspan.estimators.base import CostClassifier
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.inputs import labelled_rows
from costspan.estimators.pipeline import (
    encoder_of,
    ending_in,
    fitted_steps,
    reach_classifier,
    remembered_weight,
    wording_of,
)
from costspan.estimators.terms import (
    fitted_costs,
    fitted_pos_label,
    own_setting,
    warn_if_relabelled,
    without_obeying,
)
from costspan.evaluation.deciding import scored, settled
from costspan.evaluation.held_out_costs import gathered
from costspan.evaluation.probes import Probe
from costspan.evaluation.refitting import warn_if_few_groups
from costspan.evaluation.result import Estimate, Origin
from costspan.evaluation.worth import Appraisal, probed_rows
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.io.cost_columns import match_costs
from costspan.model_selection.duplicates import TrainingOverlap, mark_duplicates, row_hashes
from costspan.model_selection.fitting import reraise_as_input_error
from costspan.model_selection.prevalence import Prevalence
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import duplicates_sentence
from costspan.policy.limits import CapacityForm, given_limits
from costspan.preprocessing.column_sampler import to_comparable
from costspan.preprocessing.labels import matching
from costspan.validation import check_labels


@with_shared_parameters
def evaluate(
    model: BaseEstimator,
    X: Features,
    y: Values,
    *,
    fn_cost: Cell | None = None,
    fp_cost: Cell | None = None,
    tp_cost: Cell | None = None,
    tn_cost: Cell | None = None,
    cost_table: TableForm | None = None,
    unknowns: Unknowns | None = None,
    criterion: str | None = None,
    prevalence: Prevalence | None = None,
    capacity: CapacityForm | None = None,
    volume: int | None = None,
    min_recall: float | None = None,
    max_false_alarm_rate: float | None = None,
    confidence: float | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | float | None = None,
    groups: Values | None = None,
) -> Estimate:
    """Count what a fitted model costs on labelled rows, as ``costspan evaluate`` does.

    Nothing is refitted, so give rows that the model was not trained on. A costspan model recognises
    those that it was, and the estimate says how many there are.

    Parameters
    ----------
    model : fitted classifier, or a pipeline or search around one
        Its costs, limits, ``criterion``, ``prevalence`` and ``pos_label`` are used unless they are
        given here. A model that has ``with_costs`` decides anew for those. Any other keeps its
        decisions, and only their price changes.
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
    if sample_weight is None:
        sample_weight = remembered_weight(model, X)
    steps, wording = fitted_steps(model), wording_of(model)
    classifier = steps[-1]
    given = given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns)
    costs = fitted_costs(classifier, given)
    if criterion is not None:
        criterion_named(criterion)
    others = {"criterion": criterion, "prevalence": prevalence}
    others = {name: value for name, value in others.items() if value is not None}
    limited = given_limits(capacity, volume, min_recall, max_false_alarm_rate, confidence)
    if isinstance(classifier, CalibratedClassifier):
        if given or others or limited:
            classifier = classifier._deciding_for(costs, **others, **limited)
            model = ending_in(make_pipeline(*steps), classifier)
        limits = classifier._limits
    else:
        limits = without_obeying(limited, classifier)
        if (given or others) and isinstance(classifier, CostClassifier):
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

    negative = (
        other_class(classifier.classes_, pos_label) if remembered.get("one_vs_rest") else None
    )
    labels = _as_classes(check_labels(y), classifier.classes_, strangers_as=negative)
    has_several = len(classifier.classes_) > 2
    rows = labelled_rows(
        X,
        labels,
        None if has_several else pos_label,
        sample_weight,
        groups,
        time=None,
        several=has_several,
    )
    rows = replace(rows, classes=np.unique(classifier.classes_))  # These rows may lack some.
    rows, table = match_costs(rows, costs, X, encoder_of(model))
    warn_if_relabelled(classifier, rows)
    origin = Origin.of(rows, steps[0], wording)
    with reraise_as_input_error(model):
        classifier, features = reach_classifier(model, rows.X)
        part = scored(classifier, features, pos_label)
    probed = probed_rows(rows, rows.numbers)
    appraisal = Appraisal.of([Probe.of(model, rows.X, probed)], [rows.numbers], probed)
    rows, seen = _recognised(rows.with_features(features), classifier)
    warn_if_few_groups(rows)
    decided = settled([part], rows.sizes_at(prevalence), len(rows))
    return Estimate(
        gathered(table, rows, [rows.numbers], decided),
        table,
        "the given rows",
        prevalence,
        _limits=limits,
        _data=rows.with_features(None),
        _seen=seen,
        _origin=origin,
        _appraisal=appraisal,
    )


def _recognised(rows: Rows, classifier: BaseEstimator) -> tuple[Rows, TrainingOverlap | None]:
    """The rows with their copies noted, and how many the classifier was trained on."""
    is_ours = isinstance(classifier, CostClassifier)
    with without_notices():
        cells = classifier._comparable(rows.X) if is_ours else to_comparable(rows.X)
    hashes = row_hashes(cells)
    rows = mark_duplicates(rows, cells, hashes)
    if rows.duplicates is not None:
        notify(f"{duplicates_sentence(rows)} The intervals count a row and its copies as one.")
    memory = classifier._memory_ if is_ours else None
    seen = None if memory is None else memory.seen(rows, hashes)
    if seen is not None and seen.rows:
        notify(f"{seen.sentence(len(rows))} Evaluate on other rows.")
    return rows, seen


def _as_classes(y: Array, classes: Array, strangers_as: Label | None) -> Array:
    """The labels as the model spells them, so that " yes" is "Yes" and 1.0 is "1"."""
    found, places = np.unique(y, return_inverse=True)
    known = classes.tolist()
    otherwise = None if strangers_as is None else known.index(strangers_as)
    matched = [otherwise if at is None else at for at in matching(found.tolist(), known)]
    if strangers := found[[match is None for match in matched]].tolist():
        raise InputError(
            f"y holds {listing(strangers)}, but the model knows {listing(known)}. "
            "Use the labels that it was trained on."
        )
    return classes[np.array(matched)][places]

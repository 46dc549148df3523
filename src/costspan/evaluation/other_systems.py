"""Compare a model with other systems, such as the one in use, on the same held-out rows."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from costspan.allocation.problem import of_actions
from costspan.arrays import Array, Values, as_given, one_hot, other_class
from costspan.costs import CostTable
from costspan.estimators.problem import set_limits
from costspan.estimators.scores import check_score_array, classifier_for_scores
from costspan.evaluation.alternatives import UNNAMED, Against, Doubt, price_rule
from costspan.evaluation.basis import EstimateBasis
from costspan.evaluation.cross_validation import CrossValidation, TooFewRows
from costspan.evaluation.limits import AppliedLimits
from costspan.evaluation.other_models import OtherModel, check_enough_new
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.metrics.intervals import Z
from costspan.metrics.roc import roc_curve
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.meta_estimators import is_estimator
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import FOLDS
from costspan.policy.conflicts import name_position
from costspan.policy.constraints import linear_limits
from costspan.policy.params import LimitParams
from costspan.preprocessing.frames import Input
from costspan.preprocessing.labels import matching
from costspan.validation import check_length, missing_mask, warn_if_reordered

OtherSystem: TypeAlias = Values | BaseEstimator | OtherModel
OtherSystems: TypeAlias = OtherSystem | Mapping[str, OtherSystem]
"""What a user may give as ``against``."""
_TRUTHS = ["false", "true"]


def read_other_systems(
    against: OtherSystems | None, rows: Rows, table: CostTable, X: Input | None = None
) -> dict[str, Values | OtherModel]:
    """Put each system under its name, and refuse any that cannot be read. A model scores X."""
    if against is None:
        return {}
    if not isinstance(against, Mapping):
        name = getattr(against, "name", None)  # A series has one.
        against = {name if isinstance(name, str) and name else UNNAMED: against}
    found: dict[str, Any] = {str(name): system for name, system in against.items()}
    for name, system in found.items():
        if is_estimator(system):
            found[name] = system = read_other_model(system, X, rows, name)
        if isinstance(system, OtherModel):
            check_enough_new(rows, np.flatnonzero(system.is_new), None, _called(name))
        else:
            _read(system, rows, table, name)
    return found


def read_other_model(model: BaseEstimator, X: Input | None, rows: Rows, name: str) -> OtherModel:
    """Let a fitted model score the rows, which X holds in the form that it takes."""
    if X is None:
        raise InputError(
            f"{_called(name)} is a model, but this estimate does not have the rows' features. Give "
            "the model's decisions or scores, or give it as against= when you make the estimate."
        )
    return OtherModel.from_model(model, X, rows, _called(name))


def with_other_systems(
    basis: EstimateBasis, systems: Mapping[str, Values | OtherModel]
) -> EstimateBasis:
    """Return the basis with each of these systems judged, and with any doubts that they raise."""
    judged, doubts = {}, list(basis.doubts)
    for name, system in systems.items():
        if isinstance(system, OtherModel):
            shared = _on_new_rows(basis, system, name)
            judged[name] = _judge_model(basis, shared, system, name)
            doubts += _doubts_about_labels(basis, shared, system, name)
        else:
            judged[name] = _judge_values(basis, system, name)
    return replace(basis, other_systems=judged, doubts=doubts)


def judge_later(basis: EstimateBasis, system: OtherSystem) -> Against:
    """Judge one more system, for an estimate that is already made."""
    X = basis.given and basis.given.X
    systems = read_other_systems({UNNAMED: system}, basis.rows, basis.table, X)
    return with_other_systems(basis, systems).other_systems[UNNAMED]


def _judge_values(basis: EstimateBasis, values: Values, name: str) -> Against:
    """Price another system's decisions or scores on the held-out rows."""
    warn_if_reordered(X=basis.index, against=values)
    read_as, theirs = _read(values, basis.rows, basis.table, name)
    if read_as == "scores":
        return _priced(basis, _decide_from_scores(basis, theirs, name), read_as)
    actions = theirs[basis.held_out.row]
    found = _priced(basis, actions, read_as, _has_room(basis, theirs, name))
    return replace(found, implied_ratio=_implied_ratio(basis, actions))


def _on_new_rows(basis: EstimateBasis, other: OtherModel, name: str) -> EstimateBasis:
    """Return the basis for the held-out rows that neither model was trained on."""
    is_new, tested = other.is_new & (basis.is_new is None or basis.is_new), basis.held_out.row
    check_enough_new(basis.rows, tested[is_new[tested]], basis.prevalence, _called(name))
    return basis if is_new[tested].all() else basis.on_rows(is_new)


def _judge_model(
    basis: EstimateBasis, shared: EstimateBasis, other: OtherModel, name: str
) -> Against:
    """Price another model on the ``shared`` rows: under our costs and limits, or else as it is."""
    if (scored := other.scored_for(shared)) is not None:
        found = _priced(
            shared, shared.scored.with_all_rows_scored(scored).actions(basis.table), "model"
        )
    else:
        theirs = basis.table.action_indices(other.own_decisions(), f"{_called(name)} predicts")
        found = _priced(
            shared, theirs[shared.held_out.row], "model", _has_room(basis, theirs, name)
        )
    if shared is basis:
        return found
    # At other costs, the difference on the shared rows stands for that on all of them.
    coefficients = basis.realised.own + found._coefficients - shared.realised.own  # noqa: SLF001
    return replace(found, rows=len(shared.size), _coefficients=tuple(coefficients.tolist()))


def _doubts_about_labels(
    basis: EstimateBasis, shared: EstimateBasis, other: OtherModel, name: str
) -> Iterator[Doubt]:
    """Yield the signs that the new rows' labels are broken, by which a new model could win."""
    new_rows = f"the {len(shared.size):,} rows that are new to both models"
    if other.fits_swapped_labels(shared.held_out.rows):
        yield Doubt(
            "suspect",
            f"{_called(name)} predicts {new_rows} well, but only if their two labels are swapped. "
            "Check how the labels were recorded.",
        )
    elif shared is not basis and (best := shared.advice.best) and best.saving <= 0:
        yield Doubt(
            "unproven",
            f"On {new_rows}, this one saves nothing against using no model. Check their labels.",
        )


def _priced(basis: EstimateBasis, actions: Array, read_as: str, has_room: bool = True) -> Against:
    """Return the figures of another system's actions on the held-out rows."""
    intervals = basis.intervals(basis.table.uncertainty.central_terms)
    found = price_rule(intervals, one_hot(actions, len(basis.table.actions)))
    is_broken = any(
        rate.is_broken for rate in basis.applied_limits.rates(actions, basis.sampling).values()
    )
    return Against(
        their_cost=found.cost,
        difference=found.saving,
        ci=(found.low, found.high),
        read_as=read_as,
        keeps_limits=has_room and not is_broken,
        implied_ratio=None,
        changed=float(np.average(actions != basis.realised.actions, weights=basis.limit_size)),
        _coefficients=tuple(found.coefficients.tolist()),
    )


def _called(name: str) -> str:
    """Name a system at the start of a message."""
    return "The other system" if name == UNNAMED else f"The other system {name!r}"


def _read(values: Values, rows: Rows, table: CostTable, name: str) -> tuple[str, Array]:
    """Return ``"decisions"`` with the indices of the actions, or ``"scores"`` with those."""
    theirs = check_length(as_given(values), len(rows), "values" if name == UNNAMED else name)
    if (missing := missing_mask(theirs).reshape(len(theirs), -1).any(axis=1)).any():
        raise InputError(
            f"{_called(name)} has a value missing at row {missing.argmax()}. Fill in what it would "
            "have done, or drop such rows."
        )
    if (actions := _as_decisions(theirs, table, name)) is not None:
        return "decisions", actions
    if not rows.is_binary and theirs.ndim == 1:
        raise InputError(
            f"{_called(name)} gives numbers, but not the actions "
            f"{listing(table.actions.tolist())}, and one score cannot rank {len(rows.classes)} "
            "classes. Give its decisions or, in Python, a column of scores for each class."
        )
    return "scores", check_score_array(theirs, rows)


def _as_decisions(values: Array, table: CostTable, name: str) -> Array | None:
    """Return the indices of the actions, or None for numbers that are not all labels or actions."""
    if values.size != len(values):
        return None
    cells = values.ravel().tolist()
    distinct = list(dict.fromkeys(cells))
    has_text = any(isinstance(value, str) for value in distinct)
    if not has_text and len(distinct) > len(table.actions):
        return None
    with suppress(InputError):
        return table.action_indices(values.ravel())
    truths = dict(zip(distinct, matching(list(map(str, distinct)), _TRUTHS), strict=True))
    if table.has_flag and None not in truths.values():
        return np.array(table.preference)[np.array([truths[cell] for cell in cells])]
    if not has_text:
        return None
    remedy = "Give its decisions under those names, or its scores as numbers."
    return table.action_indices(values.ravel(), f"{_called(name)} gives", remedy)


def _has_room(basis: EstimateBasis, actions: Array, name: str) -> bool:
    """Tell whether decisions keep to the limits other than promises. If not, give a notice."""
    if breach := next(_breaches(basis, actions), None):
        notify(f"{_called(name)} {breach}. Give its scores to hold it to the same limits.")
    return breach is None


def _breaches(basis: EstimateBasis, actions: Array) -> Iterator[str]:
    """Yield a clause for each limit that the decisions break.

    Unless the rows' real periods are known, a system may exceed a bound on them by chance.
    """
    rows, periods = basis.rows, replace(basis.applied_limits.periods, block=None, coverage=1.0)
    applied = AppliedLimits(
        basis.limits, basis.table, rows, rows.sizes_for_limits(basis.prevalence), periods
    )
    for index, mask in applied.masks.items():
        if not (is_allowed := of_actions(mask, actions)).all():
            first = name_position(int(is_allowed.argmin()))
            yield f"breaks the {applied.limits[index]}, first in {first}"
    if linear_limits(applied.limits):
        counted = applied.counted(one_hot(actions, len(basis.table.actions)))
        for index in counted.exceeded(0.0):
            limit = counted.limits[index]
            are_real = periods.volume_for(limit) in (None, len(rows)) and basis.prevalence is None
            if (are_real and not limit.is_priced) or index in counted.exceeded(Z):
                yield f"breaks the {limit}: {counted.describe_excess(index)}"


def _implied_ratio(basis: EstimateBasis, actions: Array) -> float | None:
    """Return the ratio of the errors' costs at which the model would flag as many rows."""
    probability, flagged = basis.held_out.probability, actions == basis.table.flag
    if probability is None or basis.table.span is None or flagged.all() or not flagged.any():
        return None
    order = np.argsort(-probability)
    middles = basis.limit_size[order].cumsum() - basis.limit_size[order] / 2
    threshold = float(np.interp(basis.limit_size @ flagged, middles, probability[order]))
    return (1 - threshold) / threshold if threshold else None


def _decide_from_scores(basis: EstimateBasis, scores: Array, name: str) -> Array:
    """Return the actions of a policy for the scores, which is fitted on other rows than it decides.

    It has the same costs, criterion and limits as the estimate's own model.
    """
    rows, limits = basis.rows, basis.limits
    if rows.is_binary and roc_curve(rows.positive, scores, rows.weight).auc < 0.5:
        negative = other_class(rows.classes, rows.pos_label)
        notify(f"{_called(name)} gives higher scores to {negative!r}, so they are reversed.")
    with without_notices():  # Without splits of its own, the model was judged on every row.
        splits = basis.cross_validation or CrossValidation.plan(
            replace(rows, time=None), FOLDS, 0, limits
        )

    def held_out(limits: LimitParams) -> HeldOut:
        model, scored = classifier_for_scores(scores, rows, basis.table, criterion=basis.criterion)
        model.set_params(observed_under=rows.history and rows.history.observed_under)
        set_limits(model, limits.as_keywords(), len(rows))
        return splits.run(scored, model, basis.table, basis.prevalence, limits).held_out

    try:
        theirs = held_out(limits)
    except TooFewRows:
        if not limits.promising:
            raise
        notify(
            f"{_called(name)} has scores that cannot keep to {limits.describe(*limits.binding)}, "
            "so they are judged without any promise."
        )
        theirs = held_out(limits.without_promises())
    if not np.array_equal(theirs.row, basis.held_out.row):
        raise InputError(
            f"{_called(name)} has scores, which need a rule, and some class has too few rows or "
            "groups to make one on other rows. Add rows of it, or give that system's decisions."
        )
    return np.asarray(theirs.actions)

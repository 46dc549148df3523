"""An honest estimate of what a method will cost."""

from functools import partial
from typing import Any

import numpy as np

from costspan.arrays import Split
from costspan.assessment.sample import Sample, span_of
from costspan.costs import CostSpan
from costspan.estimators.wrapping import final_step
from costspan.evaluation.estimate import Estimate, HeldOut
from costspan.exceptions import InputError, hushed
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress

FOLDS = 5
_HOLD_OUT_FROM = 5000  # With this many rows, one fold is test enough,
_HOLD_OUT_CLASS = 1000  # provided that the rarer class has this many.
_SIDE_BY_SIDE = 5000  # Beyond this, folds take turns, so that they do not multiply the memory.


class TooFewRows(InputError):
    """No rows of some class can be held out."""


def estimate_cost(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    fn_cost: Any = None,
    fp_cost: Any = None,
    tp_cost: float | None = None,
    tn_cost: float | None = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    prevalence: float | None = None,
    cv: Any = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> Estimate:
    """Refit ``estimator`` on some rows and count its costs on the others.

    The rows that are counted take no part in fitting, selection or calibration.

    Parameters
    ----------
    estimator : classifier or pipeline
        Its costs, ``pos_label`` and ``prevalence`` are used unless they are given here.
    groups : array-like of shape (n_rows,), optional
        Related rows stay on one side of each split, and are one unit in the intervals.
    time : array-like of shape (n_rows,), optional
        Only rows later than all training rows are tested.
    cv : int, splitter or list of splits, optional
        By default five folds or, on large data, one of them as a hold-out.

    Returns
    -------
    Estimate
        ``low``, ``central`` and ``high`` each have ``cost``, ``ci`` and ``constant_cost``.
    """
    own = final_step(estimator).get_params(deep=False)
    span = span_of(
        estimator, {"fn_cost": fn_cost, "fp_cost": fp_cost, "tp_cost": tp_cost, "tn_cost": tn_cost}
    )
    pos_label = own.get("pos_label") if pos_label is None else pos_label
    prevalence = own.get("prevalence") if prevalence is None else prevalence
    sample = Sample.of(X, y, pos_label, sample_weight, groups, time, prevalence)
    return estimate_on(sample, estimator, span, cv, n_jobs, random_state, verbose)


def estimate_on(
    sample: Sample,
    estimator: Any,
    span: CostSpan,
    cv: Any,
    n_jobs: int | None,
    seed: int,
    verbose: int,
) -> Estimate:
    splits, scheme = _outer_splits(sample, cv, seed)
    rows = np.concatenate([np.empty(0, int), *(test for _, test in splits)])
    positive, weight = sample.target.positive[rows], sample.target.weight[rows]
    if not (weight[positive].any() and weight[~positive].any()):
        raise TooFewRows(
            "Cost cannot be estimated: too few rows or groups of each class can be held out. "
            "Add rows of the rarer class."
        )
    with progress("Estimating cost", len(splits), verbose) as advance, hushed():
        decide, large = partial(sample.decide, estimator), len(sample.y) > _SIDE_BY_SIDE
        flagged, scores, chances = zip(
            *on_workers(decide, splits, n_jobs, advance, take_turns=large), strict=True
        )
    # A row that several splits tested is still one observation.
    units = rows if len(np.unique(rows)) < len(rows) else None
    held_out = HeldOut(
        positive,
        weight,
        np.concatenate(flagged),
        np.concatenate(scores),
        None if chances[0] is None else np.concatenate(chances),
        units if sample.groups is None else sample.groups[rows],
    )
    return Estimate(held_out, span, scheme, sample.prevalence, refitted=True)


def _outer_splits(sample: Sample, cv: Any, seed: int) -> tuple[list[Split], str]:
    if cv is not None and not isinstance(cv, int):
        splits = sample.splits(cv, seed)
        return splits, f"{len(splits)} given splits"
    splits, positive = sample.splits(cv or FOLDS, seed), sample.target.positive
    rarer = min(positive.sum(), (~positive).sum())
    single = cv is None and len(positive) >= _HOLD_OUT_FROM and rarer >= _HOLD_OUT_CLASS
    grouped = "" if sample.groups is None else ", groups kept together"
    if sample.time is not None:
        if single and len(splits) > 2:
            splits = [(splits[-2][0], np.r_[splits[-2][1], splits[-1][1]])]
        return (
            splits,
            f"forward in time, on {len(splits)} later period{'s' * (len(splits) > 1)}{grouped}",
        )
    if single:
        return splits[:1], f"hold-out of one row in {FOLDS}{grouped}"
    return splits, f"{len(splits)}-fold cross-validation{grouped}"

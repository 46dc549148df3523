"""The rows and splits on which a model is judged, and on which a rival can be judged too."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from costspan.costs import CostTable
from costspan.evaluation.deciding import limits_of
from costspan.evaluation.held_out_costs import gathered
from costspan.evaluation.refitting import can_be_priced, decide_held_out, score_held_out
from costspan.evaluation.worth import Appraisal, probed_rows
from costspan.exceptions import InputError
from costspan.model_selection.duplicates import TrainingOverlap
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.prevalence import Prevalence
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import (
    FOLDS,
    Folds,
    Split,
    is_fold_count,
    kept_together,
    plan_splits,
    tested_rows,
)
from costspan.policy.limits import InfeasibleLimits, LimitParams
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress

_HOLD_OUT_FROM = 5000  # With this many rows, one fold is test enough,
_HOLD_OUT_CLASS = 1000  # provided that the rarest class has this many,
_HOLD_OUT_PLACES = 1000  # and that the fold has this many places of any capacity.
_SIDE_BY_SIDE = 5000  # Beyond this, folds take turns, so that they do not multiply the memory.
_MOST_KEPT = 25  # Fits, for the same reason.


class TooFewRows(InputError):
    """No rows of some class can be held out, or too few are left to keep to the limits."""


class Outcome(NamedTuple):
    held_out: HeldOut
    limits: LimitParams
    """Those that the fits obeyed."""
    appraisal: Appraisal | None


@dataclass(frozen=True)
class CrossValidation:
    splits: list[Split]
    scheme: str
    """Their description."""

    @classmethod
    def plan(cls, rows: Rows, cv: Folds, seed: int, limits: LimitParams) -> Self:
        """Rows of zero weight are tested, but count nothing."""
        splits = plan_splits(rows.unweighted(), cv, seed)
        if not is_fold_count(cv):
            return cls(splits, f"{len(splits)} given splits")
        one_is_enough = cv is None and _is_large(rows, limits)
        grouped = kept_together(rows, cv)
        if rows.time is not None:
            if one_is_enough and len(splits) > 2:  # The last two periods are a fifth of the rows.
                splits = [Split(splits[-2].train, tested_rows(splits[-2:]))]
            periods = "period" if len(splits) == 1 else "periods"
            return cls(splits, f"forward in time, on {len(splits)} later {periods}{grouped}")
        if one_is_enough:
            return cls(splits[:1], f"hold-out of one row in {FOLDS}{grouped}")
        return cls(splits, f"{len(splits)}-fold cross-validation{grouped}")

    def seen(self, rows: Rows) -> TrainingOverlap:
        """The rows that a split tests after training on them, or on their copies."""
        kinds = np.arange(len(rows)) if rows.duplicates is None else rows.duplicates
        return TrainingOverlap(
            sum(int(np.isin(kinds[test], kinds[train]).sum()) for train, test in self.splits)
        )

    def run(
        self,
        rows: Rows,
        estimator: BaseEstimator,
        table: CostTable,
        prevalence: Prevalence | None,
        n_jobs: int | None = None,
        verbose: int = 0,
        keep_fits: bool = False,
    ) -> Outcome:
        """Refit on each split, and decide for the rows that it tests.

        The fits are needed only for pricing the columns.
        """
        splits = self.splits
        if not can_be_priced(rows, tested_rows(splits), prevalence):
            raise TooFewRows(
                "Cost cannot be estimated: too few rows or groups of each class can be held out. "
                "Add rows of the rarer class."
            )
        probed = None
        if keep_fits and len(splits) <= _MOST_KEPT:
            probed = probed_rows(rows, tested_rows(splits))
        try:
            with progress("Estimating cost", len(splits), verbose) as advance:
                score = partial(score_held_out, rows, prevalence, estimator, probed=probed)
                take_turns = len(rows) > _SIDE_BY_SIDE
                tested = on_workers(score, splits, n_jobs, advance, take_turns=take_turns)
            parts, probes = zip(*tested, strict=True)
            results = decide_held_out(rows, prevalence, splits, parts)
        except InfeasibleLimits as error:
            raise TooFewRows(
                f"Cost cannot be estimated, since each fit then has only some of the rows: {error}"
            ) from None
        tests = [split.test for split in splits]
        held_out = gathered(table, rows, tests, results)
        appraisal = None if probed is None else Appraisal.of(probes, tests, probed)
        return Outcome(held_out, limits_of(parts, LimitParams()), appraisal)


def _is_large(rows: Rows, limits: LimitParams) -> bool:
    return (
        len(rows) >= _HOLD_OUT_FROM
        and np.bincount(rows.codes).min() >= _HOLD_OUT_CLASS
        and (
            limits.capacity is None
            or limits.places(len(rows) / FOLDS, len(rows)) >= _HOLD_OUT_PLACES
        )
    )

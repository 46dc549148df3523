"""Refit a model on some rows, and decide for the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from costspan.arrays import Array
from costspan.costs import CostTable
from costspan.estimators.calibrated import move_promises, promised_shares
from costspan.estimators.fitted_model import FittedModel
from costspan.evaluation import deciding
from costspan.evaluation.ablation import Ablation, Ablations, sample_for_ablation
from costspan.exceptions import InputError, by_interface, notify, without_notices
from costspan.io.history import TooFewLabels
from costspan.metrics.intervals import LEAST_PERIODS
from costspan.model_selection import fitting
from costspan.model_selection.duplicates import TrainingOverlap, mark_duplicates, row_hashes
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Prevalence, Rows, class_shares
from costspan.model_selection.splits import (
    FOLDS,
    Folds,
    Split,
    is_fold_count,
    kept_together,
    plan_splits,
    tested_rows,
)
from costspan.policy.conflicts import name_position
from costspan.policy.limits.base import InfeasibleLimits
from costspan.policy.params import LimitParams
from costspan.policy.periods import per_columns
from costspan.preprocessing.column_sampler import to_comparable
from costspan.preprocessing.encoder import TableEncoder, reread_typed
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress

_HOLD_OUT_FROM = 5000  # With this many rows, one fold is test enough,
_HOLD_OUT_CLASS = 1000  # provided that the rarest class has this many,
_HOLD_OUT_SLOTS = 1000  # and that the fold has this many slots of any capacity.
_FOLDS_WHEN_LARGE = 3  # Where a list of limits needs all of so many rows to be tested.
_SIDE_BY_SIDE = 5000  # Beyond this many rows, folds take turns, so as not to multiply the memory.
_MOST_KEPT_FITS = 25  # For the same reason.
_FEW_GROUPS = 10


class TooFewRows(InputError):
    """No rows of some class can be held out, or too few are left to keep to the limits."""


class CrossValidated(NamedTuple):
    """The results of refitting a model on each split."""

    held_out: HeldOut
    scored: deciding.ScoredSplits
    ablations: Ablations | None


@dataclass(frozen=True)
class CrossValidation:
    """The splits on which a model is judged, and on which another system can be judged too."""

    splits: list[Split]
    scheme: str
    """The splits, described for the user."""
    has_fewer_folds: bool = False
    """Whether large data got fewer folds than usual. The last one then has enough rows to measure
    the importance of the columns by itself."""

    @classmethod
    def plan(
        cls, rows: Rows, cv: Folds, seed: int, limits: LimitParams, test_all: bool = False
    ) -> Self:
        """Choose the splits. Rows of zero weight are tested, but count for nothing.

        ``test_all`` rules out a single hold-out, however large the data.
        """
        is_large = cv is None and _is_large(rows)
        one_is_enough = is_large and not test_all and _suits_one_fold(limits, len(rows))
        has_fewer = is_large and not one_is_enough and (test_all or bool(limits.limits))
        splits = plan_splits(rows.unweighted(), _FOLDS_WHEN_LARGE if has_fewer else cv, seed)
        if not is_fold_count(cv):
            return cls(splits, f"{len(splits)} given splits")
        grouped = kept_together(rows, cv)
        if rows.time is not None:
            if one_is_enough and len(splits) > 2:  # The last two periods are a fifth of the rows.
                splits = [Split(splits[-2].train, tested_rows(splits[-2:]))]
            periods = "period" if len(splits) == 1 else "periods"
            return cls(
                splits, f"forward in time, on {len(splits)} later {periods}{grouped}", has_fewer
            )
        if one_is_enough:
            return cls(splits[:1], f"hold-out of one row in {FOLDS}{grouped}")
        return cls(splits, f"{len(splits)}-fold cross-validation{grouped}", has_fewer)

    def overlap(self, rows: Rows) -> TrainingOverlap:
        """Count the rows that a split tests after training on them, or on their duplicates."""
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
        limits: LimitParams,
        n_jobs: int | None = None,
        verbose: int = 0,
        keep_fits: bool = False,
    ) -> CrossValidated:
        """Refit on each split, and decide for the rows that it tests.

        ``keep_fits`` keeps what is needed to measure the importance of the columns later.

        Where a promise's cut falls is largely luck, since a few rows place it. So if ``limits`` has
        promises, the model is first fitted on all the rows, as the user's will be, and each split's
        cuts are moved to settle as many rows as that model's.
        """
        splits, tested = self.splits, tested_rows(self.splits)
        if not has_enough_classes(rows, tested, prevalence):
            raise TooFewRows(
                "Cost cannot be estimated: too few rows or groups of each class can be held out. "
                "Add rows of the rarer class."
            )
        keep_fits = keep_fits and len(splits) <= _MOST_KEPT_FITS
        explained = splits[-1].test if self.has_fewer_folds else tested
        sample = sample_for_ablation(rows, explained) if keep_fits else None
        try:
            with progress("Estimating cost", len(splits), verbose) as advance:
                shares = _final_shares(rows, prevalence, estimator) if limits.promising else []
                score = partial(
                    fit_and_score, rows, prevalence, estimator, sample=sample, shares=shares
                )
                take_turns = len(rows) > _SIDE_BY_SIDE
                parts, ablations = zip(
                    *on_workers(score, splits, n_jobs, advance, take_turns=take_turns), strict=True
                )
            tests = [split.test for split in splits]
            scored = deciding.ScoredSplits(parts, tests, rows.with_features(None), prevalence)
            scored = scored.allocated(in_detail=True)
        except (InfeasibleLimits, TooFewLabels) as error:
            raise TooFewRows(
                f"Cost cannot be estimated, since each fit then has only some of the rows: {error}"
            ) from None
        return CrossValidated(scored.held_out(table), scored, Ablations.from_splits(ablations))


def _final_shares(
    rows: Rows, prevalence: Prevalence | None, estimator: BaseEstimator
) -> list[float]:
    with without_notices():
        fitted = fitting.fit_clone(estimator, rows, prevalence)
    return promised_shares(FittedModel.from_estimator(fitted).classifier)


def fit_and_score(
    rows: Rows,
    prevalence: Prevalence | None,
    estimator: BaseEstimator,
    split: Split,
    sample: Array | None = None,
    shares: Sequence[float] = (),
) -> tuple[deciding.Scored, Ablation | None]:
    """Fit a clone on a split's training rows, and score its test rows.

    If some of the test rows are in ``sample``, the fit is kept with those as an ``Ablation``.
    The cuts of any promises are moved to ``shares``.
    """
    train, test = fitting.split_rows(estimator, rows, split)
    with without_notices():
        fitted = fitting.fit_clone(estimator, train, prevalence)
        model = FittedModel.from_estimator(fitted)
        move_promises(model.classifier, shares)
        with fitting.reraise_as_input_error(fitted):
            scored = deciding.score_for_label(
                model,
                model.transform(test.X),
                rows.pos_label,
                lambda k: name_position(split.test[k]),
            )
    if sample is None:
        return scored, None
    return scored, Ablation.from_model(fitted, test.X, split.test, sample)


def has_enough_classes(rows: Rows, tested: Array, prevalence: Prevalence | None) -> bool:
    """Tell whether the tested rows hold two classes or, if each has a prevalence, all of them."""
    counted = np.intersect1d(tested, rows.weighted)
    if prevalence is None:
        return rows.has_both_classes(counted)
    class_shares(prevalence, rows.classes, rows.pos_label)  # Refuses wrong shares before training.
    return rows.has_every_class(counted)


def find_duplicates(rows: Rows, encoder: TableEncoder | None) -> Rows:
    """Mark the duplicate rows. A fitted ``encoder`` drops identifiers, in which they may differ."""
    with without_notices():
        cells = to_comparable(rows.X if encoder is None else reread_typed(encoder, rows.X))
    return mark_duplicates(rows, cells, row_hashes(cells))


def warn_if_weights_are_lost(
    estimator: BaseEstimator, rows: Rows, prevalence: Prevalence | None
) -> None:
    """Give a notice if the estimator cannot be trained for the weights or the prevalence."""
    reason = fitting.why_weights_are_lost(estimator)
    if reason and fitting.needs_weights(estimator, rows, prevalence):
        notify(f"{reason}, so weights and prevalence reach only the score, and not its training.")


def warn_if_few_units(tested: Rows) -> None:
    """Give a notice if there are too few groups or periods for the intervals to mean much."""
    if tested.time is not None and (count := len(np.unique(tested.time))) < LEAST_PERIODS:
        notify(
            f"The tested rows have so few different times ({count}) that the intervals cannot "
            "allow for differences between periods. A new period may lie outside them."
        )
    if tested.groups is not None and (count := len(np.unique(tested.groups))) < _FEW_GROUPS:
        remedy = by_interface(
            python="leave groups= out and call the estimate's by",
            command_line="use --by in place of --group",
        )
        notify(
            f"The intervals count each group as one independent unit, and so few groups ({count}) "
            f"say little about new ones. To see the results for each of them, {remedy}."
        )


def _is_large(rows: Rows) -> bool:
    """Tell whether a fifth of the rows is test enough. Any control group must be so by itself."""
    history = rows.history
    counted = history.is_control if history and history.is_control.any() else rows.has_label
    rarest = np.bincount(rows.codes, counted).min()
    return len(rows) >= _HOLD_OUT_FROM and rarest >= _HOLD_OUT_CLASS


def _suits_one_fold(limits: LimitParams, count: int) -> bool:
    """Tell whether a fold of so many rows has enough slots. Under ``per``, all rows must meet."""
    has_slots = limits.fewest_slots(count / FOLDS, count) >= _HOLD_OUT_SLOTS
    return has_slots and not per_columns(limits.listed)

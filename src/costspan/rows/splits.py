"""The one planner of splits: :func:`plan_splits`."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.model_selection import (
    BaseCrossValidator,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from costspan.arrays import Array, Values
from costspan.exceptions import InputError, notify
from costspan.rows.record import Rows
from costspan.validation import check_count

FOLDS = 5
_BUNDLES = 2000  # scikit-learn places groups one by one in Python, so more are merged first.

Folds: TypeAlias = int | BaseCrossValidator | Iterable[tuple[Values, Values]] | None
"""What a user may give as ``cv``."""


class Split(NamedTuple):
    """The indices of the training rows and of the held-out rows."""

    train: Array
    test: Array


def is_fold_count(cv: object) -> bool:
    """Whether ``cv`` leaves the splits to us."""
    return cv is None or isinstance(cv, Integral)


def is_shuffled(rows: Rows, cv: Folds) -> bool:
    """Whether the splits will be our own random folds, which another seed would draw anew."""
    return is_fold_count(cv) and rows.time is None


def plan_splits(rows: Rows, cv: Folds, seed: int) -> list[Split]:
    """The splits that ``cv`` stands for, which respect groups and time and omit weightless rows.

    Empty if no split can train on both classes.
    """
    if not is_fold_count(cv):
        splits = _given(rows, cv)
    elif rows.time is not None:
        splits = _forward(rows.time, rows.groups, _fold_count(cv))
    else:
        splits = _stratified(rows, _fold_count(cv), seed)
    counted = rows.weight > 0
    splits = [Split(train[counted[train]], test[counted[test]]) for train, test in splits]
    usable = [split for split in splits if len(split.test) and rows.has_both_classes(split.train)]
    if len(usable) < len(splits):
        notify(
            f"{len(splits) - len(usable)} of {len(splits)} validation splits were skipped: they "
            "had one class only to train on, or no rows to test."
        )
    return usable


def tested_rows(splits: Iterable[Split]) -> Array:
    """The test indices of all splits, one after another."""
    return np.concatenate([np.empty(0, int), *(split.test for split in splits)])


def _fold_count(cv: Folds) -> int:
    return FOLDS if cv is None else check_count(cv, "cv", least=2)


def _given(rows: Rows, cv: Folds) -> list[Split]:
    arguments = {} if rows.groups is None else {"groups": rows.groups}
    indices = np.arange(len(rows))  # Indexing these turns masks into positions.
    pairs = check_cv(cv).split(rows.X, rows.positive.astype(int), **arguments)
    splits = [Split(indices[train], indices[test]) for train, test in pairs]
    return splits if rows.time is None else [_later_only(split, rows.time) for split in splits]


def _later_only(split: Split, time: Array) -> Split:
    """A splitter may cut through one moment, whose rows are then not tested. It may not go back."""
    if not len(split.train):
        return split
    latest = max(time[split.train])
    if (time[split.test] < latest).any():
        raise InputError(
            "time= asks for tests on later rows only, but a split of cv tests rows that are "
            "earlier than its last training row. Give cv as a number of periods, or drop time=."
        )
    return Split(split.train, split.test[time[split.test] > latest])


def _stratified(rows: Rows, folds: int, seed: int) -> list[Split]:
    indices = rows.weighted
    # Classes are numbered by first appearance, so that swapping them changes no fold.
    labels = (rows.positive[indices] != rows.positive[indices[0]]).astype(int)
    groups = (
        None if rows.groups is None else np.unique(rows.groups[indices], return_inverse=True)[1]
    )
    units = indices if groups is None else groups
    sizes = [len(np.unique(units[labels == label])) for label in (0, 1)]
    if min(sizes) < folds:
        rare = rows.y[indices[labels == np.argmin(sizes)]].tolist()[0]
        unit, size = "row" if groups is None else "group", min(sizes)
        if size == 1:
            notify(
                f"Class {rare!r} has only 1 {unit}, so nothing can be cross-validated: "
                "mid-grid settings are used."
            )
            return []
        notify(f"Class {rare!r} has only {size} {unit}s, so {size} folds are used, not {folds}.")
        folds = size
    if groups is None:
        pairs = StratifiedKFold(folds, shuffle=True, random_state=seed).split(indices, labels)
    else:
        shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
        pairs = StratifiedGroupKFold(folds).split(indices, labels, shuffled % _BUNDLES)
    return [Split(indices[train], indices[test]) for train, test in pairs]


def _forward(time: Array, groups: Array | None, folds: int) -> list[Split]:
    """Test consecutive periods of the later half, each by training on all that came before.

    Rows of one moment stay together, and a group seen in training is left out of the test.
    """
    moment = np.unique(time, return_inverse=True)[1]
    if moment.max() == 0:
        raise InputError(
            f"Every row has the same time, {time[0]}, so there are no later rows to validate on. "
            "Choose another time column, or none."
        )
    starts = np.quantile(moment, np.linspace(0.5, 1, folds + 1)[:-1], method="higher")
    edges = np.r_[np.unique(np.maximum(starts, 1)), moment.max() + 1]
    splits = []
    for start, stop in pairwise(edges):
        train, test = moment < start, (start <= moment) & (moment < stop)
        if groups is not None:
            test &= ~np.isin(groups, groups[train])
        splits.append(Split(np.flatnonzero(train), np.flatnonzero(test)))
    return splits

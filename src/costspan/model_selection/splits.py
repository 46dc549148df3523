"""Plan every split for validation, with respect for groups, time and duplicate rows."""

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
from costspan.exceptions import InputError, listing, notify
from costspan.model_selection.rows import Rows
from costspan.validation import check_count

FOLDS = 5
_PERIODS = 16  # For cross-fitting in time. Rows learn nothing from their own period.
_BUNDLES = 2000  # scikit-learn places groups one by one in Python, so more are merged first.

Folds: TypeAlias = int | BaseCrossValidator | Iterable[tuple[Values, Values]] | None
"""What a user may give as ``cv``."""


class Split(NamedTuple):
    """The indices of the training rows and of the held-out rows."""

    train: Array
    test: Array


def is_fold_count(cv: object) -> bool:
    """Tell whether ``cv`` is a number of folds or None, and so leaves the splits to costspan."""
    return cv is None or isinstance(cv, Integral)


def is_shuffled(rows: Rows, cv: Folds) -> bool:
    """Tell whether the splits will be random folds, which another seed would draw anew."""
    return is_fold_count(cv) and rows.time is None


def plan_splits(rows: Rows, cv: Folds, seed: int) -> list[Split]:
    """Return the splits that ``cv`` stands for, without the rows that have no weight.

    They respect groups and time, and random folds keep duplicates together too. The list is empty
    if no split can train on every class.
    """
    if not is_fold_count(cv):
        splits = _given(rows, cv)
    elif rows.time is not None:
        splits = _forward(rows.time, rows.groups, _fold_count(cv))
    else:
        splits = _stratified(rows, _fold_count(cv), seed)
    counted = rows.weight > 0
    splits = [Split(train[counted[train]], test[counted[test]]) for train, test in splits]
    _report_duplicates(rows, cv, splits)
    usable = [split for split in splits if len(split.test) and rows.has_every_class(split.train)]
    if len(usable) < len(splits):
        notify(
            f"{len(splits) - len(usable)} of {len(splits)} validation splits were skipped: they "
            "lacked a class to train on, or had no rows to test."
        )
    return usable


def plan_cross_fitting(rows: Rows, seed: int) -> list[Split]:
    """Return splits that test each row once, for features made from other rows' labels.

    No row is tested after training on its own group or duplicate, or on its own time or a later
    one. So the earliest rows have nothing to train on.
    """
    fold = np.random.default_rng(seed).permutation(len(rows))[unit_numbers(rows)] % FOLDS
    by_fold = [(fold != k, fold == k) for k in range(FOLDS)]
    masks = by_fold
    if rows.time is not None:
        moment = np.unique(rows.time, return_inverse=True)[1]
        period = np.searchsorted(np.sort(moment), moment) * _PERIODS // len(rows)
        masks = [(period < k, period == k) for k in range(_PERIODS)]
        if rows.units is not None:
            masks = [(past & rest, now & own) for past, now in masks for rest, own in by_fold]
    return [Split(np.flatnonzero(a), np.flatnonzero(b)) for a, b in masks if b.any()]


def cross_fit_within(rows: Rows, indices: Array, seed: int) -> list[Split]:
    """Do what :func:`plan_cross_fitting` does, among some of the rows."""
    inner = plan_cross_fitting(rows.with_features(None).take(indices), seed) if len(indices) else []
    return [Split(indices[train], indices[test]) for train, test in inner]


def cover_rows(rows: Rows, splits: list[Split], seed: int) -> list[Split]:
    """Return the splits, followed by others that cross-fit the rows which those never test."""
    everything = np.arange(len(rows))
    # A split that tests on its own training rows would show them their labels.
    if any(np.intersect1d(*split).size for split in splits):
        return cross_fit_within(rows, everything, seed)
    return [*splits, *cross_fit_within(rows, np.setdiff1d(everything, tested_rows(splits)), seed)]


def tested_rows(splits: Iterable[Split]) -> Array:
    """Return the test indices of all the splits, one after another."""
    return np.concatenate([np.empty(0, int), *(split.test for split in splits)])


def unit_numbers(rows: Rows) -> Array:
    """Number the units from 0. Rows that a group or duplication joins are one unit."""
    if rows.units is None:
        return np.arange(len(rows))
    return np.unique(rows.units, return_inverse=True)[1]


def kept_together(rows: Rows, cv: Folds) -> str:
    """Say which rows the splits keep together, to end a description of them."""
    kept = ["groups"] if rows.groups is not None else []
    if rows.duplicates is not None and is_shuffled(rows, cv):
        kept.append("copies")
    return f", {' and '.join(kept)} kept together" if kept else ""


def duplicates_sentence(rows: Rows) -> str:
    count = f"{rows.duplicate_count:,} of {len(rows):,} rows"
    return f"{count} are copies of others, far more than chance explains."


def _report_duplicates(rows: Rows, cv: Folds, splits: list[Split]) -> None:
    if (duplicates := rows.duplicates) is None:
        return
    if is_shuffled(rows, cv):
        notify(f"{duplicates_sentence(rows)} Validation keeps each row and its copies together.")
    elif any(np.isin(duplicates[test], duplicates[train]).any() for train, test in splits):
        kept = "The order in time stays" if is_fold_count(cv) else "The given splits stay"
        notify(
            f"{duplicates_sentence(rows)} {kept}, so some rows are tested after training on their "
            "copies, which flatters the results. Unless such rows recur in use, drop the copies."
        )


def _fold_count(cv: Folds) -> int:
    return FOLDS if cv is None else check_count(cv, "cv", least=2)


def _given(rows: Rows, cv: Folds) -> list[Split]:
    arguments = {} if rows.groups is None else {"groups": rows.groups}
    indices = np.arange(len(rows))  # Indexing these turns masks into positions.
    pairs = check_cv(cv).split(rows.X, rows.renumbered().y, **arguments)
    splits = [Split(indices[train], indices[test]) for train, test in pairs]
    return splits if rows.time is None else [_later_only(split, rows.time) for split in splits]


def _later_only(split: Split, time: Array) -> Split:
    """Drop test rows of training's last moment, and refuse a split that tests on earlier ones."""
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
    # Classes are numbered by first appearance, so that renaming them changes no fold.
    present, first = np.unique(rows.codes[indices], return_index=True)
    labels = np.argsort(np.argsort(first))[np.searchsorted(present, rows.codes[indices])]
    units = np.arange(len(indices))
    if rows.units is not None:
        units = np.unique(rows.units[indices], return_inverse=True)[1]
    of_class = rows.indicators[indices].T
    sizes = np.array([np.count_nonzero(np.bincount(units[members])) for members in of_class])
    folds = _possible_folds(rows, sizes, folds)
    # A class with one row or group cannot be spared from training.
    free = ~np.isin(units, units[of_class[sizes == 1].any(axis=0)])
    if (folds := min(folds, int(np.count_nonzero(np.bincount(units[free]))))) < 2:
        return []
    fold = np.full(len(indices), -1)
    if rows.groups is None:  # Duplicates share a label, so they can follow their original.
        _, originals, copied = np.unique(units[free], return_index=True, return_inverse=True)
        fold[free] = _deal_rows(labels[free][originals], folds, seed)[copied]
    else:
        fold[free] = _deal_groups(labels[free], units[free], folds, seed)
    return [Split(indices[fold != k], indices[fold == k]) for k in range(folds)]


def _possible_folds(rows: Rows, sizes: Array, folds: int) -> int:
    """Return how many folds can each test two classes, of these ``sizes`` in rows or groups."""
    row = "row" if rows.duplicates is None else "distinct row"
    unit, labels = row if rows.groups is None else "group", rows.classes.tolist()
    second = np.argsort(-sizes, kind="stable")[1]
    rare, size = labels[second], int(sizes[second])
    if size == 1:
        notify(
            f"Class {rare!r} has only 1 {unit}, so nothing can be cross-validated: "
            "mid-grid settings are used."
        )
    elif size < folds:
        notify(f"Class {rare!r} has only {size} {unit}s, so {size} folds are used, not {folds}.")
    elif scarce := rows.classes[sizes < folds].tolist():
        notify(
            f"With fewer than {folds} {unit}s, little can be learned or tested of the class "
            f"{listing(scarce)}. Add rows, or merge it with another."
        )
    return min(size, folds)


def _deal_rows(labels: Array, folds: int, seed: int) -> Array:
    """Assign each row a fold. A scarce class is dealt apart, as scikit-learn would warn of it."""
    is_scarce = np.bincount(labels)[labels] < folds
    common, scarce = np.flatnonzero(~is_scarce), np.flatnonzero(is_scarce)
    fold = np.empty(len(labels), int)
    fold[scarce[np.argsort(labels[scarce], kind="stable")]] = np.arange(len(scarce)) % folds
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    for k, (_, test) in enumerate(splitter.split(common, labels[common])):
        fold[common[test]] = k
    return fold


def _deal_groups(labels: Array, groups: Array, folds: int, seed: int) -> Array:
    bundles = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % _BUNDLES
    fold = np.empty(len(labels), int)
    for k, (_, test) in enumerate(StratifiedGroupKFold(folds).split(labels, labels, bundles)):
        fold[test] = k
    return fold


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

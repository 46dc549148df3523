"""Cutting rows into training and held-out parts."""

from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from costspan.arrays import Array, Split
from costspan.exceptions import InputError, notify
from costspan.validation import Target, check_count


def make_splits(cv: Any, X: Any, target: Target, groups: Array | None, seed: int) -> list[Split]:
    """The splits that ``cv`` stands for, made once, without rows of zero weight.

    Empty if no split can train on both classes.
    """
    if cv is None or isinstance(cv, Integral):
        splits = _stratified(check_count(5 if cv is None else cv, "cv", 2), target, groups, seed)
    else:
        arguments = {} if groups is None else {"groups": groups}
        splits = list(check_cv(cv).split(X, target.positive.astype(int), **arguments))
    rows, counted = np.arange(len(target.weight)), target.weight > 0
    splits = [(rows[train][counted[train]], rows[test][counted[test]]) for train, test in splits]
    usable = [s for s in splits if len(s[1]) and 0 < target.positive[s[0]].sum() < len(s[0])]
    if len(usable) < len(splits):
        notify(
            f"{len(splits) - len(usable)} of {len(splits)} validation splits were skipped: they "
            "had one class only to train on, or no rows to test."
        )
    return usable


def _stratified(folds: int, target: Target, groups: Array | None, seed: int) -> list[Split]:
    rows = np.flatnonzero(target.weight)
    # Classes are numbered by first appearance, so that swapping them changes no fold.
    labels = (target.positive[rows] != target.positive[rows[0]]).astype(int)
    units = rows if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    sizes = [len(np.unique(units[labels == label])) for label in (0, 1)]
    if min(sizes) < folds:
        rare = target.positive[rows[labels == np.argmin(sizes)][0]]
        name = next(c for c in target.classes.tolist() if (c == target.pos_label) == rare)
        unit, size = "row" if groups is None else "group", min(sizes)
        if size == 1:
            notify(
                f"Class {name!r} has only 1 {unit}, so nothing can be cross-validated: "
                "mid-grid settings are used."
            )
            return []
        notify(f"Class {name!r} has only {size} {unit}s, so {size} folds are used, not {folds}.")
        folds = size
    if groups is None:
        splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(rows, labels)
    else:
        splits = _grouped(folds, labels, units, seed)
    return [(rows[train], rows[test]) for train, test in splits]


def _grouped(folds: int, labels: Array, groups: Array, seed: int) -> list[Split]:
    shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    # scikit-learn places groups one by one in Python, so many are first merged into bundles.
    bundles = shuffled % 2000
    return list(StratifiedGroupKFold(folds).split(labels, labels, bundles))


def forward_splits(time: Array, groups: Array | None, folds: int = 5) -> list[Split]:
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
        splits.append((np.flatnonzero(train), np.flatnonzero(test)))
    return splits

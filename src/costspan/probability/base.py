"""What the probability models share: their calibration splits, and how they are pickled."""

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import notify
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Folds, Split, plan_splits, tested_rows


def held_out_proba(rows: Rows, splits: list[Split], log_proba: Array) -> HeldOut:
    """Record ``log_proba``, which has a line for each tested row, in order."""
    tested, first = np.unique(tested_rows(splits), return_index=True)
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    return HeldOut(rows.with_features(None).take(tested), folds[first], {"log_proba": log_proba})


def calibration_splits(rows: Rows, cv: Folds, seed: int) -> list[Split]:
    """The splits or, if they hold out one class only, the training rows as their own test."""
    splits = plan_splits(rows, cv, seed)
    if rows.has_both_classes(tested_rows(splits)):
        return splits
    notify("Too few rows could be held out, so probabilities are calibrated on the training rows.")
    return [Split(rows.weighted, rows.weighted)]


class PickledWithoutCaches:
    """For a dataclass with private cached properties.

    A released dump must open for ever. Holding them would make it larger, and freeze their form.
    """

    def __getstate__(self) -> dict[str, object]:
        state = vars(self).copy()  # Another thread may be filling a cache.
        return {name: value for name, value in state.items() if name[0] != "_"}

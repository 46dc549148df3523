"""Matching stated costs with the classes that the rows have."""

import numpy as np

from costspan.arrays import Array, Label
from costspan.costs.formula import Formula
from costspan.costs.stated import FLAG, NEGATIVE, PASS, POSITIVE, StatedCosts
from costspan.exceptions import InputError, listing, option
from costspan.io.labels import matching


def matched(
    stated: StatedCosts, classes: Array, pos_label: Label
) -> tuple[Array, list[list[Formula]]]:
    """The actions, and each one's cells in the order of the classes.

    Without a table, each class stands for the action that is right for it.
    """
    labels = classes.tolist()
    if stated.is_table:
        return _as_array(list(stated.cells)), [_line(stated, name, labels) for name in stated.cells]
    if len(labels) > 2:
        return classes, _equal_errors(stated, labels)
    sides = [(FLAG, POSITIVE) if label == pos_label else (PASS, NEGATIVE) for label in labels]
    return classes, [[stated.cell(action, side) for _, side in sides] for action, _ in sides]


def spare_classes(stated: StatedCosts, classes: Array) -> list[Label]:
    """Those that a table has costs for, but that no row has."""
    lines = [line for line in stated.cells.values() if isinstance(line, dict)]
    keys = list(dict.fromkeys(key for line in lines for key in line))
    places = matching(keys, classes.tolist())
    return [key for key, at in zip(keys, places, strict=True) if at is None]


def _line(stated: StatedCosts, action: Label, labels: list[Label]) -> list[Formula]:
    line = stated.cells[action]
    if isinstance(line, Formula):
        return [line] * len(labels)
    keys = list(line)
    places = matching(labels, keys)
    if missing := [label for label, at in zip(labels, places, strict=True) if at is None]:
        raise InputError(
            f"The cost table gives the action {action!r} no cost for the class "
            f"{listing(missing)}, only for {listing(keys)}. Add it, or correct the label."
        )
    return [line[keys[at]] for at in places if at is not None]


def _equal_errors(stated: StatedCosts, labels: list[Label]) -> list[list[Formula]]:
    """With several classes and no costs, every error costs 1."""
    if stated.gives_four:
        raise InputError(
            "Only binary classification is supported by the costs of a miss and a false alarm, but "
            f"there are {len(labels)} classes: {listing(labels)}. Give {option('cost_table')} "
            "instead, or merge the classes into two."
        )
    right, wrong = (Formula.parse(cost, "the default costs") for cost in "01")
    return [[right if label == action else wrong for label in labels] for action in labels]


def _as_array(names: list[Label]) -> Array:
    """NumPy would turn a number among text into text."""
    plain = [name.item() if isinstance(name, np.generic) else name for name in names]
    return np.array(plain, object if len(set(map(type, plain))) > 1 else None)

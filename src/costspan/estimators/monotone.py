"""The default's ``monotone`` setting, checked and matched with the columns."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

import numpy as np

from costspan.arrays import Array, Matrix
from costspan.exceptions import InputError, closest, option
from costspan.io.cells.names import find_column
from costspan.io.codes import CategoryCode
from costspan.io.typed_columns import TypedColumns
from costspan.rows import Rows
from costspan.validation import is_number

Monotone: TypeAlias = Mapping[str, int] | Mapping[int, int]


def check_monotone(value: object, name: str) -> None:
    if not isinstance(value, Mapping):
        raise InputError(f"{name}={value!r} is not a dict. Give one such as {{'income': -1}}.")
    for column, direction in value.items():
        if not is_number(direction) or direction not in (-1, 0, 1):
            raise InputError(
                f"{name} gives {column!r} the direction {direction!r}. Give 1 if the probability "
                "may only rise with it, or -1 if it may only fall."
            )


def directions_of(
    monotone: Monotone, rows: Rows[Matrix | TypedColumns], names: Sequence[str]
) -> Array:
    """1, -1 or 0 for each column of ``rows.X``. ``names`` are any that the user's X has."""
    codes = rows.X.codes if isinstance(rows.X, TypedColumns) else {}
    used = list(codes or names)
    directions = np.zeros(len(used) or rows.X.shape[1], np.int64)
    if any(monotone.values()) and not rows.is_binary:
        raise InputError(
            f"{option('monotone')} needs two classes, but there are {len(rows.classes)}: where one "
            "class's probability rises, another's must fall. Merge them into two, or leave it out."
        )
    for key, direction in monotone.items():
        if not names:
            place = _position(key, len(directions))
        else:
            name = _name(key, names, used)
            if direction and isinstance(codes.get(name), CategoryCode):
                raise InputError(
                    f"{option('monotone')} names {name!r}, which holds categories, and those have "
                    "no order. Write them as numbers, or leave it out."
                )
            place = used.index(name)
        if directions[place] * direction < 0:
            raise InputError(f"{option('monotone')} gives {key!r} both directions. Keep one.")
        directions[place] = direction or directions[place]
    return directions


def _position(key: object, width: int) -> int:
    if not isinstance(key, Integral) or not 0 <= int(key) < width:
        raise InputError(
            f"{option('monotone')} names {key!r}, but the features reach the classifier without "
            f"names. Give a position from 0 to {width - 1}, or give the classifier the table."
        )
    return int(key)


def _name(key: object, names: Sequence[str], used: Sequence[str]) -> str:
    name = find_column(str(key), names)
    if name is None and isinstance(key, Integral) and 0 <= int(key) < len(names):
        name = names[int(key)]
    if name is None or name not in used:
        raise InputError(
            f"{option('monotone')} names {key!r}, which is not among the features. "
            f"{closest(str(key), used)}"
        )
    return name

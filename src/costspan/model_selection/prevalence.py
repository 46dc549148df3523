"""The shares that the classes will have in use."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from costspan.arrays import Array, Label
from costspan.exceptions import InputError, listing
from costspan.validation import check_share

Prevalence: TypeAlias = float | Mapping[Label, float]
"""The share of ``pos_label``, or a share for each class."""
_ROUNDING = 0.0101  # Thirds may be written as 0.33.


def check_prevalence(value: object, name: str = "prevalence") -> None:
    if not isinstance(value, Mapping):
        check_share(value, name)
        return
    total = sum(check_share(share, f"{name}[{label!r}]") for label, share in value.items())
    if abs(total - 1) > _ROUNDING:
        raise InputError(
            f"The shares in {name} add up to {total:g}. Give one for every class, so that they "
            "add up to 1."
        )


def class_shares(prevalence: Prevalence, classes: Array, pos_label: Label) -> Array:
    """A share for each class, in their order."""
    check_prevalence(prevalence)
    labels = classes.tolist()
    if not isinstance(prevalence, Mapping):
        if len(labels) > 2:
            raise InputError(
                f"prevalence={prevalence!r} is one share, but there are {len(labels)} classes. "
                f"Give a share for each of {listing(labels)}."
            )
        return np.where(classes == pos_label, prevalence, 1 - prevalence)
    if prevalence.keys() != set(labels):
        raise InputError(
            f"prevalence has shares for {listing(prevalence)}, but the classes are "
            f"{listing(labels)}. Give one share for each."
        )
    shares = np.array([prevalence[label] for label in labels], float)
    return shares / shares.sum()

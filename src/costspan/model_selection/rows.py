"""Labelled rows with their weights, groups and times, and their class shares in use."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeAlias, TypeVar, cast

import numpy as np
from narwhals.dependencies import is_polars_dataframe
from scipy.sparse import coo_array

from costspan.arrays import Array, Label, LabelKey, Values, is_sparse
from costspan.exceptions import InputError, listing, the_default
from costspan.model_selection.history import History
from costspan.validation import (
    check_labels,
    check_length,
    check_one_type,
    check_share,
    check_weights,
    missing_mask,
    refuse_lazy,
)

Prevalence: TypeAlias = float | Mapping[LabelKey, float]
"""The share of ``pos_label``, or a share for each class."""
_ROUNDING = 0.0101  # Thirds may be written as 0.33.

Held = TypeVar("Held")
Other = TypeVar("Other")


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
    """Turn a prevalence into the share of each class, of shape (n_classes,)."""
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


@dataclass(frozen=True, repr=False, eq=False)
class Rows(Generic[Held]):
    """Features with their labels, weights, groups and times.

    ``X`` is whatever the user gave until it is encoded, and None where only labels matter.
    """

    X: Held
    y: Array
    classes: Array
    pos_label: Label
    """The label that is flagged. With several classes it matters only for one against the rest."""
    weight: Array
    numbers: Array
    """Each row's position in the user's data, which a subset keeps."""
    groups: Array | None = None
    time: Array | None = None
    cost_columns: Mapping[str, Array] = field(default_factory=dict)
    """The columns that cost formulas name, in their own units."""
    duplicates: Array | None = None
    """If rows were duplicated, a number that each row shares with its duplicates alone."""
    size: Array | None = None
    """How many rows each label stands for, if not one each. ``weight`` has this as a factor. Where
    it is 0, the label counts for nothing, but the row still competes under the limits."""
    history: History | None = None
    """The actions that the rows got, if they were given."""

    @staticmethod
    def from_arrays(
        X: Other,
        y: Values,
        pos_label: Label | None = None,
        sample_weight: Values | float | None = None,
        groups: Values | None = None,
        time: Values | None = None,
        *,
        several: bool = False,
    ) -> "Rows[Other]":
        """Check the arguments. There must be two classes, or ``several``, all with weight."""
        labels = check_labels(y)
        n = len(labels)
        if X is not None and _count_rows(X) != n:
            raise InputError(
                f"X and y have inconsistent numbers of samples: {_count_rows(X)} and {n}. "
                "Give one label for each row."
            )
        classes, pos_label = _check_classes(labels, pos_label, several)
        weight = check_weights(sample_weight, n)
        for label in classes.tolist():
            if not weight[labels == label].any():
                raise InputError(
                    f"Every weight of class {label!r} is zero, so that class is absent. "
                    "Give some of its rows a positive weight."
                )
        return Rows(
            X.tocsr() if is_sparse(X) else X,
            labels,
            classes,
            pos_label,
            weight,
            np.arange(n),
            check_per_row(groups, n, "groups"),
            check_per_row(time, n, "time"),
        )

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"<Rows: {self.describe()}>"

    def describe(self, rows: str = "rows", names: Mapping[Label, str] | None = None) -> str:
        """Say how many rows there are, and of which classes. Those may have other ``names``."""
        named = [self.pos_label] if self.is_binary else self.classes.tolist()
        labels = self.y[self.has_label]
        called = {label: f"'{names[label]}'" if names else repr(label) for label in named}
        counts = ", ".join(f"{(labels == label).sum():,} are {called[label]}" for label in named)
        if self.history is None:
            return f"{len(self):,} {rows}, of which {counts}"
        got = f"{len(labels):,} got {self.history.observed_under!r}"
        return f"{len(self):,} {rows}, of which {got} and so show their true class: {counts}"

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @cached_property
    def codes(self) -> Array:
        """The index of each row's label among the classes."""
        return np.searchsorted(self.classes, self.y)

    @property
    def indicators(self) -> Array:
        """A mask of each class's rows, of shape (n_rows, n_classes)."""
        return self.codes[:, None] == np.arange(len(self.classes))

    @property
    def class_counts(self) -> Array:
        """How many rows of each class have weight."""
        return np.bincount(self.codes[self.weighted], minlength=len(self.classes))

    @property
    def class_sizes(self) -> Array:
        """How many rows those stand for."""
        return np.bincount(
            self.codes[self.weighted], take(self.size, self.weighted), len(self.classes)
        )

    @property
    def has_label(self) -> Array:
        """A mask of the rows whose label counts."""
        return np.ones(len(self), bool) if self.size is None else self.size > 0

    @property
    def cost_weight(self) -> Array:
        """The factor on each row's costs, whatever its label stands for."""
        if self.size is None:
            return self.weight
        given = self.weight if self.history is None else self.history.cost_weight
        return np.divide(self.weight, self.size, out=given.copy(), where=self.has_label)

    @cached_property
    def positive(self) -> Array:
        return self.y == self.pos_label

    @property
    def signs(self) -> Array:
        return np.where(self.positive, 1.0, -1.0)

    @property
    def pos_column(self) -> int:
        """The index of ``pos_label`` among the classes."""
        return self.classes.tolist().index(self.pos_label)

    @property
    def side(self) -> float:
        """The factor that turns a score for ``pos_label`` into one for the later class."""
        return 1.0 if self.pos_column else -1.0

    @property
    def weighted(self) -> Array:
        """The indices of the rows that have weight. The others take no part in anything."""
        return np.flatnonzero(self.weight)

    @property
    def has_weights(self) -> bool:
        return bool((self.weight != 1).any())

    @cached_property
    def units(self) -> Array | None:
        """A number that rows share if a group or duplication joins them. None if nothing does."""
        if self.groups is None or self.duplicates is None:
            return self.duplicates if self.groups is None else self.groups
        from scipy.sparse.csgraph import connected_components

        count = len(self)
        group, copy = (np.unique(v, return_inverse=True)[1] for v in (self.groups, self.duplicates))
        links = coo_array((np.ones(count), (group, count + copy)), (2 * count, 2 * count))
        return connected_components(links, directed=False)[1][group]

    @property
    def duplicate_count(self) -> int:
        """How many rows are duplicates of an earlier one."""
        return 0 if self.duplicates is None else len(self) - len(np.unique(self.duplicates))

    def keywords(self) -> dict[str, Any]:
        """Return everything but X and y, under the names by which the public functions take it."""
        splitting = {"groups": self.groups, "time": self.time}
        found = {"pos_label": self.pos_label, "sample_weight": self.cost_weight, **splitting}
        names = ("observed_under", "taken", "chance", "recommended") if self.history else ()
        return found | {name: getattr(self.history, name) for name in names}

    @property
    def recorded_labels(self) -> Array:
        """The labels as the user gave them, with None in place of any that was missing."""
        if (history := self.history) is None:
            return self.y
        if history.has_outcome.all():
            return history.outcome
        return np.where(history.has_outcome, history.outcome.astype(object), None)  # type: ignore[call-overload]

    def has_both_classes(self, indices: Array) -> bool:
        """Tell whether the rows at these indices hold at least two classes."""
        return int(np.count_nonzero(np.bincount(self.codes[indices]))) > 1

    def has_every_class(self, indices: Array) -> bool:
        return bool(np.bincount(self.codes[indices], minlength=len(self.classes)).all())

    def take(self, indices: Array) -> Self:
        """Return the rows at these indices."""
        return replace(
            self,
            X=take(self.X, indices),
            y=self.y[indices],
            weight=self.weight[indices],
            numbers=self.numbers[indices],
            groups=take(self.groups, indices),
            time=take(self.time, indices),
            duplicates=take(self.duplicates, indices),
            size=take(self.size, indices),
            history=self.history and self.history.take(indices),
            cost_columns={name: values[indices] for name, values in self.cost_columns.items()},
        )

    def with_features(self, X: Other) -> "Rows[Other]":
        return replace(cast("Rows[Other]", self), X=X)

    def with_weight(self, weight: Array) -> Self:
        return replace(self, weight=weight)

    def with_history(self, history: History | None) -> Self:
        """Return the rows with only their true labels counting, each for 1 / its chance."""
        if history is None:
            return self
        return replace(self, weight=self.weight * history.size, size=history.size, history=history)

    def without_history(self) -> Self:
        """Return only the rows whose labels count, as plain weighted rows."""
        rows = self if self.has_label.all() else self.take(np.flatnonzero(self.has_label))
        return replace(rows, size=None, history=None)

    def unweighted(self) -> Self:
        return self.with_weight(np.ones(len(self)))

    def renumbered(self) -> Self:
        """Return the rows with their classes numbered from 0. Of two, the positive one is 1."""
        y = self.positive.astype(int) if self.is_binary else self.codes
        count = len(self.classes)
        return replace(self, y=y, classes=np.arange(count), pos_label=count - 1)

    def at_prevalence(self, prevalence: Prevalence | None) -> Self:
        """Reweight the rows so that each class stands for its share of the rows in use.

        Rows without weight stand for none, so a mean over all rows is what it would be without
        them. Whatever the prevalence, the labels together stand for as many rows as there are.
        """
        if prevalence is None and self.size is not None:
            mean = self.size.mean()
            return replace(self, weight=self.weight / mean, size=self.size / mean)
        if prevalence is None:
            return self
        in_use, counts = class_shares(prevalence, self.classes, self.pos_label), self.class_sizes
        if not counts.all():
            raise InputError(
                f"No row to count has the class {listing(self.classes[counts == 0].tolist())}, so "
                "its prevalence cannot be followed. Add rows of that class."
            )
        return self.with_weight(self.weight * (in_use / (counts / len(self)))[self.codes])

    def sizes_at(self, prevalence: Prevalence | None) -> Array:
        """Return how many rows in use each row's label stands for, whatever its weight."""
        size = np.ones(len(self)) if self.size is None else self.size
        counted = size if prevalence is None else size * (self.weight > 0)
        return self.with_weight(counted).at_prevalence(prevalence).weight

    def sizes_for_limits(self, prevalence: Prevalence | None) -> Array:
        """Return how many rows each counts as under a limit. Only a prevalence needs its label."""
        return np.ones(len(self)) if prevalence is None else self.sizes_at(prevalence)


def group_size(groups: Array | None) -> float:
    """Return the size of the group that a row is in, on average over the rows."""
    if groups is None:
        return 1.0
    return float(np.square(np.unique(groups, return_counts=True)[1]).sum() / len(groups))


def take(values: Other, indices: Array) -> Other:
    """Take rows of an array, a sparse matrix, a list or a data frame. None stays None."""
    if values is None:
        return values
    if is_polars_dataframe(values):  # Taking them all at once would hang after a fork.
        return type(values)([column[indices] for column in values])
    from sklearn.utils import _safe_indexing  # Documented as public, despite its name.

    return _safe_indexing(values, indices)


def _count_rows(X: object) -> int:
    refuse_lazy(X)
    shape = getattr(X, "shape", None)
    if shape:
        return shape[0]
    if shape is None and isinstance(X, Sized):
        return len(X)
    raise InputError(f"X is a {type(X).__name__}, which has no rows. Give an array or a frame.")


def _check_classes(y: Array, pos_label: Label | None, several: bool) -> tuple[Array, Label]:
    classes, counts = np.unique(y, return_counts=True)
    names = classes.tolist()
    if len(names) > 2 and not several:
        found = listing(zip(names, counts.tolist(), strict=True))
        raise InputError(
            f"Only binary classification is supported, but y has {len(names)} labels, with "
            f"counts {found}. Merge them into two, for example with y == label, or use "
            f"{the_default()} with a cost table."
        )
    if len(names) < 2:
        absent = "the other" if pos_label is None or pos_label in names else repr(pos_label)
        raise InputError(
            f"y has one class only, {listing(names)}; {absent} is absent. Add rows of both classes."
        )
    if pos_label is not None and pos_label not in names:
        raise InputError(f"pos_label={pos_label!r} is not in y. Choose from {listing(names)}.")
    return classes, names[-1 if pos_label is None else names.index(pos_label)]


def check_per_row(values: Values | None, n: int, name: str) -> Array | None:
    """Check that there is a value for each of ``n`` rows, such as its group or its time."""
    if values is None:
        return None
    array = check_length(values, n, name)
    if array.size != n:
        raise InputError(f"{name} has shape {array.shape}. Give one value per row, as a 1d array.")
    array = array.ravel()
    if (missing := missing_mask(array)).any():
        raise InputError(f"{name} is missing at row {missing.argmax()}. Fill or drop that row.")
    check_one_type(array, name)
    return array

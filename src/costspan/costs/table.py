"""The cost of each action under each class, matched with the labels of the data."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from costspan.arrays import Array, Label, require
from costspan.costs.action_costs import ActionCosts
from costspan.costs.arithmetic import CONSTANT, Arithmetic, Term
from costspan.costs.formula import Formula
from costspan.costs.span import Costs, CostSpan
from costspan.costs.stated import FLAG, NEGATIVE, PASS, POSITIVE, StatedCosts
from costspan.costs.uncertainty import UncertaintySet
from costspan.exceptions import InputError, listing, notify, option
from costspan.model_selection.rows import Rows
from costspan.preprocessing.labels import matching
from costspan.runtime.size_limits import check_memory


def matched(
    stated: StatedCosts, classes: Array, pos_label: Label
) -> tuple[Array, list[list[Formula]]]:
    """Return the actions, and each one's formulas in the order of the classes.

    Without a table, each class stands for the action that is right for it.
    """
    labels = classes.tolist()
    if stated.is_table:
        cells = [_cells_of_action(stated, name, labels) for name in stated.cells]
        return _as_array(list(stated.cells)), cells
    if len(labels) > 2:
        return classes, _equal_errors(stated, labels)
    sides = [(FLAG, POSITIVE) if label == pos_label else (PASS, NEGATIVE) for label in labels]
    return classes, [[stated.cell(action, side) for _, side in sides] for action, _ in sides]


def spare_classes(stated: StatedCosts, classes: Array) -> list[Label]:
    """List the classes that a table has costs for, but that are not among ``classes``."""
    lines = [by_class for by_class in stated.cells.values() if isinstance(by_class, dict)]
    keys = list(dict.fromkeys(key for by_class in lines for key in by_class))
    indices = matching(keys, classes.tolist())
    return [key for key, at in zip(keys, indices, strict=True) if at is None]


def _cells_of_action(stated: StatedCosts, action: Label, labels: list[Label]) -> list[Formula]:
    by_class = stated.cells[action]
    if isinstance(by_class, Formula):
        return [by_class] * len(labels)
    keys = list(by_class)
    indices = matching(labels, keys)
    if missing := [label for label, at in zip(labels, indices, strict=True) if at is None]:
        raise InputError(
            f"The cost table gives the action {action!r} no cost for the class "
            f"{listing(missing)}, only for {listing(keys)}. Add it, or correct the label."
        )
    return [by_class[keys[at]] for at in indices if at is not None]


def _equal_errors(stated: StatedCosts, labels: list[Label]) -> list[list[Formula]]:
    """Return the formulas for several classes and no given costs, where every error costs 1."""
    if stated.gives_four:
        raise InputError(
            "Only binary classification is supported by the costs of a miss and a false alarm, but "
            f"there are {len(labels)} classes: {listing(labels)}. Give {option('cost_table')} "
            "instead, or merge the classes into two."
        )
    right, wrong = (Formula.parse(cost, "the default costs") for cost in "01")
    return [[right if label == action else wrong for label in labels] for action in labels]


def _as_array(names: list[Label]) -> Array:
    """Make an array of names in which a number among texts stays a number."""
    plain = [name.item() if isinstance(name, np.generic) else name for name in names]
    return np.array(plain, object if len(set(map(type, plain))) > 1 else None)


class _Piece(NamedTuple):
    """One term of one cell."""

    action: int
    label: int
    term: Term
    amount: float | Array


class CostTable:
    """The stated costs, matched with the classes. Actions and classes go by their indices here.

    ``preference`` orders the actions for breaking ties, in a way that no renaming changes. With two
    classes and two actions it is the pass and then the flag. If it is not given, it is worked out
    from the ``typical`` values of the formulas' columns.
    """

    def __init__(
        self,
        stated: StatedCosts,
        classes: Array,
        pos_label: Label,
        preference: Sequence[int] | None = None,
        typical: Mapping[str, Array] | None = None,
    ) -> None:
        self.stated, self.classes, self.pos_label = stated, classes, pos_label
        self.pos_column = classes.tolist().index(pos_label)
        self.actions, self.cells = matched(stated, classes, pos_label)
        named = {name for by_class in self.cells for formula in by_class for name in formula.names}
        self.unknowns = {name: cost for name, cost in stated.unknowns.items() if name in named}

        pieces = self._pieces(stated.named_columns().completed({}, 0))
        self.term_names = terms = list(dict.fromkeys([CONSTANT, *(own.term for own in pieces)]))
        self.uncertainty = UncertaintySet(self.unknowns, terms)
        self._coefficients = _coefficients(pieces, terms, len(self.actions), len(classes))
        self.preference = tuple(preference or self._preference(typical or {}))
        require(sorted(self.preference) == list(range(len(self.actions))), "order of the actions")

    @classmethod
    def from_rows(cls, stated: StatedCosts, rows: Rows) -> Self:
        """Match the costs with the rows' classes, with a notice of any class that no row has."""
        table = cls(stated, rows.classes, rows.pos_label, typical=rows.cost_columns)
        if stated.is_table and (spare := spare_classes(stated, rows.classes)):
            notify(
                f"No row has the class {listing(spare)}, so its costs in the table are not used."
            )
        return table

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return CostTable, (self.stated, self.classes, self.pos_label, self.preference)

    @property
    def has_flag(self) -> bool:
        """Whether there are two classes and two actions, so that one score can decide."""
        return len(self.classes) == len(self.actions) == 2

    @property
    def only_flags(self) -> bool:
        """Whether the actions are flagging and passing, for which the user gave no names."""
        return self.has_flag and not self.stated.is_table

    @property
    def flag(self) -> int | None:
        """The index of the action that a positive score stands for."""
        return self.preference[1] if self.has_flag else None

    @property
    def varies_by_row(self) -> bool:
        return bool(self.stated.columns)

    def class_column(self, label: Label | None) -> int | None:
        """Return the label's index in ``classes``, or None if it is not a class.

        With two classes, ``label=None`` stands for ``pos_label``.
        """
        labels = self.classes.tolist()
        if label is None and len(labels) == 2:
            return self.pos_column
        return labels.index(label) if label in labels else None

    def rule_name(self, action: int, at_random: bool = False) -> str:
        """Name the rule that gives this action to every row, or to some rows at random."""
        if not self.only_flags:
            name = self.actions[action]
            return f"{name} at random" if at_random else f"always {name}"
        if at_random:
            return "flagging at random" if action == self.flag else "passing at random"
        return "flag-all" if action == self.flag else "flag-none"

    def action_shares(self, actions: Array, size: Array | None = None) -> dict[Label, float]:
        """Return the share of the rows that gets each action, if each counts ``size`` times."""
        counts = np.bincount(actions, size, minlength=len(self.actions))
        return dict(zip(self.actions.tolist(), (counts / counts.sum()).tolist(), strict=True))

    def action_costs(
        self, proba: Array, columns: Mapping[str, Array], weight: Array | None = None
    ) -> ActionCosts:
        """Return the expected costs for probabilities of shape (n_rows, n_classes)."""
        pieces = self._pieces(columns) if self.varies_by_row else []
        by_row = [p.amount * proba[:, p.label] for p in pieces if isinstance(p.amount, np.ndarray)]
        design = np.column_stack([proba, *by_row]).astype(float, copy=False)
        weight = np.ones(len(proba)) if weight is None else weight
        return ActionCosts(self.uncertainty, self._coefficients, design, weight, self.preference)

    def outcomes(self, rows: Rows) -> ActionCosts:
        """Return what each action would really cost, given the rows' labels."""
        return self.action_costs(rows.indicators, rows.cost_columns, rows.weight)

    def costs_by_class(
        self, columns: Mapping[str, Array], count: int, terms: Array
    ) -> Iterator[Array]:
        """Yield, for each class, what the actions would cost if all ``count`` rows had that class.

        Each array has shape (n_actions, count), or (n_actions, 1) if the costs do not vary by row.
        """
        for indicator in np.eye(len(self.classes)):
            proba = np.tile(indicator, (count if self.varies_by_row else 1, 1))
            yield self.action_costs(proba, columns).at(terms)

    def error_costs(self, columns: Mapping[str, Array]) -> tuple[Array, Array]:
        """Return the coefficients of what a miss and a false alarm cost beyond the right action.

        Each has shape (n_terms, n_rows), or (n_terms, 1) if the costs do not vary by row.
        """
        count = max(map(len, columns.values()), default=1) if self.varies_by_row else 1
        is_positive = np.tile(self.classes == self.pos_label, (count, 1))
        passes, flags = self.preference
        miss = self.action_costs(is_positive, columns).excess(passes, flags)
        alarm = self.action_costs(~is_positive, columns).excess(flags, passes)
        return miss, alarm

    def threshold(self, terms: Array, charge: float = 0.0) -> float | None:
        """Return the probability above which flagging saves over ``charge``, if there is one."""
        if not self.has_flag or self.varies_by_row:
            return None
        miss, alarm = (float(terms @ cost[:, 0]) for cost in self.error_costs({}))
        return (alarm + charge) / (miss + alarm) if min(miss, alarm) > 0 else None

    def action_indices(
        self,
        predictions: Array,
        source: str = "The model predicts",
        remedy: str = "Give a cost for every action that it takes.",
    ) -> Array:
        """Find the action that each prediction stands for. With a flag, a class's name will do."""
        values = predictions.tolist()
        found = list(dict.fromkeys(values))
        indices = matching(found, self.actions.tolist())
        if None in indices and self.has_flag:
            passes, flags = self.preference
            by_class = matching(found, self.classes.tolist())
            if None not in by_class:
                indices = [flags if label == self.pos_column else passes for label in by_class]
        if unknown := [value for value, at in zip(found, indices, strict=True) if at is None]:
            raise InputError(
                f"{source} {listing(unknown, 3)}, but the costs are for the actions "
                f"{listing(self.actions.tolist())}. {remedy}"
            )
        lookup = dict(zip(found, indices, strict=True))
        return np.array([lookup[value] for value in values], int)

    def shown(self, point: Array) -> dict[str, float]:
        """Return the values at a point of those unknowns that vary, or that the user has named."""
        return {
            name: float(value)
            for (name, cost), value in zip(self.unknowns.items(), point, strict=True)
            if cost.low < cost.high or name in self.stated.named
        }

    @cached_property
    def span(self) -> CostSpan | None:
        """The table as a rectangle of the two errors' costs, if it is no more than that."""
        if not self.four_names:
            return None
        fn, fp, tp, tn = (self.unknowns[name] for name in self.four_names)
        pairs = (fn, tp), (fp, tn)
        if any(right.low < right.high or wrong.low <= max(right.low, 0) for wrong, right in pairs):
            return None
        fn_form, fp_form, _, _ = (self.stated.forms[name] for name in self.four_names)
        return CostSpan(fn_form, fp_form, tp.low, tn.low)

    def plain_span(self, what: str) -> CostSpan:
        """Return the span, or refuse ``what``, which has no meaning without one."""
        if self.span is None:
            unknowns = list(self.shown(self.uncertainty.centre))
            raise InputError(
                f"{what} can be used only if the costs are just a miss and a false alarm. These "
                f"have formulas or a table, with the unknowns {unknowns}."
            )
        return self.span

    def point_of(self, costs: Costs | Mapping[str, float]) -> Array:
        """Return the point for four exact costs, or for the values of some unknowns."""
        if isinstance(costs, Mapping):
            return self.uncertainty.point(costs)
        self.plain_span("Four exact costs")
        return self.uncertainty.point(dict(zip(self.four_names, costs, strict=True)))

    def four_at(self, point: Array) -> Costs | None:
        """Return the four costs at a point, if the table is a span."""
        if self.span is None:
            return None
        indices = map(self.uncertainty.names.index, self.four_names)
        return Costs(*point[list(indices)].tolist())

    @cached_property
    def four_names(self) -> list[str]:
        """The names of fn, fp, tp and tn, if each of them is one unknown of its own."""
        if not self.has_flag:
            return []
        passing, flagging = (self.cells[action] for action in self.preference)
        pos, neg = self.pos_column, 1 - self.pos_column
        four = [passing[pos], flagging[neg], flagging[pos], passing[neg]]
        names = [formula.steps[0].text for formula in four if len(formula.steps) == 1]
        return names if len(self.unknowns.keys() & set(names)) == 4 else []

    def _pieces(self, columns: Mapping[str, Array]) -> list[_Piece]:
        arithmetic = Arithmetic(self.unknowns, columns)
        return [
            _Piece(action, label, term, amount)
            for action, by_class in enumerate(self.cells)
            for label, formula in enumerate(by_class)
            for term, amount in arithmetic.expand(formula).items()
        ]

    def _preference(self, typical: Mapping[str, Array]) -> list[int]:
        if self.only_flags:
            return [1 - self.pos_column, self.pos_column]
        means = np.zeros((len(self.actions), len(self.classes)))
        count = max(map(len, typical.values()), default=1)  # with_costs may name further columns.
        for piece in self._pieces(self.stated.named_columns().completed(typical, count)):
            factor = np.prod([self.unknowns[name].centre for name in piece.term])
            means[piece.action, piece.label] += factor * np.mean(piece.amount)
        if self.has_flag:  # The flag is the action that is relatively cheaper for a positive.
            keys = means[:, 1 - self.pos_column] - means[:, self.pos_column]
        else:
            keys = means.mean(axis=1)
        return np.argsort(keys, kind="stable").tolist()


def _coefficients(pieces: list[_Piece], terms: list[Term], actions: int, classes: int) -> Array:
    """Build ``ActionCosts.coefficients``. An amount that varies by row gets its own column."""
    width = classes + sum(isinstance(piece.amount, np.ndarray) for piece in pieces)
    check_memory(8 * actions * width * len(terms), "The cells and unknowns of the cost table")
    coefficients = np.zeros((actions, width, len(terms)))
    indices, own_columns = {term: k for k, term in enumerate(terms)}, iter(range(classes, width))
    for action, label, term, amount in pieces:
        if isinstance(amount, np.ndarray):
            coefficients[action, next(own_columns), indices[term]] = 1.0
        else:
            coefficients[action, label, indices[term]] = amount
    return coefficients

"""Evaluate formulas and conditions on some rows. A formula is expanded into a polynomial.

A column holds floats, with NaN where a value is missing. One that is only compared may hold text
instead: the keys of categories, or dates in ISO form, with "" where a value is missing.

A value that cannot be worked out becomes NaN, and is an error only if the result depends on it. So
``where`` can guard against a missing value, or against a division by zero.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.costs.formula import COMPARISONS, Formula, Step
from costspan.preprocessing.cells.text import AS_WRITTEN, ISO_DATE, TRUTH_VALUES, key_of_text

Term: TypeAlias = frozenset[str]
"""A product of different unknowns."""
Polynomial: TypeAlias = dict[Term, float | Array]
"""The amount of each term. It is an array of shape (n_rows,) if a column went into it."""

CONSTANT: Term = frozenset()
MOST_TERMS = 256
LARGEST = 1e100  # Leaves room to multiply by the unknowns, and to square for a variance.
_OF_PLAIN_VALUES = {"min": np.minimum, "max": np.maximum}
OPERATORS = dict(zip(COMPARISONS, (lt, le, gt, ge, eq, ne), strict=True))
_OPERANDS = {"abs": 1, "not": 1, "missing": 1, "where": 3}  # All other operations take two.
NOWHERE = np.array(False)
_LINEAR = (
    "A formula must be linear in each unknown. Give that whole quantity its own name and range."
)


class Truth(NamedTuple):
    """The value of a condition on each row."""

    holds: Array
    is_open: Array
    """Where it rests on a value that is missing or cannot be worked out."""
    is_guard: Array
    """Where ``missing`` alone settles it, so that it may make up for an open one beside it."""


def is_text(values: Array) -> bool:
    """Tell whether a column holds categories or dates, and not numbers."""
    return values.dtype.kind == "U"


def is_absent(values: Array) -> Array:
    """Mark a column's missing values."""
    return values == "" if is_text(values) else np.isnan(values)


@dataclass(frozen=True)
class Arithmetic:
    """Evaluates formulas on some rows. Which terms come out does not depend on the rows.

    The methods after ``_evaluate`` are its steps, which the export to ONNX overrides.
    """

    unknowns: Collection[str]
    columns: Mapping[str, Array]
    where: Callable[[int], str] = "row {}".format

    def expand(self, formula: Formula) -> Polynomial:
        """Multiply a formula out into an amount for each product of unknowns."""
        polynomial: Polynomial = self._evaluate(formula)
        for amount in polynomial.values():
            self.refuse_open(formula, np.isnan(amount))
        return polynomial

    def holds(self, condition: Formula) -> Array:
        """Mark the rows for which a condition is true."""
        truth: Truth = self._evaluate(condition)
        self.refuse_open(condition, truth.is_open)
        return truth.holds

    def _evaluate(self, formula: Formula) -> Any:
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for step in formula.steps:
                if step.kind == "operation":
                    count = _OPERANDS.get(step.text, 2)
                    stack[-count:] = [self.apply(formula, step.text, *stack[-count:])]
                else:
                    stack.append(self.operand(formula, step))
                if isinstance(stack[-1], dict):
                    self.check_size(formula, stack[-1])
        return stack.pop()

    def operand(self, formula: Formula, step: Step) -> Polynomial | Array | str:
        """Return a polynomial or, for something that is only compared, text or a column."""
        if step.kind != "name":
            return {CONSTANT: float(step.text)} if step.kind == "number" else step.text
        if step.text in self.unknowns:
            return {frozenset([step.text]): 1.0}
        values = self.columns[step.text]
        return {CONSTANT: _as_numbers(formula, values)} if step.reading == "number" else values

    def apply(self, formula: Formula, operation: str, *operands: Any) -> Polynomial | Truth:
        """Carry out one operation of a formula."""
        if operation in ("and", "or"):
            return _joined(operation == "or", *operands)
        if operation == "not":
            return operands[0]._replace(holds=~operands[0].holds)
        if operation == "missing":
            return Truth(is_absent(np.asarray(_compared(formula, operands[0]))), NOWHERE, ~NOWHERE)
        if operation in COMPARISONS:
            return _compare(formula, operation, *(_compared(formula, own) for own in operands))
        if operation == "where":
            return _select(*operands)
        if operation == "abs":
            return {CONSTANT: np.abs(_plain(formula, operands[0], "takes abs of"))}
        return _combine(formula, operation, *operands)

    def check_size(self, formula: Formula, polynomial: Polynomial) -> None:
        """Refuse a part of a formula that has too many terms, or too large an amount."""
        if len(polynomial) > MOST_TERMS:
            what = f"has more than {MOST_TERMS} products of unknowns when multiplied out"
            raise formula.fault(what, "Use fewer unknowns in it.")
        for amount in polynomial.values():
            if (is_large := np.abs(amount) > LARGEST).any():
                what = f"gives a number that is too large to compute with{self._in(is_large)}"
                raise formula.fault(what, "Use a larger unit.")

    def refuse_open(self, formula: Formula, is_open: Array) -> None:
        """Refuse the rows for which a formula's result cannot be worked out."""
        if not is_open.any():
            return
        guarded = {own.text for own, after in pairwise(formula.steps) if after.text == "missing"}
        for name in sorted(formula.names, key=guarded.__contains__) if is_open.ndim else ():
            if name in self.columns and is_absent(self.columns[name])[is_open.argmax()]:
                raise formula.fault(
                    f"needs {name!r}, which is missing{self._in(is_open)}",
                    f"Fill the cell, or say what holds for such rows with missing({name}).",
                )
        remedy = "Correct it, or keep the divisor away from zero with max."
        raise formula.fault(f"divides by zero{self._in(is_open)}", remedy)

    def _in(self, is_wrong: Array) -> str:
        return f" in {self.where(int(is_wrong.argmax()))}" if is_wrong.ndim else ""


def _combine(formula: Formula, operation: str, left: Polynomial, right: Polynomial) -> Polynomial:
    if operation in _OF_PLAIN_VALUES:
        plain = [_plain(formula, side, f"takes {operation} of") for side in (left, right)]
        return {CONSTANT: _OF_PLAIN_VALUES[operation](plain[0], plain[1])}
    if operation == "*":
        return _product(formula, left, right)
    if operation == "/":
        divisor = _plain(formula, right, "divides by")
        divisor = np.where(divisor == 0, np.nan, divisor)[()]
        return {term: amount / divisor for term, amount in left.items()}
    sign = 1.0 if operation == "+" else -1.0
    return left | {term: left.get(term, 0.0) + sign * amount for term, amount in right.items()}


def _plain(formula: Formula, polynomial: Polynomial, use: str) -> float | Array:
    """Return the value of a part of a formula, which must hold no unknown."""
    if unknowns := CONSTANT.union(*polynomial):
        raise formula.fault(f"{use} the unknown {min(unknowns)!r}", _LINEAR)
    return polynomial[CONSTANT]


def _product(formula: Formula, left: Polynomial, right: Polynomial) -> Polynomial:
    if repeated := CONSTANT.union(*left) & CONSTANT.union(*right):
        raise formula.fault(f"multiplies the unknown {min(repeated)!r} by itself", _LINEAR)
    return {first | second: a * b for first, a in left.items() for second, b in right.items()}


def _select(truth: Truth, first: Polynomial, second: Polynomial) -> Polynomial:
    chosen = {
        term: np.where(truth.holds, first.get(term, 0.0), second.get(term, 0.0))
        for term in first | second
    }
    return {term: np.where(truth.is_open, np.nan, amount)[()] for term, amount in chosen.items()}


def _joined(deciding: bool, left: Truth, right: Truth) -> Truth:
    """Join two conditions by "or", where one that is True is ``deciding``, or by "and"."""
    holds = left.holds | right.holds if deciding else left.holds & right.holds
    first, second = (own.is_guard & (own.holds == deciding) for own in (left, right))
    is_guard = first | second | (left.is_guard & right.is_guard)
    return Truth(holds, (left.is_open | right.is_open) & ~is_guard, is_guard)


def _compared(formula: Formula, operand: Polynomial | Array | str) -> Array | str:
    """Return a side of a comparison as text or as an array. It must hold no unknown."""
    if not isinstance(operand, dict):
        return operand
    if unknowns := CONSTANT.union(*operand):
        remedy = "A condition can have only columns, numbers and text. Give one value in its place."
        raise formula.fault(f"has the unknown {min(unknowns)!r} in a condition", remedy)
    return np.asarray(operand[CONSTANT])


def _compare(formula: Formula, operation: str, left: Array | str, right: Array | str) -> Truth:
    """Compare as numbers if either side has numbers, and otherwise as dates or as categories."""
    first, second = np.asarray(left), np.asarray(right)
    is_open = is_absent(first) | is_absent(second)
    if not (is_text(first) and is_text(second)):
        first, second = _as_numbers(formula, first), _as_numbers(formula, second)
    elif operation not in ("==", "!=") or any(map(_is_date, (left, right))):
        first, second = _as_dates(formula, first), _as_dates(formula, second)
    elif isinstance(left, str) or isinstance(right, str):
        text, cells = (left, second) if isinstance(left, str) else (str(right), first)
        is_equal = (cells == key_of_text(text)) | (cells == AS_WRITTEN + text)
        return Truth(is_equal == (operation == "=="), is_open, NOWHERE)
    return Truth(OPERATORS[operation](first, second), is_open, NOWHERE)


def _is_date(operand: Array | str) -> bool:
    return isinstance(operand, str) and ISO_DATE.fullmatch(operand) is not None


def _as_dates(formula: Formula, values: Array) -> Array:
    try:
        return values.astype("M8[ms]")
    except ValueError as error:
        raise formula.fault("compares something that is no date as one", f"{error}.") from None


def _as_numbers(formula: Formula, values: Array) -> Array:
    """Convert text that is compared or computed with numbers, or else refuse it."""
    if not is_text(values):
        return values
    texts, indices = np.unique(values, return_inverse=True)
    numbers = np.empty(len(texts))
    for k, text in enumerate(texts.tolist()):
        try:
            numbers[k] = TRUTH_VALUES.get(text.casefold(), text or np.nan)
        except ValueError:
            what = f"takes {text.strip()!r} for a number"
            raise formula.fault(what, "Compare numbers with numbers, and text with text.") from None
    return numbers[indices]

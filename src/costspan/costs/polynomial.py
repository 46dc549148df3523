"""A formula, multiplied out: an amount for each product of unknowns that it holds."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.costs.formula import Formula

Term: TypeAlias = frozenset[str]
"""A product of different unknowns."""
Polynomial: TypeAlias = dict[Term, float | Array]
"""An amount is an array, with an entry for each row, if a column went into it."""

CONSTANT: Term = frozenset()
MOST_TERMS = 256
_LARGEST = 1e100  # Leaves room to multiply by the unknowns, and to square for a variance.
_OF_PLAIN_VALUES = {"min": np.minimum, "max": np.maximum}
_LINEAR = (
    "A formula must be linear in each unknown. Give that whole quantity its own name and range."
)


@dataclass(frozen=True)
class Arithmetic:
    """Works formulas out on some rows. Which terms come out does not depend on the rows."""

    unknowns: Collection[str]
    columns: Mapping[str, Array]
    where: Callable[[int], str] = "row {}".format

    def expand(self, formula: Formula) -> Polynomial:
        stack: list[Polynomial] = []
        with np.errstate(all="ignore"):
            for kind, text in formula.steps:
                if kind == "number":
                    stack.append({CONSTANT: float(text)})
                elif kind == "name" and text in self.unknowns:
                    stack.append({frozenset([text]): 1.0})
                elif kind == "name":
                    stack.append({CONSTANT: self.columns[text]})
                elif text == "abs":
                    stack.append({CONSTANT: np.abs(_plain(formula, stack.pop(), "takes abs of"))})
                else:
                    right, left = stack.pop(), stack.pop()
                    stack.append(self._combine(formula, text, left, right))
                self._check_size(formula, stack[-1])
        return stack.pop()

    def _combine(
        self, formula: Formula, operation: str, left: Polynomial, right: Polynomial
    ) -> Polynomial:
        if operation in _OF_PLAIN_VALUES:
            first, second = (
                _plain(formula, side, f"takes {operation} of") for side in (left, right)
            )
            return {CONSTANT: _OF_PLAIN_VALUES[operation](first, second)}
        if operation == "*":
            return _product(formula, left, right)
        if operation == "/":
            divisor = _plain(formula, right, "divides by")
            remedy = "Correct it, or keep the divisor away from zero with max."
            self._refuse(formula, np.equal(divisor, 0), "divides by zero", remedy)
            return {term: amount / divisor for term, amount in left.items()}
        sign = 1.0 if operation == "+" else -1.0
        return left | {term: left.get(term, 0.0) + sign * amount for term, amount in right.items()}

    def _check_size(self, formula: Formula, polynomial: Polynomial) -> None:
        if len(polynomial) > MOST_TERMS:
            what = f"has more than {MOST_TERMS} products of unknowns when multiplied out"
            raise formula.fault(what, "Use fewer unknowns in it.")
        for amount in polynomial.values():
            what = "gives a number that is too large to compute with"
            self._refuse(formula, np.abs(amount) > _LARGEST, what, "Use a larger unit.")

    def _refuse(self, formula: Formula, is_wrong: Array, what: str, remedy: str) -> None:
        if is_wrong.any():
            place = f" in {self.where(int(is_wrong.argmax()))}" if is_wrong.ndim else ""
            raise formula.fault(what + place, remedy)


def _plain(formula: Formula, polynomial: Polynomial, use: str) -> float | Array:
    """The value of a part that must hold no unknown."""
    if unknowns := CONSTANT.union(*polynomial):
        raise formula.fault(f"{use} the unknown {min(unknowns)!r}", _LINEAR)
    return polynomial[CONSTANT]


def _product(formula: Formula, left: Polynomial, right: Polynomial) -> Polynomial:
    if repeated := CONSTANT.union(*left) & CONSTANT.union(*right):
        raise formula.fault(f"multiplies the unknown {min(repeated)!r} by itself", _LINEAR)
    return {first | second: a * b for first, a in left.items() for second, b in right.items()}

"""Cost formulas: parse one without ever executing it, and expand it into a polynomial.

The grammar is::

    sum     = product {("+" | "-") product}
    product = signed {("*" | "/") signed}
    signed  = {"+" | "-"} (number | name | function "(" sum {"," sum} ")" | "(" sum ")")
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import InputError, by_interface

LONGEST = 1000
DEEPEST = 20
FUNCTIONS = ("min", "max", "abs")
_AMOUNT = r"[$€£]?[0-9.,]+(?:[eE][-+]?[0-9]+)?[%$€£]?"
_DATE = r"\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/(?:19|20)\d\d"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)|`(?P<quoted>[^`]+)`|(?P<mark>\S)"
)
_GRAMMAR = (
    "A formula has numbers, unknowns, columns, + - * /, brackets, min, max and abs. Put a name "
    "with spaces or signs in backticks."
)
_HINTS = {
    ",": "Write decimals with a point.",
    "%": "Write 40% as 0.4.",
    ":": "Give a range as an unknown with a name, or as the whole cost: (5, 15) in Python.",
}

Term: TypeAlias = frozenset[str]
"""A product of different unknowns."""


class Step(NamedTuple):
    """One step of a formula, which pushes a value on a stack or applies an operation to it."""

    kind: Literal["number", "name", "operation"]
    text: str


@dataclass(frozen=True)
class Formula:
    """A parsed formula. Its ``steps`` are in postfix order, so evaluating needs no recursion."""

    text: str
    where: str
    """Where the user wrote the formula, for messages."""
    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, text: str, where: str) -> Self:
        if len(text) > LONGEST:
            raise InputError(
                f"The formula for {where} has {len(text):,} characters, and the limit is "
                f"{LONGEST:,}. Work out a part of it beforehand, as a column."
            )
        return cls(text.strip(), where, _Parser(text, where).parse())

    @property
    def names(self) -> list[str]:
        """Its unknowns and columns, in the order in which they first appear."""
        return list(dict.fromkeys(text for kind, text in self.steps if kind == "name"))

    def fault(self, what: str, remedy: str) -> InputError:
        """Make the error that says what is wrong with the formula."""
        return _fault(self.text, self.where, what, remedy)


def refuse_lookalike(text: str, where: str) -> None:
    """Refuse text that is valid as arithmetic but hardly meant so: 5-15 does not stand for -10."""
    written = re.sub("[−–—]", "-", "".join(text.split()))
    interval = by_interface(python="(5, 15), or 5:15 in a file", command_line="5:15")
    if re.fullmatch(rf"(?i)(?:{_DATE}|\d\d?-(?:{_MONTH})(?:-\d+)?)", written):
        meaning = f"a date, which a spreadsheet may have made of a range. Write one like {interval}"
    elif re.fullmatch(rf"\(?[-+]?{_AMOUNT}(?:--?|\+/?-){_AMOUNT}\)?", written):
        meaning = f"a range or a subtraction. Write a range like {interval}, or give the difference"
    elif found := re.fullmatch(rf"[$€£]?\(({_AMOUNT})\)", written):
        meaning = f"a negative amount, as accountants write it. Write -{found[1]} or {found[1]}"
    else:
        return
    raise InputError(f"{where} {text.strip()!r} is not a cost: it may be {meaning}.")


def _fault(text: str, where: str, what: str, remedy: str) -> InputError:
    return InputError(f"The formula {text!r} for {where} {what}. {remedy}")


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Parser:
    """A recursive descent parser for the grammar above."""

    def __init__(self, text: str, where: str) -> None:
        self.text, self.where = text, where
        tokens = [
            _Token(kind, "-" if found[0] == "−" else found[kind], found.start())
            for found in _TOKEN.finditer(text)
            if (kind := found.lastgroup)
        ]
        self.waiting = [_Token("end", "", len(text)), *reversed(tokens)]
        self.steps: list[Step] = []

    def parse(self) -> tuple[Step, ...]:
        self._sum(depth=0)
        if len(self.waiting) > 1:
            raise self._unexpected(self.waiting[-1])
        return tuple(self.steps)

    def _sum(self, depth: int) -> None:
        if depth > DEEPEST:
            what = f"has brackets more than {DEEPEST} deep"
            raise _fault(self.text, self.where, what, "Simplify it.")
        self._product(depth)
        while sign := self._take("+-"):
            self._product(depth)
            self.steps.append(Step("operation", sign))

    def _product(self, depth: int) -> None:
        self._signed(depth)
        while sign := self._take("*/"):
            self._signed(depth)
            self.steps.append(Step("operation", sign))

    def _signed(self, depth: int) -> None:
        negative = False
        while sign := self._take("+-"):
            negative ^= sign == "-"
        token = self.waiting.pop()
        if token.kind == "name" and self._take("("):
            self._call(token, depth + 1)
        elif token.kind in ("name", "quoted"):
            self.steps.append(Step("name", token.text))
        elif token.kind == "number":
            self.steps.append(Step("number", token.text))
        elif token.text == "(":
            self._sum(depth + 1)
            self._close()
        else:
            raise self._unexpected(token)
        if negative:
            self.steps += [Step("number", "-1"), Step("operation", "*")]

    def _call(self, function: _Token, depth: int) -> None:
        name, count = function.text, 1
        if name not in FUNCTIONS:
            raise _fault(self.text, self.where, f"calls {name!r}", _GRAMMAR)
        self._sum(depth)
        while self._take(","):
            self._sum(depth)
            count += 1
        arguments = self.text[function.start : self.waiting[-1].start]
        self._close()
        if (count == 1) != (name == "abs"):
            remedy = "abs takes one value, and min and max take two or more."
            raise _fault(self.text, self.where, f"gives {name} {count} value(s)", remedy)
        if count > 2 and (doubtful := re.search(r"\b[0-9]+,[0-9]+", arguments)):
            remedy = "Write decimals with a point, and put a space after a comma between values."
            raise _fault(self.text, self.where, f"has {doubtful[0]}", remedy)
        self.steps += [Step("operation", name)] * max(count - 1, 1)

    def _close(self) -> None:
        if not self._take(")"):
            raise self._unexpected(self.waiting[-1])

    def _take(self, marks: str) -> str:
        """Consume and return the next token if it is one of these marks, or else return ""."""
        token = self.waiting[-1]
        return self.waiting.pop().text if token.kind == "mark" and token.text in marks else ""

    def _unexpected(self, token: _Token) -> InputError:
        if token.kind == "end":
            return _fault(self.text, self.where, "ends too early", "Complete it.")
        what = f"cannot have {token.text!r} at character {token.start + 1}"
        return _fault(self.text, self.where, what, _HINTS.get(token.text, _GRAMMAR))


Polynomial: TypeAlias = dict[Term, float | Array]
"""The amount of each term. It is an array of shape (n_rows,) if a column went into it."""

CONSTANT: Term = frozenset()
MOST_TERMS = 256
_LARGEST = 1e100  # Leaves room to multiply by the unknowns, and to square for a variance.
_OF_PLAIN_VALUES = {"min": np.minimum, "max": np.maximum}
_LINEAR = (
    "A formula must be linear in each unknown. Give that whole quantity its own name and range."
)


@dataclass(frozen=True)
class Arithmetic:
    """Evaluates formulas on some rows. Which terms come out does not depend on the rows."""

    unknowns: Collection[str]
    columns: Mapping[str, Array]
    where: Callable[[int], str] = "row {}".format

    def expand(self, formula: Formula) -> Polynomial:
        """Multiply a formula out into an amount for each product of unknowns."""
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
            plain = [_plain(formula, side, f"takes {operation} of") for side in (left, right)]
            return {CONSTANT: _OF_PLAIN_VALUES[operation](plain[0], plain[1])}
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
            where = f" in {self.where(int(is_wrong.argmax()))}" if is_wrong.ndim else ""
            raise formula.fault(what + where, remedy)


def _plain(formula: Formula, polynomial: Polynomial, use: str) -> float | Array:
    """Return the value of a part of a formula, which must hold no unknown."""
    if unknowns := CONSTANT.union(*polynomial):
        raise formula.fault(f"{use} the unknown {min(unknowns)!r}", _LINEAR)
    return polynomial[CONSTANT]


def _product(formula: Formula, left: Polynomial, right: Polynomial) -> Polynomial:
    if repeated := CONSTANT.union(*left) & CONSTANT.union(*right):
        raise formula.fault(f"multiplies the unknown {min(repeated)!r} by itself", _LINEAR)
    return {first | second: a * b for first, a in left.items() for second, b in right.items()}

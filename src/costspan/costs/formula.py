"""Cost formulas, which are parsed and never executed.

sum     = product {("+" | "-") product}
product = signed {("*" | "/") signed}
signed  = {"+" | "-"} (number | name | function "(" sum {"," sum} ")" | "(" sum ")")
"""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from costspan.exceptions import InputError

LONGEST = 1000
DEEPEST = 20
FUNCTIONS = ("min", "max", "abs")
LIKE_A_RANGE = re.compile(r"\s*[0-9.]+\s*-\s*[0-9.]+\s*")
"""Whoever writes 5-15 hardly means -10."""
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


class Step(NamedTuple):
    """Puts a number or a name's value on a stack, or replaces the top values by a result."""

    kind: Literal["number", "name", "operation"]
    text: str


@dataclass(frozen=True)
class Formula:
    """``steps`` are in postfix order, so that working through them needs no recursion."""

    text: str
    place: str
    """Where the user wrote it, for messages."""
    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, text: str, place: str) -> Self:
        if len(text) > LONGEST:
            raise InputError(
                f"The formula for {place} has {len(text):,} characters, and the limit is "
                f"{LONGEST:,}. Work out a part of it beforehand, as a column."
            )
        return cls(text.strip(), place, _Parser(text, place).parse())

    @property
    def names(self) -> list[str]:
        """Its unknowns and columns, in the order in which they first appear."""
        return list(dict.fromkeys(text for kind, text in self.steps if kind == "name"))

    def fault(self, what: str, remedy: str) -> InputError:
        return _fault(self.text, self.place, what, remedy)


def _fault(text: str, place: str, what: str, remedy: str) -> InputError:
    return InputError(f"The formula {text!r} for {place} {what}. {remedy}")


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Parser:
    def __init__(self, text: str, place: str) -> None:
        self.text, self.place = text, place
        tokens = [
            _Token(kind, found[kind], found.start())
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
            raise _fault(self.text, self.place, what, "Simplify it.")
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
            raise _fault(self.text, self.place, f"calls {name!r}", _GRAMMAR)
        self._sum(depth)
        while self._take(","):
            self._sum(depth)
            count += 1
        arguments = self.text[function.start : self.waiting[-1].start]
        self._close()
        if (count == 1) != (name == "abs"):
            remedy = "abs takes one value, and min and max take two or more."
            raise _fault(self.text, self.place, f"gives {name} {count} value(s)", remedy)
        if count > 2 and (doubtful := re.search(r"\b[0-9]+,[0-9]+", arguments)):
            remedy = "Write decimals with a point, and put a space after a comma between values."
            raise _fault(self.text, self.place, f"has {doubtful[0]}", remedy)
        self.steps += [Step("operation", name)] * max(count - 1, 1)

    def _close(self) -> None:
        if not self._take(")"):
            raise self._unexpected(self.waiting[-1])

    def _take(self, marks: str) -> str:
        """The next token if it is one of these marks, and otherwise nothing."""
        token = self.waiting[-1]
        return self.waiting.pop().text if token.kind == "mark" and token.text in marks else ""

    def _unexpected(self, token: _Token) -> InputError:
        if token.kind == "end":
            return _fault(self.text, self.place, "ends too early", "Complete it.")
        what = f"cannot have {token.text!r} at character {token.start + 1}"
        return _fault(self.text, self.place, what, _HINTS.get(token.text, _GRAMMAR))

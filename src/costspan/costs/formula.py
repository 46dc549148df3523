"""Parse a cost formula or a condition, without ever executing it.

The grammar is::

    condition  = all {"or" all}
    all        = negation {"and" negation}
    negation   = {"not"} comparison
    comparison = sum [("<" | "<=" | ">" | ">=" | "==" | "!=") sum | ["not"] "in" "(" sums ")"]
    sum        = product {("+" | "-") product}
    product    = signed {("*" | "/") signed}
    signed     = {"+" | "-"} (number | text | name | function "(" sums ")" | "(" condition ")")

The parser also checks that each part is of the right kind: an amount, a truth value, or text. No
word is reserved, so a column may be called ``where`` or ``in``.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

from costspan.exceptions import InputError, by_interface
from costspan.preprocessing.cells.text import ISO_DATE, key_of_text

LONGEST = 1000
DEEPEST = 20
FUNCTIONS = ("min", "max", "abs", "where", "missing")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_AMOUNT = r"[$€£]?[0-9.,]+(?:[eE][-+]?[0-9]+)?[%$€£]?"
_DATE = r"\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/(?:19|20)\d\d"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)|`(?P<quoted>[^`]+)`|(?P<text>'[^']*'|\"[^\"]*\")"
    r"|(?P<mark>[<>=!]=|\S)"
)
_GRAMMAR = (
    "A formula has numbers, unknowns, columns, + - * /, brackets, min, max, abs and "
    "where(condition, a, b). Put a name with spaces or signs in backticks."
)
_CONDITIONS = (
    "A condition compares columns, numbers and quoted text with < <= > >= == != or in (...), may "
    "ask missing(column), and joins those with and, or and not."
)
_HINTS = {
    ",": "Write decimals with a point, and thousands without a mark.",
    "%": "Write 40% as 0.4.",
    ":": "Give a range as an unknown with a name, or as the whole cost: (5, 15) in Python.",
    "=": "Write == to compare.",
    **dict.fromkeys("&|!~", "Write and, or and not as words."),
    **dict.fromkeys("'\"", "Close the quoted text."),
    **dict.fromkeys(COMPARISONS, "Make each comparison by itself, and join them with and."),
}

Reading: TypeAlias = Literal["number", "date", "ordered", "category", "any"]
"""How a column must be read for one use. For ``ordered`` and ``any``, its own type decides."""
_Kind: TypeAlias = Literal["amount", "name", "text", "truth"]
"""What a part of a formula is. A lone name may be a column of any type."""


class Step(NamedTuple):
    """One step of a formula, which pushes a value on a stack or applies an operation to it."""

    kind: Literal["number", "text", "name", "operation"]
    text: str
    reading: Reading = "number"


@dataclass(frozen=True)
class Formula:
    """A parsed formula or condition. Its ``steps`` are in postfix order."""

    text: str
    where: str
    """Where the user wrote the formula, for messages."""
    steps: tuple[Step, ...]
    noun: str = "formula"

    @classmethod
    def parse(cls, text: str, where: str, is_condition: bool = False) -> Self:
        noun = "condition" if is_condition else "formula"
        if len(text) > LONGEST:
            raise InputError(
                f"The {noun} for {where} has {len(text):,} characters, and the limit is "
                f"{LONGEST:,}. Work out a part of it beforehand, as a column."
            )
        steps = _Parser(cls(text, where, (), noun)).parse("truth" if is_condition else "amount")
        return cls(text.strip(), where, steps, noun)

    @classmethod
    def from_column(
        cls, name: str, where: str, reading: Reading, may_be_missing: bool = False
    ) -> Self:
        """Make the formula that just reads a column, whatever its name."""
        asking = [Step("operation", "missing")] if may_be_missing else []
        return cls(name, where, (Step("name", name, reading), *asking), "column")

    @property
    def names(self) -> list[str]:
        """Its unknowns and columns, in the order in which they first appear."""
        return list(dict.fromkeys(step.text for step in self.steps if step.kind == "name"))

    @property
    def has_condition(self) -> bool:
        """Whether it holds a condition, so that a row may do without some of its columns."""
        operations = {step.text for step in self.steps if step.kind == "operation"}
        return not operations.isdisjoint([*COMPARISONS, "missing"])

    def fault(self, what: str, remedy: str) -> InputError:
        """Make the error that says what is wrong with the formula."""
        return InputError(f"The {self.noun} {self.text!r} for {self.where} {what}. {remedy}")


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


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Parser:
    """A recursive descent parser for the grammar above. A rule returns the kind that it parsed."""

    def __init__(self, formula: Formula) -> None:
        self.text, self.fault = formula.text, formula.fault
        self.grammar = _GRAMMAR if formula.noun == "formula" else _CONDITIONS
        tokens = [
            _Token(kind, "-" if found[0] == "−" else found[kind], found.start())
            for found in _TOKEN.finditer(self.text)
            if (kind := found.lastgroup)
        ]
        self.waiting = [_Token("end", "", len(self.text)), *reversed(tokens)]
        self.steps: list[Step] = []
        self.open_conditions = int(formula.noun == "condition")

    def parse(self, wanted: _Kind) -> tuple[Step, ...]:
        kind = self._condition(depth=0)
        if len(self.waiting) > 1:
            raise self._unexpected(self.waiting[-1])
        self._expect(kind, wanted)
        return tuple(self.steps)

    def _condition(self, depth: int) -> _Kind:
        if depth > DEEPEST:
            raise self.fault(f"has brackets more than {DEEPEST} deep", "Simplify it.")
        return self._chain(self._all, depth, ("or",), "truth")

    def _all(self, depth: int) -> _Kind:
        return self._chain(self._negation, depth, ("and",), "truth")

    def _sum(self, depth: int) -> _Kind:
        return self._chain(self._product, depth, ("+", "-"), "amount")

    def _product(self, depth: int) -> _Kind:
        return self._chain(self._signed, depth, ("*", "/"), "amount")

    def _chain(
        self, rule: Callable[[int], _Kind], depth: int, operators: tuple[str, ...], wanted: _Kind
    ) -> _Kind:
        """Parse parts that these operators join from left to right."""
        kind = rule(depth)
        while operator := self._take(*operators):
            self._expect(kind, wanted)
            kind = self._expect(rule(depth), wanted)
            self._apply(operator)
        return kind

    def _negation(self, depth: int) -> _Kind:
        count = 0
        # A "not" that no operand follows is a column's name.
        while (
            len(self.waiting) > 2 and self._starts_operand(self.waiting[-2]) and self._take("not")
        ):
            count += 1
        kind = self._comparison(depth)
        self._apply(*["not"] * count)
        return self._expect(kind, "truth") if count else kind

    def _comparison(self, depth: int) -> _Kind:
        start, kind = len(self.steps), self._sum(depth)
        left = self.steps[start:]
        if operator := self._take(*COMPARISONS):
            self._compare(kind, operator, depth)
            return "truth"
        is_negated = self._take("not")
        if not self._take("in"):
            if is_negated:
                raise self._unexpected(self.waiting[-1])
            return kind
        self._demand("(")
        self._compare(kind, "==", depth)
        while self._take(","):
            self.steps += left
            self._compare(kind, "==", depth)
            self._apply("or")
            if len(self.steps) > 2 * LONGEST:
                raise self.fault("is too long when written out", "Put a column before 'in'.")
        self._demand(")")
        self._apply(*["not"] * bool(is_negated))
        return "truth"

    def _compare(self, left: _Kind, operator: str, depth: int) -> None:
        """Parse the right side of a comparison, and note how any lone columns must be read."""
        ends = [len(self.steps) - 1]
        kinds = left, self._sum(depth)
        ends.append(len(self.steps) - 1)
        reading: Reading = "any" if operator in ("==", "!=") else "ordered"
        if "truth" in kinds or ("text" in kinds and "name" not in kinds):
            raise self.fault("compares things that cannot be compared", _CONDITIONS)
        if "amount" in kinds:
            reading = "number"
        elif "text" in kinds and ISO_DATE.fullmatch(self.steps[ends[kinds.index("text")]].text):
            reading = "date"
        elif "text" in kinds and reading == "ordered":
            remedy = "Write a number without quotes, and a date like '2025-12-31'."
            raise self.fault(f"has {operator} with text, which has no order", remedy)
        elif "text" in kinds:
            reading = "category"
        for end, kind in zip(ends, kinds, strict=True):
            if kind == "name":
                self.steps[end] = self.steps[end]._replace(reading=reading)
        self._apply(operator)

    def _signed(self, depth: int) -> _Kind:
        signs = list(iter(lambda: self._take("+", "-"), ""))
        kind = self._operand(depth)
        if signs.count("-") % 2:
            self.steps += [Step("number", "-1"), Step("operation", "*")]
        return self._expect(kind, "amount") if signs else kind

    def _operand(self, depth: int) -> _Kind:
        token = self.waiting.pop()
        if token.kind == "name" and self._take("("):
            return self._call(token, depth + 1)
        if token.kind in ("name", "quoted"):
            self.steps.append(Step("name", token.text))
            return "name"
        if token.kind == "number":
            self.steps.append(Step("number", token.text))
            return "amount"
        if token.kind == "text":
            if key_of_text(token.text[1:-1]) is None:
                what = f"has {token.text}, which is read as a missing value"
                raise self.fault(what, "Ask missing(column) instead.")
            self.steps.append(Step("text", token.text[1:-1].strip()))
            return "text"
        if token.text != "(":
            raise self._unexpected(token)
        kind = self._condition(depth + 1)
        self._demand(")")
        return kind

    def _call(self, function: _Token, depth: int) -> _Kind:
        name = function.text
        if name not in FUNCTIONS:
            raise self.fault(f"calls {name!r}", self.grammar)
        self.open_conditions += name == "where"
        kinds = [self._condition(depth)]
        self.open_conditions -= name == "where"
        while self._take(","):
            kinds.append(self._condition(depth))
        arguments, count = self.text[function.start : self.waiting[-1].start], len(kinds)
        self._demand(")")
        if name == "missing":
            if kinds != ["name"]:
                raise self.fault("gives missing something else than a column", "Give it one.")
            self.steps[-1] = self.steps[-1]._replace(reading="any")
            self._apply(name)
            return "truth"
        if not {"abs": count == 1, "where": count == 3}.get(name, count > 1):
            remedy = "abs takes one value, min and max two or more, and where a condition and two."
            raise self.fault(f"gives {name} {count} value(s)", remedy)
        for position, kind in enumerate(kinds):
            self._expect(kind, "truth" if name == "where" and not position else "amount")
        if count > 2 and name != "where" and (doubtful := re.search(r"\b[0-9]+,[0-9]+", arguments)):
            remedy = "Write decimals with a point, and put a space after a comma between values."
            raise self.fault(f"has {doubtful[0]}", remedy)
        self._apply(*[name] * (count - 1 if name in ("min", "max") else 1))
        return "amount"

    def _apply(self, *operations: str) -> None:
        self.steps += [Step("operation", operation) for operation in operations]

    def _expect(self, kind: _Kind, wanted: _Kind) -> _Kind:
        """Refuse a part of the wrong kind. A name will do for an amount."""
        if wanted == "truth" and kind != "truth":
            raise self.fault("has a value where a comparison is needed", _CONDITIONS)
        if wanted == "amount" and kind in ("truth", "text"):
            what = "a condition" if kind == "truth" else "text"
            raise self.fault(f"has {what} where an amount is needed", _GRAMMAR)
        return wanted

    def _demand(self, mark: str) -> None:
        if not self._take(mark):
            raise self._unexpected(self.waiting[-1])

    def _take(self, *words: str) -> str:
        """Consume and return the next token if it is one of these, or else return ""."""
        token = self.waiting[-1]
        is_wanted = token.kind in ("mark", "name") and token.text in words
        return self.waiting.pop().text if is_wanted else ""

    def _unexpected(self, token: _Token) -> InputError:
        if token.kind == "end":
            return self.fault("ends too early", "Complete it.")
        what = f"cannot have {token.text!r} at character {token.start + 1}"
        return self.fault(what, _HINTS.get(token.text, self.grammar))

    def _starts_operand(self, token: _Token) -> bool:
        """Tell whether the token starts an operand. Outside a condition, ``not - 1`` subtracts."""
        marks = ("(", "+", "-") if self.open_conditions else ("(",)
        return token.kind not in ("mark", "end") or token.text in marks

"""The inputs of an exported graph: one for each column, read as the library would read it.

Where the graph cannot do that, or the library would refuse a row, the row gets a notice.
"""

import string
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import ClassVar

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.exceptions import InputError
from costspan.export.graph import Graph, Operand, Port, Tensor, where
from costspan.preprocessing.cells.column_type import CASE_SENSITIVE, NUMBER
from costspan.preprocessing.cells.numbers import PERCENT, TIME
from costspan.preprocessing.cells.reading import DAY, LARGEST
from costspan.preprocessing.cells.text import AS_WRITTEN, MISSING_WORDS, key_of_text
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.typed_columns import CategoryCode

PREDICTION, PROBABILITIES, NOTICE = OUTPUTS = "prediction", "probabilities", "notice"

_MOST_DAYS = 3e6  # Beyond the year 9999. Seconds since 1970 are far larger.
_LOWER_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_ASCII_WORDS = "([!-~]+( [!-~]+)*)?"
_DECORATED_NUMBER = r"\+-?[0-9]+|\+?-?[0-9]+(\.0+|,00?)"
_NO_KEY = "?"  # It stands for a missing value, so it is the key of no category.


class Notices:
    """The sentences that a row may get, each with the rows that get it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._refusals: dict[str, Tensor] = {}
        self._remarks: dict[str, Tensor] = {}

    def refuse(self, rows: Operand, sentence: str) -> None:
        """Mark rows that get no action, and say why."""
        self._add(self._refusals, rows, sentence)

    def remark(self, rows: Operand, sentence: str) -> None:
        """Mark rows that get an action, but of which the user should know something."""
        self._add(self._remarks, rows, sentence)

    @property
    def is_refused(self) -> Tensor:
        return reduce(or_, self._refusals.values(), self.graph.constant(False))

    def joined(self) -> Tensor:
        """Return each row's sentences as one text, with the refusals first."""
        sentences = self._refusals | self._remarks
        parts: list[Tensor] = [where(rows, f"{s} ", "") for s, rows in sentences.items()]
        return _trimmed(reduce(lambda text, part: text.apply("StringConcat", part), parts))

    @staticmethod
    def _add(found: dict[str, Tensor], rows: Operand, sentence: str) -> None:
        if isinstance(rows, Tensor):  # A fault that needs no column was refused in training.
            found[sentence] = found[sentence] | rows if sentence in found else rows


class Input(ABC):
    """The input for one column. Its tensors have shape (n_rows,)."""

    kind: ClassVar[str]
    dtype: ClassVar[type] = float

    def __init__(self, column: str, name: str, reader: ColumnReader, notices: Notices) -> None:
        self.column, self._reader, self._notices = column, reader, notices
        self._type = reader.types.get(column, NUMBER)
        self.port = Port(name, Tensor(notices.graph, name, np.dtype(self.dtype)), self._description)

    @property
    @abstractmethod
    def _description(self) -> str:
        """Tells the user of the file what to give."""

    @property
    @abstractmethod
    def is_missing(self) -> Tensor: ...

    @abstractmethod
    def index_among(self, keys: Sequence[str]) -> Tensor:
        """Find each value among distinct keys, as ``ColumnReader.keys`` gives them, or else -1."""

    @property
    def numbers(self) -> Tensor:
        """The values as numbers, with NaN where missing."""
        raise self._not_also("number")

    @property
    def days(self) -> Tensor:
        """The values as days since 1970, with NaN where missing."""
        raise self._not_also("date")

    def require(self) -> None:
        """Refuse the rows in which the column is missing."""
        sentence = f"Column {self.column!r} is missing, and the decision needs it."
        self._notices.refuse(self.is_missing, sentence)

    def describe(self) -> dict[str, object]:
        """Describe the input for the file's metadata."""
        name, description = self.port.name, self.port.description
        return {"name": name, "column": self.column, "type": self.kind, "description": description}

    def _not_also(self, kind: str) -> InputError:
        return InputError(
            f"Column {self.column!r} is a {self.kind} to the model, and a {kind} to a formula or a "
            "limit, but an exported model has one input for it. Give the formula or the limit a "
            "copy of the column, under another name."
        )

    def _texts_as_days(self, texts: Sequence[str]) -> Array:
        return days_of(self._reader.dates(pl.DataFrame({self.column: texts}), self.column))


class NumberInput(Input):
    kind = "number"

    @property
    def _description(self) -> str:
        units = {PERCENT: "A share, such as 0.05 for 5%", TIME: "A time, in seconds"}
        return f"{units.get(self._type.unit or '', 'A number')}, or NaN if it is missing."

    @cached_property
    def numbers(self) -> Tensor:
        sentence = f"Column {self.column!r} is too large to compute with."
        self._notices.refuse(abs(self.port.tensor) > LARGEST, sentence)
        return self.port.tensor

    @property
    def is_missing(self) -> Tensor:
        return np.isnan(self.numbers)

    def index_among(self, keys: Sequence[str]) -> Tensor:
        values = pl.Series(keys, dtype=pl.String).str.strip_chars().cast(float, strict=False)
        return _index_among(self.numbers, keys, values.to_numpy())


class DateInput(Input):
    kind = "date"
    _description = (
        "A date, as days since 1970-01-01 with the time of day as a fraction, or NaN if it is "
        "missing."
    )

    @cached_property
    def days(self) -> Tensor:
        sentence = f"Column {self.column!r} is too large to be a date in days since 1970."
        self._notices.refuse(abs(self.port.tensor) > _MOST_DAYS, sentence)
        return np.rint(self.port.tensor * DAY) / DAY  # The library reads whole milliseconds.

    @property
    def is_missing(self) -> Tensor:
        return np.isnan(self.days)

    def index_among(self, keys: Sequence[str]) -> Tensor:
        return _index_among(self.days, keys, self._texts_as_days([key.upper() for key in keys]))


class TextInput(Input):
    """A column of categories. The graph trims spaces, and lowers the case of ASCII letters.

    Other differences of spelling, which ``key_of_text`` would remove, are covered by listing the
    usual spellings of each known key. Any further spelling gets a notice.
    """

    kind, dtype = "category", object
    _description = 'A category as text, or "" if it is missing.'

    def __init__(
        self,
        column: str,
        name: str,
        reader: ColumnReader,
        notices: Notices,
        code: CategoryCode | None,
        texts: Iterable[str],
    ) -> None:
        """``code`` is the encoder's, if it has one, and ``texts`` are any other known values."""
        super().__init__(column, name, reader, notices)
        self._code, self.is_case_sensitive = code, self._type.detail == CASE_SENSITIVE
        known = [*(code.indices if code else ()), *texts]
        keys = (key_of_text(text, self.is_case_sensitive) for text in known)
        self.known = list(dict.fromkeys(filter(None, keys)))
        """The keys that the graph recognises in their usual spellings."""
        self.keys = self._read(self._spellings(self.known))
        """Each value's key, or empty text where it is missing."""
        if code is not None:
            self.indices = self.keys.look_up(code.indices, -1).astype(float)
            """Each value's index among the code's keys, or -1 if training never saw it."""
            notices.remark(
                (self.indices < 0) & ~self.is_missing,
                f"Column {column!r} holds a category that training never saw, or another spelling "
                "of one. It counts as none of the known ones.",
            )

    @property
    def is_missing(self) -> Tensor:
        return self.keys == ""

    def index_among(self, keys: Sequence[str]) -> Tensor:
        return self.keys.look_up({k.removeprefix(AS_WRITTEN): i for i, k in enumerate(keys)}, -1)

    @cached_property
    def numbers(self) -> Tensor:
        frame = pl.DataFrame({self.column: self._training_keys("number")})
        return self._known_as("number", self._reader.amounts(frame, [self.column])[:, 0])

    @cached_property
    def days(self) -> Tensor:
        texts = [key.upper() for key in self._training_keys("date")]
        return self._known_as("date", self._texts_as_days(texts))

    def describe(self) -> dict[str, object]:
        known = {"categories": self._training_keys("category")} if self._code else {}
        return super().describe() | known

    def _training_keys(self, kind: str) -> list[str]:
        if self._code is None:
            raise self._not_also(kind)
        return [key for key in self._code.keys if key]

    def _known_as(self, kind: str, values: Array) -> Tensor:
        """Turn the categories of training into their ``values``, since no operator parses text."""
        table = dict(zip(self._training_keys(kind), values.tolist(), strict=True))
        found = self.keys.look_up(table, np.nan)
        self._notices.refuse(
            np.isnan(found) & ~self.is_missing,
            f"Column {self.column!r} holds text that the exported model cannot read as a {kind}.",
        )
        return found

    def _spellings(self, keys: Collection[str]) -> dict[str, str]:
        """Map the usual spellings of the keys, as the graph tidies them, to those keys."""
        usual = [*MISSING_WORDS, *keys]
        if not self.is_case_sensitive:
            cased = (text for key in keys for text in (key.upper(), key.title(), key.capitalize()))
            usual += [text.translate(_LOWER_ASCII) for text in cased]
            usual += [f"{key}.0" for key in keys if key.lstrip("-").isdecimal()]
        return {text: key_of_text(text, self.is_case_sensitive) or "" for text in usual}

    def _read(self, spellings: Mapping[str, str]) -> Tensor:
        text = _trimmed(self.port.tensor, lowered=not self.is_case_sensitive)
        keys = text.look_up(spellings, _NO_KEY)
        if self._code is None:  # Otherwise every unknown value gets a notice.
            is_own_key = _matches(text, _ASCII_WORDS) & ~_matches(text, _DECORATED_NUMBER)
            self._notices.remark(
                (keys == _NO_KEY) & ~is_own_key,
                f"Column {self.column!r} is spelled in a way that the exported model cannot tidy, "
                "so it is compared as it is written.",
            )
        return where(keys == _NO_KEY, text, keys)


def days_of(dates: Array | str) -> Array:
    """Convert dates in ISO form to days since 1970, with NaN for empty text."""
    moments = np.array(dates, "M8[ms]")
    return np.where(np.isnat(moments), np.nan, moments.view(np.int64) / DAY)


def _index_among(numbers: Tensor, keys: Sequence[str], values: Array) -> Tensor:
    """Find numbers among the ``values`` of some keys. The empty key stands for a missing value."""
    found = where(np.isnan(numbers), keys.index("") if "" in keys else -1, -1)
    table = {value: k for k, value in enumerate(values.tolist()) if not np.isnan(value)}
    return np.maximum(found, numbers.look_up(table, -1)) if table else found


def _matches(text: Tensor, pattern: str) -> Tensor:
    return text.apply("RegexFullMatch", dtype=bool, pattern=pattern)


def _trimmed(text: Tensor, lowered: bool = False) -> Tensor:
    """Remove the spaces around each text, and lower the case of ASCII letters if asked."""
    padded = text.apply("Concat", ["."], axis=0)  # These operators fail if there is no word at all.
    padded = padded.apply("StringSplit", maxsplit=0, n_outputs=2).reshape(-1)
    if lowered:
        padded = padded.apply("StringNormalizer", case_change_action="LOWER", locale="C")
    return padded.apply("Slice", [0], [-1])

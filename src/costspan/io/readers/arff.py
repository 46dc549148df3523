"""Read Weka's ARFF format, dense or sparse, by Weka's specification.

No library with a wheel reads all of it: SciPy's reader lacks strings and sparse rows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice

import numpy as np
import polars as pl

from costspan.exceptions import InputError
from costspan.io.readers.source import Source
from costspan.io.readers.table import Format, Table, batch_rows, column_names, text_columns
from costspan.preprocessing.cells.dates import in_window
from costspan.preprocessing.cells.text import first_row

Line = tuple[int, str]
# Commas and white space both separate. A lone quote is one that is never closed.
_TOKEN = re.compile(r"""[^\s,{}%'"][^\s,{}%]*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}'"]|%.*""")
_EMPTY_CELL = re.compile(r"(^|,)\s*(?=,|$)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_FIELD = re.compile(r"'[^']*'|\.S+|([a-zA-Z])\1*|%")
_JAVA_CODES = {
    **dict.fromkeys(("y", "yyy", "yyyy", "YYYY"), "%Y"),
    **{"yy": "%y", "M": "%m", "MM": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j"},
    **{"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%3f", "a": "%p", "E": "%A"},
    **{"z": "%#z", "Z": "%#z", "X": "%#z", "%": "%%", ".": "%.f"},
}
# Java starts from midnight on 1 January 1970, whereas polars wants every field.
_DEFAULTS = {"%[Yy]": ("%Y", "1970"), "%[mbBj]": ("%m", "1"), "%[dj]": ("%d", "1")}
_JAVA_YEARS_AHEAD = 20


class _Invalid(Exception):
    """A line is not valid ARFF. The message is the cause, to which the reader adds the line."""


@dataclass(frozen=True)
class _Attribute:
    """A column as the header declares it."""

    name: str
    kind: str
    values: tuple[str, ...] = ()
    """The values that a nominal attribute may have."""
    date_format: str | None = None

    @property
    def zero(self) -> str | None:
        """The value that a sparse row means by leaving the attribute out."""
        return self.values[0] if self.values else "0" if self.kind == "numeric" else None

    def typed(self, texts: pl.Series) -> pl.Series:
        """Convert texts to the declared type, with null where a text is not of that type."""
        if self.kind == "numeric":
            return texts.cast(pl.Float64, strict=False)
        if self.kind == "nominal":
            return texts.cast(pl.Enum(self.values), strict=False)
        # The default format is ISO 8601, which is read as any text is.
        return texts if self.date_format is None else _dates(texts, self.date_format)


def read(source: Source) -> Iterator[Table]:
    lines = enumerate(source.lines(), 1)
    attributes = _header(lines, source)
    names = column_names([attribute.name for attribute in attributes])
    while batch := list(islice(lines, batch_rows(len(names)))):
        yield _table(batch, attributes, names, source)


def _header(lines: Iterator[Line], source: Source) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for line, text in lines:
        try:
            keyword, *rest = _tokens(text) or [""]
            if keyword.lower() == "@data" and attributes:
                break
            if keyword.lower() == "@attribute":
                attributes.append(_attribute(rest))
            elif keyword.lower() not in ("", "@relation"):
                raise _Invalid(f"@attribute was expected, not {keyword[:40]!r}")
        except _Invalid as cause:
            raise _fault(line, source, str(cause)) from None
    return attributes


def _attribute(tokens: list[str]) -> _Attribute:
    if len(tokens) < 2:
        raise _Invalid("an attribute needs a name and a type")
    name, kind, rest = _unquoted(tokens[0]), tokens[1].lower(), tokens[2:]
    if kind == "{" and rest[-1:] == ["}"]:
        return _Attribute(name, "nominal", tuple(dict.fromkeys(map(_unquoted, rest[:-1]))))
    if re.match("numeric|real|integer", kind):
        return _Attribute(name, "numeric")
    if kind == "date" and rest:
        return _Attribute(name, kind, date_format=_strftime(" ".join(map(_unquoted, rest))))
    if kind in ("string", "date"):
        return _Attribute(name, kind)
    raise _Invalid(f"{name!r} must be numeric, string, date or a list in braces, but is {kind!r}")


def _table(
    batch: list[Line], attributes: list[_Attribute], names: list[str], source: Source
) -> Table:
    zeros = [attribute.zero for attribute in attributes]
    lines, cells, weights = [], [], []
    for line, text in batch:
        try:
            if tokens := _tokens(text):
                weights.append(_pop_weight(tokens))
                is_sparse = tokens[0] == "{"
                cells += (
                    _sparse_row(tokens, zeros)
                    if is_sparse
                    else _dense_row(tokens, text, len(names))
                )
                lines.append(line)
        except _Invalid as cause:
            raise _fault(line, source, str(cause)) from None
    columns = []
    for attribute, texts in zip(attributes, text_columns(cells, names), strict=True):
        columns.append(values := attribute.typed(texts))
        if values.null_count() > texts.null_count():
            row = first_row(values.is_null() & texts.is_not_null())
            reason = f"{texts[row][:60]!r} is not a value that {texts.name!r} is declared to have"
            raise _fault(lines[row], source, reason)
    frame, given = pl.DataFrame(columns), np.array(weights) if set(weights) - {1} else None
    return Table(frame, np.array(lines, int), source, label_is_last=True, weights=given)


def _tokens(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    if tokens and tokens[-1].startswith("%"):
        tokens.pop()
    if "'" in tokens or '"' in tokens:
        raise _Invalid("a quote is never closed")
    return tokens


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _cell(token: str) -> str | None:
    return None if token == "?" else _unquoted(token)


def _pop_weight(tokens: list[str]) -> float:
    """Remove and return the weight in braces that may end a row. Without one it is 1."""
    if len(tokens) < 4 or (tokens[-3], tokens[-1]) != ("{", "}"):
        return 1.0
    written = tokens[-2]
    del tokens[-3:]
    if not re.fullmatch(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", written):
        raise _Invalid(f"the weight {written[:40]!r} is not a number of zero or more")
    return float(written)


def _dense_row(tokens: list[str], line: str, width: int) -> list[str | None]:
    if len(tokens) < width:  # Some writers leave a missing value empty.
        tokens = _tokens(_EMPTY_CELL.sub(r"\1?", line.strip()))
    if len(tokens) != width:
        raise _Invalid(f"it has {len(tokens)} values for {width} attributes")
    return list(map(_cell, tokens))


def _sparse_row(tokens: list[str], zeros: list[str | None]) -> list[str | None]:
    row, pairs = zeros.copy(), tokens[1:-1]
    if tokens[-1] != "}" or len(pairs) % 2:
        raise _Invalid("a sparse row needs pairs of an index and a value, in braces")
    for index, token in zip(pairs[::2], pairs[1::2], strict=True):
        if not (index.isdecimal() and len(index) < 10 and int(index) < len(row)):
            raise _Invalid(f"{index[:40]!r} is not the index of an attribute")
        row[int(index)] = _cell(token)
    return row


def _strftime(java: str) -> str:
    """Translate a format of Java's SimpleDateFormat into one that polars takes."""

    def code(found: re.Match[str]) -> str:
        field = found[0]
        if field.startswith("'"):
            return field[1:-1].replace("%", "%%") or "'"
        if field[0] not in _JAVA_CODES:
            raise _Invalid(f"{field!r} in the date format {java!r} is not supported")
        return _JAVA_CODES.get(field, _JAVA_CODES[field[0]])

    return _JAVA_FIELD.sub(code, java)


def _dates(texts: pl.Series, format: str) -> pl.Series:
    defaults = [added for needed, added in _DEFAULTS.items() if not re.search(needed, format)]
    if re.search("%[HI]", format) and "%M" not in format:
        defaults.append(("%M", "0"))
    if "%I" in format and "%p" not in format:  # Java takes any hour here.
        format = format.replace("%I", "%H")
    if "%#z" in format:  # Of the zones' names, only these have one meaning.
        texts = texts.str.replace(r"(?:UTC|GMT)([-+])", "$1").str.replace("UTC|GMT", "+0000")
        if not format.endswith("%#z"):  # Without its minutes, an offset would take a year's digits.
            texts = texts.str.replace(r"([:\d] ?[-+]\d\d)( \d)", "${1}00$2")
    for code, value in defaults:
        format, texts = f"{format}|{code}", texts + f"|{value}"
    try:
        dates = texts.str.to_datetime(format, time_unit="ms", strict=False).dt.epoch("ms")
    except pl.exceptions.PolarsError:  # Its fields make no date, so no value fits it.
        return texts.clear(len(texts))
    if "%y" in format:
        last_year = date.today().year + _JAVA_YEARS_AHEAD
        moved = in_window(dates.fill_null(0).to_numpy(), last_year)
        dates = pl.Series(texts.name, moved).set(dates.is_null(), None)
    return dates.cast(pl.Datetime("ms"))


def _fault(line: int, source: Source, cause: str) -> InputError:
    return InputError(f"Line {line} of {source.name} is not valid ARFF: {cause}. Fix that line.")


def recognises(source: Source) -> bool:
    return source.first_lines[0].lower().startswith("@relation")


FORMAT = Format(recognises, read)

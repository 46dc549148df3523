"""Numbers as people write them: 1,234.5 and 1.234,5, with currency and percent signs, and 19:24."""

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.io.cells.units import CURRENCY, PERCENT, TIME

MARKS = (".", ",")
_CLOCK = r"^\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[ap]m)?$"
_HALF_DAY_FORMATS = ("%I:%M%p", "%I:%M:%S%.f%p")


def plain(texts: pl.Series) -> dict[str, Array]:
    """Under each decimal mark, the numbers that are written as programs write them. Others are NaN.

    This is many times quicker than :func:`decorated`.
    """
    values = texts.cast(pl.Float64, strict=False).to_numpy()
    values = np.where(np.isfinite(values), values, np.nan)
    has_dot = texts.str.contains(".", literal=True).to_numpy()
    dot_may_group = texts.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").to_numpy()
    under_comma = np.where(has_dot, np.nan, values)
    under_comma[dot_may_group] = np.round(1000 * values[dot_may_group])
    return {".": values, ",": under_comma}


def decorated(tidy: pl.Series) -> dict[str, Array]:
    """Under each decimal mark, the value of each text, or NaN. Times are in seconds."""
    bare, seconds = _bare(pl.lit(tidy)), _seconds(pl.lit(tidy))
    values = pl.select(_parsed(bare, mark).fill_null(seconds).alias(mark) for mark in MARKS)
    return {mark: values[mark].to_numpy() for mark in MARKS}


def units(tidy: pl.Series) -> Array:
    """The sign that each number is written with, or ""."""
    text = pl.lit(tidy)
    sign = text.str.extract(f"({CURRENCY}|{PERCENT})").fill_null("")
    unit = pl.when(text.str.contains(_CLOCK)).then(pl.lit(TIME)).otherwise(sign)
    return pl.select(unit).to_series().to_numpy()


def _bare(text: pl.Expr) -> pl.Expr:
    """Without what decorates a number. A percent sign becomes an exponent."""
    for pattern, replacement in (
        (r"^'|^=\"(.*)\"$", "$1"),  # How spreadsheets mark a number as text.
        (r"[−–]", "-"),
        (rf"^([-+(]?) ?{CURRENCY} ?| ?{CURRENCY}(\)?)$", "$1$2"),
        (r"^\((.*)\)$|^([0-9.,]+)-$", "-$1$2"),
        (r" ?%$", "e-2"),
    ):
        text = text.str.replace(pattern, replacement)
    return text


def _parsed(bare: pl.Expr, mark: str) -> pl.Expr:
    group = "," if mark == "." else "."
    in_thousands = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+"
    in_lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}"
    grouped = f"{in_thousands}|{in_lakhs}" if mark == "." else in_thousands
    valid = bare.str.contains(rf"^[-+]?(?:\d*|{grouped})(?:[{mark}]\d*)?(?:e[-+]?\d+)?$")
    digits = bare.str.replace_all(rf"[{group} '’]", "").str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False)
    return pl.when(valid & values.is_finite()).then(values)


def _seconds(text: pl.Expr) -> pl.Expr:
    """Without am or pm, the hours may pass 24 as a duration's do, and polars reads no such time."""
    clock = pl.when(text.str.contains(_CLOCK)).then(text).str.replace(" ", "", literal=True)
    of_day = pl.coalesce(clock.str.to_time(format, strict=False) for format in _HALF_DAY_FORMATS)
    fields = (clock + ":0").str.split(":").cast(pl.List(pl.Float64), strict=False).list
    elapsed = 3600 * fields.get(0) + 60 * fields.get(1) + fields.get(2)
    return pl.coalesce(of_day.cast(pl.Int64) / 1e9, elapsed)

"""Parse numbers as people write them: 1,234.5 or 1.234,5, with a currency or percent sign."""

from collections.abc import Collection
from itertools import combinations

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.exceptions import InputError, listing, notify

PERCENT, TIME = "%", "time"
CURRENCY = r"(?:us\$|[rca]\$|\p{Sc}|usd|eur|gbp|chf|jpy|cad|aud|inr|sek|nok|dkk|pln|kr\.?|zł)"
_SIGNS_OF_ONE_CURRENCY = (
    {"$", "us$", "usd"},
    {"$", "c$", "cad"},
    {"$", "a$", "aud"},
    {"€", "eur"},
    {"£", "gbp"},
    {"¥", "jpy"},
    {"₹", "inr"},
    {"zł", "pln"},
    *({"kr", "kr.", code} for code in ("sek", "nok", "dkk")),
)
_OFF_SCALE = 10  # Halfway, by ratio, between reading a percentage right and 100 times wrong.

MARKS = (".", ",")
_CLOCK = r"^\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[ap]m)?$"
_HALF_DAY_FORMATS = ("%I:%M%p", "%I:%M:%S%.f%p")


def one_unit(name: str, signs: Collection[str]) -> str:
    """Return the unit of a column whose cells have these signs. A currency may be left off some."""
    for pair in combinations(sorted(signs), 2):
        if PERCENT in pair or TIME in pair:
            first, second = map(_described, pair)
            raise InputError(f"Column {name!r} mixes {first} with {second}. Write them all alike.")
    if currencies := clashing_currencies(signs):
        raise InputError(
            f"Column {name!r} mixes the currencies {listing(currencies)}. Convert them to one."
        )
    return max(signs, default="")


def clashing_currencies(signs: Collection[str]) -> tuple[str, ...]:
    """Return two of the signs that stand for different currencies, if there are any."""
    pairs = combinations(sorted(signs), 2)
    return next((pair for pair in pairs if _are_different_currencies(*pair)), ())


def check_unit(name: str, values: Array, unit: str | None, trained: str, size: float) -> None:
    """Refuse a change of unit that changes what the numbers mean, and give a notice of any other.

    ``unit`` is None for typed numbers, which cannot show one. ``trained`` is the unit in training,
    and ``size`` is the root mean square of the numbers there.
    """
    if unit == trained or (unit is None and trained != PERCENT):
        return
    magnitudes = np.abs(values[np.abs(values) > 0])
    if not len(magnitudes):
        return
    lost_percent = trained == PERCENT and np.median(magnitudes) > _OFF_SCALE * size
    gained_percent = unit == PERCENT and magnitudes.max() < size / _OFF_SCALE
    change = (
        f"Column {name!r} held {_described(trained)} in training, but has {_described(unit)} now"
    )
    if lost_percent or gained_percent:
        message = (
            f"{change}, which read as far {'larger' if lost_percent else 'smaller'} values: 20% is "
            "0.2. Write them as in training."
        )
        if unit is not None:
            raise InputError(message)
        notify(message)
    elif unit is None:
        return
    elif TIME in (unit, trained) or _are_different_currencies(unit, trained):
        raise InputError(f"{change}. Convert them, or train again.")
    elif not (unit and trained):
        notify(f"{change}. They are taken to mean the same.")


def _are_different_currencies(first: str, second: str) -> bool:
    pair = {first, second}
    return "" not in pair and not any(pair <= signs for signs in _SIGNS_OF_ONE_CURRENCY)


def _described(unit: str | None) -> str:
    if not unit:
        return "plain numbers"
    return {PERCENT: "percentages (%)", TIME: "times"}.get(unit, f"amounts in {unit.upper()}")


def plain(texts: pl.Series) -> dict[str, Array]:
    """Read the numbers that are written as programs write them, under each decimal mark.

    Any other text gives NaN. This is many times faster than :func:`decorated`.
    """
    values = texts.cast(pl.Float64, strict=False).to_numpy()
    values = np.where(np.isfinite(values), values, np.nan)
    has_dot = texts.str.contains(".", literal=True).to_numpy()
    dot_may_group = texts.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").to_numpy()
    under_comma = np.where(has_dot, np.nan, values)
    under_comma[dot_may_group] = np.round(1000 * values[dot_may_group])
    return {".": values, ",": under_comma}


def decorated(tidy: pl.Series) -> dict[str, Array]:
    """Read each text under each decimal mark, or give NaN. A time is read as seconds."""
    bare, seconds = _bare(pl.lit(tidy)), _seconds(pl.lit(tidy))
    values = pl.select(_parsed(bare, mark).fill_null(seconds).alias(mark) for mark in MARKS)
    return {mark: values[mark].to_numpy() for mark in MARKS}


def units(tidy: pl.Series) -> Array:
    """Return the sign that each number is written with, or "" if it has none."""
    text = pl.lit(tidy)
    sign = text.str.extract(f"({CURRENCY}|{PERCENT})").fill_null("")
    unit = pl.when(text.str.contains(_CLOCK)).then(pl.lit(TIME)).otherwise(sign)
    return pl.select(unit).to_series().to_numpy()


def _bare(text: pl.Expr) -> pl.Expr:
    """Strip currency signs and brackets from a number. A percent sign becomes an exponent."""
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
    """Read clock times as seconds. Without am or pm the hours may pass 24, as in a duration."""
    clock = pl.when(text.str.contains(_CLOCK)).then(text).str.replace(" ", "", literal=True)
    of_day = pl.coalesce(clock.str.to_time(format, strict=False) for format in _HALF_DAY_FORMATS)
    fields = (clock + ":0").str.split(":").cast(pl.List(pl.Float64), strict=False).list
    elapsed = 3600 * fields.get(0) + 60 * fields.get(1) + fields.get(2)
    return pl.coalesce(of_day.cast(pl.Int64) / 1e9, elapsed)

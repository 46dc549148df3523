"""Numbers as people write them: 1,234.5 and 1.234,5, with currency and percent signs."""

import polars as pl

_CURRENCY = r"(?:us\$|[rca]\$|\p{Sc}|usd|eur|gbp|chf|jpy|cad|aud|inr|sek|nok|dkk|pln|kr\.?|zł)"
MARKS = (".", ",")


def bare(text: pl.Series) -> pl.Series:
    """Tidy text without what decorates a number. A percent sign becomes an exponent."""
    for pattern, replacement in (
        (r"^'|^=\"(.*)\"$", "$1"),  # How spreadsheets mark a number as text.
        (r"[−–]", "-"),
        (rf"^([-+(]?) ?{_CURRENCY} ?| ?{_CURRENCY}(\)?)$", "$1$2"),
        (r"^\((.*)\)$|^([0-9.,]+)-$", "-$1$2"),
        (r" ?%$", "e-2"),
    ):
        text = text.str.replace(pattern, replacement)
    return text


def parse(bare_text: pl.Series, mark: str) -> pl.Series:
    """The values under one decimal mark; null where a cell is no finite number under it."""
    group = "," if mark == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    whole = grouped if mark == "." else grouped.split("|")[0]
    valid = bare_text.str.contains(rf"^[-+]?(?:\d*|{whole})(?:[{mark}]\d*)?(?:e[-+]?\d+)?$")
    plain = bare_text.str.replace_all(rf"[{group} '’]", "").str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    return values.set(~(valid & values.is_finite()).fill_null(False), None)


def plain(column: pl.Series) -> pl.Series | None:
    """The quick path: the values, if they are as programs write them and no dot is in doubt."""
    values = column.cast(pl.Float64, strict=False)
    if (
        values.null_count() > column.null_count() + (column == "").sum()
        or not values.is_finite().all()
    ):
        return None
    dotted = column.filter(column.str.contains(".", literal=True))
    return (
        None if len(dotted) and dotted.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").all() else values
    )


def currencies(text: pl.Series) -> list[str]:
    return sorted(text.str.extract(f"({_CURRENCY})").drop_nulls().unique())

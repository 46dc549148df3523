"""Dates and times, in the common spellings."""

import polars as pl

ORDERS = ("ymd", "dmy", "mdy")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_GAP = r"(?:st|nd|rd|th)?(?:[-/]|[.,]? |\.)"
_PATTERN = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>\d{{1,4}}|{_NAME}){_GAP}(?<b>\d\d?|{_NAME}){_GAP}(?<c>\d{{1,4}})"
    r"(?:(?:t|,? )(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-6]\d(?:\.\d+)?))?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?<zone>[-+]\d\d):?(?<zone_minute>\d\d)?)?)?$"
)


def split(text: pl.Series) -> pl.DataFrame:
    """The fields of each tidy cell that looks like a date."""
    text = text.str.replace(r"^(\d{4}-(?:0[1-9]|1[0-2]))$", "$1-01")
    return text.str.extract_groups(_PATTERN).struct.unnest()


def parse(fields: pl.DataFrame, order: str) -> pl.Series:
    """The values under one order; null where a cell is no date under it.

    A four-digit year in front, or a month's name, settles a cell's order by itself.
    """
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    year_first = (a.str.contains(r"^\d{4}$")) | (pl.lit(order == "ymd") & (c.str.len_chars() < 4))
    month_first = a.str.contains("^[a-z]") | (pl.lit(order == "mdy") & b.str.contains(r"^\d"))
    year = pl.when(year_first).then(a).when(pl.lit(order != "ymd")).then(c)
    month = pl.when(month_first & ~year_first).then(a).otherwise(b)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)

    century = pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    digits = year.str.len_chars()
    year = pl.when(digits == 2).then(century + year).when(digits == 4).then(year)
    month = month.str.slice(0, 3).replace(_MONTHS, [str(m) for m in range(1, 13)])
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)

    hour, minute, second, zone, zone_minute = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    seconds = 3600 * (hour - zone) + 60 * (minute - zone.sign() * zone_minute) + second
    milliseconds = date.cast(pl.Int64) * 86_400_000 + (1000 * seconds).round().cast(pl.Int64)
    return fields.select(milliseconds.cast(pl.Datetime("ms"))).to_series()

"""Gaps and categories, however they are spelled."""

import polars as pl

GAPS = ("", "?", "na", "n/a", "null", "nan", "#n/a", "<na>", "\\n")
_GAPS_AMONG_NUMBERS = (*GAPS, "none", "nat", "n.a.", "-", "--", "–", "—", ".")


def tidy(column: pl.Series, gaps: tuple[str, ...] = _GAPS_AMONG_NUMBERS) -> pl.Series:
    """Lower-case text with single spaces, and null for gaps."""
    text = pl.col("cell").cast(pl.String).str.normalize("NFKC").str.to_lowercase()
    text = (
        text.str.replace_all(r"[\u200b\ufeff]", "").str.replace_all(r"\s+", " ").str.strip_chars()
    )
    frame = column.to_frame("cell").select(text)
    kept = pl.when(~pl.col("cell").is_in(gaps)).then(pl.col("cell"))
    return frame.select(kept).to_series().alias(column.name)


def categories(column: pl.Series) -> pl.Series:
    """One key for ``Yes``, ``yes`` and `` yes ``, and one for ``1``, ``+1`` and ``1.0``."""
    column = column.cast(pl.String)
    spellings = column.unique().drop_nulls()
    keys = tidy(spellings, GAPS).str.replace(r"^\+?(-?[0-9]+)(?:\.0+|,00?)?$", "$1")
    return column.replace(spellings, keys) if len(spellings) else column


def first_row(mask: pl.Series) -> int:
    return int(mask.arg_true()[0])

"""How one typed column becomes features."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from costspan.arrays import Array, require


@dataclass(frozen=True)
class NumberCode:
    """A standardised value, with gaps at the median and, if training had any, an indicator."""

    fill: float
    centre: float
    scale: float
    marks_gaps: bool

    def __post_init__(self) -> None:
        require(self.scale > 0, "scale")

    @classmethod
    def fit(cls, values: pl.Series) -> "NumberCode":
        known = values.drop_nulls().to_numpy()
        fill = float(np.median(known)) if len(known) else 0.0
        filled = values.fill_null(fill).to_numpy()
        scale = float(filled.std()) if np.ptp(filled) else 0.0
        return cls(fill, float(filled.mean()), scale or 1.0, len(known) < len(values))

    def names(self, column: str) -> list[str]:
        return [column, f"{column} is missing"] if self.marks_gaps else [column]

    def write(self, values: pl.Series, out: Array) -> None:
        out[:, 0] = (values.fill_null(self.fill).to_numpy() - self.centre) / self.scale
        if self.marks_gaps:
            out[:, 1] = values.is_null().to_numpy()


@dataclass(frozen=True)
class CategoryCode:
    """An indicator for each of the first ``width`` categories. A gap is the category "".

    If there are more, one further column holds how common each category is.
    """

    keys: list[str] = field(repr=False)
    counts: Array = field(repr=False)
    width: int

    def __post_init__(self) -> None:
        require(self.counts.shape == (len(set(self.keys)),) == (len(self.keys),), "categories")
        require(
            isinstance(self.keys, list) and all(isinstance(k, str) for k in self.keys), "categories"
        )
        require(0 < self.width <= len(self.keys) and (self.counts > 0).all(), "categories")

    @classmethod
    def fit(cls, values: pl.Series, most: int) -> "CategoryCode":
        tally = values.fill_null("").alias("key").value_counts()
        tally = tally.sort(["count", "key"], descending=[True, False])
        return cls(tally["key"].to_list(), tally["count"].to_numpy(), min(len(tally), most))

    def names(self, column: str) -> list[str]:
        names = [
            f"{column}={key}" if key else f"{column} is missing" for key in self.keys[: self.width]
        ]
        return [*names, f"{column} frequency"] if len(self.keys) > self.width else names

    def places(self, values: pl.Series) -> Array:
        """Each value's position among the keys, or -1 if training never saw it."""
        known = values.fill_null("").cast(pl.Enum(self.keys), strict=False)
        return known.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()

    def write(self, values: pl.Series, out: Array) -> None:
        places = self.places(values)
        rows = np.flatnonzero((places >= 0) & (places < self.width))
        out[rows, places[rows]] = 1.0
        if len(self.keys) > self.width:
            out[:, -1] = np.log1p(np.r_[self.counts, 0][places]) / np.log1p(self.counts[0])

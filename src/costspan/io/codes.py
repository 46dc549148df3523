"""How one typed column becomes features."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from costspan.arrays import Array, require
from costspan.io.cells.written import distinct_texts, factorised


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
        floats = values.to_numpy()
        ordered = np.sort(floats)
        known = int(ordered.searchsorted(np.nan))  # NaN sorts last.
        if not known:
            return cls(0.0, 0.0, 1.0, len(floats) > 0)
        fill = float(ordered[(known - 1) // 2] + ordered[known // 2]) / 2
        has_gaps, varies = known < len(floats), ordered[0] < ordered[known - 1]
        filled = np.where(np.isnan(floats), fill, floats) if has_gaps else floats
        centre = float(filled.sum()) / len(filled)
        scale = math.sqrt(np.square(filled - centre).sum() / len(filled)) if varies else 0.0
        return cls(fill, centre, scale or 1.0, has_gaps)

    def names(self, column: str) -> list[str]:
        return [column, f"{column} is missing"] if self.marks_gaps else [column]

    def write(self, values: pl.Series, out: Array) -> None:
        floats = values.to_numpy()
        gaps = np.isnan(floats)
        out[:, 0] = (np.where(gaps, self.fill, floats) - self.centre) / self.scale
        if self.marks_gaps:
            out[:, 1] = gaps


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
        keys, places = factorised(values)
        counts = np.bincount(places).astype(np.uint32)
        order = sorted(range(len(keys)), key=lambda k: (-int(counts[k]), keys[k]))
        return cls([keys[k] for k in order], counts[order], min(len(keys), most))

    @property
    def marks_gaps(self) -> bool:
        return "" in self._places

    def names(self, column: str) -> list[str]:
        names = [
            f"{column}={key}" if key else f"{column} is missing" for key in self.keys[: self.width]
        ]
        return [*names, f"{column} frequency"] if len(self.keys) > self.width else names

    def places(self, values: pl.Series) -> Array:
        """Each value's position among the keys, or -1 if training never saw it."""
        distinct, places = factorised(values)
        return np.array([self._places.get(key, -1) for key in distinct], int)[places]

    def _count_unseen(self, values: pl.Series) -> int:
        """A gap is not counted, even if training had none."""
        if all(key is None or key in self._places for key in distinct_texts(values)):
            return 0
        unseen_gaps = 0 if self.marks_gaps else values.null_count()
        return int(np.count_nonzero(self.places(values) < 0)) - unseen_gaps

    @cached_property
    def _places(self) -> dict[str, int]:
        """Spreadsheets drop a code's leading zeros, so it is found without them too."""
        places = {key: place for place, key in enumerate(self.keys)}
        unpadded = {key: key.lstrip("0") or "0" for key in self.keys if key.isdecimal()}
        claims = Counter(unpadded.values())
        return places | {bare: places[key] for key, bare in unpadded.items() if claims[bare] == 1}

    def write(self, values: pl.Series, out: Array) -> None:
        places = self.places(values)
        rows = np.flatnonzero((places >= 0) & (places < self.width))
        out[rows, places[rows]] = 1.0
        if len(self.keys) > self.width:
            out[:, -1] = np.log1p(np.r_[self.counts, 0][places]) / np.log1p(self.counts[0])

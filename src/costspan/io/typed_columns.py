"""Rows as a fitted encoder has read them, before it scales numbers and spreads out categories."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from costspan.arrays import Array
from costspan.io.codes import Codes
from costspan.io.limits import check_memory


@dataclass(frozen=True, repr=False, eq=False)
class TypedColumns:
    """The default reads ``values``. To anything else this is the encoded matrix, made on demand."""

    values: Array
    """A column for each code. Numbers are in their own units, with NaN for a gap if training had
    any. A category is its place among the keys, or -1 if it is unseen."""
    codes: Codes

    @classmethod
    def of(cls, values: Array, codes: Codes) -> Self:
        """From values in which every gap is NaN, which are changed in place."""
        if (gaps := np.isnan(values)).any():
            np.copyto(values, [code._gap for code in codes.values()], where=gaps)
        return cls(values, codes)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<TypedColumns: {len(self):,} rows of {len(self.codes):,} columns>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), sum(code._size for code in self.codes.values())

    def __getitem__(self, key: object) -> "TypedColumns | Array":
        """Whole rows stay typed. Any other part is taken from the matrix."""
        rows, *rest = key if isinstance(key, tuple) else (key,)
        takes_all_columns = all(
            k is ... or (isinstance(k, slice) and k == slice(None)) for k in rest
        )
        if takes_all_columns and (values := self.values[rows]).ndim == 2:
            return replace(self, values=values)
        return np.asarray(self)[(rows, *rest)]

    def __getattr__(self, name: str) -> object:
        """A released pipeline put out the matrix itself, so its attributes are still here."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        rows, width = self.shape
        check_memory(8 * rows * width, f"{rows:,} rows of {width:,} features")
        matrix, start = np.zeros((rows, width)), 0
        for code, column in zip(self.codes.values(), self.values.T, strict=True):
            code._write(column, matrix[:, start : start + code._size])
            start += code._size
        return np.asarray(matrix, dtype)

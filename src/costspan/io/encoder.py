"""From a data frame with text and gaps to a numeric matrix."""

from typing import Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Values
from costspan.exceptions import InputError, notify
from costspan.io.cells.guessing import Given, guess_types
from costspan.io.cells.names import find_columns
from costspan.io.cells.novelties import Novelties
from costspan.io.cells.reading import Cells, as_floats, ignored_columns
from costspan.io.codes import CategoryCode, NumberCode
from costspan.io.frames import Input, as_cells
from costspan.io.leaks import warn_of_leaks
from costspan.io.limits import check_memory
from costspan.io.sparse_encoder import SparseEncoder  # noqa: F401  (Released dumps refer to it here.)
from costspan.validation import all_or_nothing, check_count


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a pandas or polars frame, a dict or a list of dicts into a scaled numeric matrix.

    Numbers and dates are standardised, and categories become indicators. Text is parsed as the
    command line parses it. Constants, identifiers and free text are left out, with a notice. A
    column of numbers counts as an identifier only if it counts the rows, or is unique and named
    like an ID or an index.

    Parameters
    ----------
    types : dict or None
        Column name to ``"number"``, ``"date"``, ``"category"``, ``"ignore"``, or ``"use"`` to keep
        a column that would be left out.
    decimal : {".", ","} or None
        The decimal mark. Needed only where the text allows two readings.
    date_order : {"ymd", "dmy", "mdy"} or None
        The order of year, month and day. Needed only where the text allows two readings.
    max_categories : int
        The most indicators for one column.

    Attributes
    ----------
    features_ : list of str
        The columns that are used.
    ignored_ : dict
        The others, each with the reason.
    types_ : dict
        How each column is read.

    Examples
    --------
    >>> rows = [{"age": 30, "city": "Oslo"}, {"city": "Rome"}, {"age": 50, "city": "oslo"}]
    >>> TableEncoder().fit(rows).get_feature_names_out().tolist()
    ['age', 'age is missing', 'city=oslo', 'city=rome']
    """

    def __init__(
        self,
        *,
        types: Given | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        max_categories: int = 50,
    ) -> None:
        self.types = types
        self.decimal = decimal
        self.date_order = date_order
        self.max_categories = max_categories

    def fit(self, X: Input, y: Values | None = None) -> Self:
        """Find each column's type, scale and categories.

        Parameters
        ----------
        X : data frame, array or list of dicts
            The training rows.
        y : array-like of shape (n_rows,) or None
            Used only to give a notice of any column that alone separates the classes.

        Returns
        -------
        self
        """
        cells = self._cells(X)
        frame = cells.frame
        if frame.is_empty():
            raise InputError(f"X has shape {frame.shape}. Give at least one row and one column.")
        most = check_count(self.max_categories, "max_categories")
        wishes = {str(name): wish for name, wish in (self.types or {}).items()}
        with all_or_nothing(self):
            self.types_ = guess_types(cells, wishes)
            self.feature_names_in_ = np.array(frame.columns, object)
            self.n_features_in_ = frame.width
            self._report_left_out(wishes)
            parsed = self.parse(cells)
            self.codes_ = {values.name: _code_for(values, most) for values in parsed}
        if y is not None:
            warn_of_leaks(parsed, y)
        return self

    def _report_left_out(self, wishes: Given) -> None:
        remedy = "Keep one with TableEncoder(types={name: 'use'})."
        if not self.features_:
            raise InputError(f"No column is usable: {self.ignored_}. {remedy}")
        unasked = [f"{name!r} ({why})" for name, why in self.ignored_.items() if name not in wishes]
        if unasked:
            notify(f"Columns left out: {', '.join(unasked)}. {remedy}")

    @property
    def features_(self) -> list[str]:
        """The columns that are used."""
        return [name for name, type_ in self.types_.items() if type_.kind != "ignore"]

    @property
    def ignored_(self) -> dict[str, str]:
        """The columns that are left out, each with the reason."""
        return ignored_columns(self.types_)

    def transform(self, X: Input) -> Array:
        """Encode rows. Columns are found by name, and others are ignored.

        Parameters
        ----------
        X : data frame, array, dict or list of dicts
            The rows.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
        """
        return self._matrix(X)

    def _matrix(self, X: Input) -> Array:
        """Always an array, whereas scikit-learn's ``set_output`` can make ``transform`` a frame."""
        check_is_fitted(self)
        cells = self._cells(X)
        parsed = self.parse(cells)
        of_file = cells.conventions.novelties
        novelties = of_file or Novelties()
        novelties.rows += len(parsed)
        novelties.unseen.update(self.unseen(parsed))
        for values in parsed:
            if values.has_nulls():
                novelties.gaps[values.name] += values.null_count()
                if self.codes_[values.name].marks_gaps:
                    novelties.had_gaps.add(values.name)
        if of_file is None:
            novelties.report()
        return self.encode(parsed)

    def _cells(self, X: Input) -> Cells:
        return as_cells(X, self.decimal, self.date_order)

    def parse(self, cells: Cells) -> pl.DataFrame:
        """The first half of ``transform``: find the used columns, and read them as in training.

        Parameters
        ----------
        cells : Cells
            A frame with what is known of its conventions.

        Returns
        -------
        polars.DataFrame
            Floats, and the keys of categories.
        """
        found = find_columns(self.features_, cells.frame.columns).items()
        return pl.DataFrame(
            [as_floats(cells.read(at, self.types_[name])).alias(name) for name, at in found]
        )

    def unseen(self, parsed: pl.DataFrame) -> dict[str, int]:
        """Count the cells that hold a category that training never saw.

        Parameters
        ----------
        parsed : polars.DataFrame
            From :meth:`parse`.

        Returns
        -------
        dict
            The count for each column that has any.
        """
        counts = {
            name: code._count_unseen(parsed.get_column(name))
            for name, code in self.codes_.items()
            if isinstance(code, CategoryCode)
        }
        return {name: count for name, count in counts.items() if count}

    def encode(self, parsed: pl.DataFrame) -> Array:
        """The second half of ``transform``: scale the numbers and spread out the categories.

        Parameters
        ----------
        parsed : polars.DataFrame
            From :meth:`parse`.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
        """
        widths = [len(code.names(name)) for name, code in self.codes_.items()]
        check_memory(
            8 * len(parsed) * sum(widths), f"{len(parsed):,} rows of {sum(widths):,} features"
        )
        matrix = np.zeros((len(parsed), sum(widths)))
        ends = np.cumsum(widths).tolist()
        for (name, code), width, end in zip(self.codes_.items(), widths, ends, strict=True):
            code.write(parsed.get_column(name), matrix[:, end - width : end])
        return matrix

    def get_feature_names_out(self, input_features: Values | None = None) -> Array:
        """The name of each column that ``transform`` puts out.

        Parameters
        ----------
        input_features : array-like or None
            Ignored. It is there for scikit-learn's sake.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        return np.array([n for name, code in self.codes_.items() for n in code.names(name)], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _code_for(values: pl.Series, most_categories: int) -> NumberCode | CategoryCode:
    if values.dtype == pl.String:
        return CategoryCode.fit(values, most_categories)
    return NumberCode.fit(values)

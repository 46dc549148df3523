"""The transformers that turn a data frame, or a sparse matrix, into numeric features."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Matrix, Values
from costspan.exceptions import InputError, current_audience, notify
from costspan.preprocessing.cells.column_type import ignored_columns
from costspan.preprocessing.cells.guessing import FREE_TEXT, GivenTypes, guess_types
from costspan.preprocessing.cells.reading import Cells, as_floats
from costspan.preprocessing.column_reader import ColumnReader, values_of
from costspan.preprocessing.column_sampler import ColumnSampler
from costspan.preprocessing.frames import Input, as_cells, counting_warnings
from costspan.preprocessing.free_text import TextCode, Texts, Words
from costspan.preprocessing.leaks import find_leaks, leak_notices
from costspan.preprocessing.reference_profile import UNSEEN, ReferenceProfile, sampled_rows
from costspan.preprocessing.typed_columns import (
    CategoryCode,
    Code,
    Codes,
    DateCode,
    NumberCode,
    TypedColumns,
)
from costspan.runtime.forks import outside_fork
from costspan.validation import all_or_nothing, check_count

_MOST_CLASSES = 20


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a pandas or polars frame, a dict or a list of dicts into a scaled numeric matrix.

    Numbers and dates are standardised, and categories become indicators. Text is parsed as the
    command line parses it. Constants, identifiers and free text are left out, with a notice. A
    column of numbers counts as an identifier only if it counts the rows, or is unique and named
    like an ID or an index.

    As the ``encoder`` of a :class:`CostSpanClassifier` it keeps free text too, because that
    classifier learns from the words. The matrix still has no feature for them.

    Parameters
    ----------
    types : dict or None
        Column name to ``"number"``, ``"date"``, ``"category"``, ``"text"``, ``"ignore"``, or
        ``"use"`` to keep a column that would be left out.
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

    _keeps_text = False

    def __init__(
        self,
        *,
        types: GivenTypes | None = None,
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
            For a notice of any column that alone separates the classes, and for the summaries
            that a model's ``monitor`` compares with. It has no effect on the encoding.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            learn = partial(self._learn, X, y)
            self.__dict__.update(learn() if isinstance(X, Cells) else outside_fork(learn))
        return self

    def _learn(self, X: Input, y: Values | None) -> dict[str, object]:
        """Fit, and return the attributes, since this may run in a forked process's helper."""
        cells = as_cells(X, self.decimal, self.date_order)
        frame = cells.frame
        if frame.is_empty():
            raise InputError(f"X has shape {frame.shape}. Give at least one row and one column.")
        most = check_count(self.max_categories, "max_categories")
        requested = {str(name): request for name, request in (self.types or {}).items()}
        self.types_ = types = guess_types(cells, requested, self._keeps_text)
        self.feature_names_in_ = np.array(frame.columns, object)
        self.n_features_in_ = frame.width
        self._report_left_out(requested)
        parsed = pl.DataFrame([as_floats(cells.read(n, types[n])) for n in self.features_])
        words, codes = {}, dict[str, Code]()
        for values in parsed:
            name, kind = values.name, types[values.name].kind
            if kind == "text":
                words[name] = Words.from_cells(values.to_list())
                codes[name] = TextCode.fit(words[name])
            elif kind == "category":
                codes[name] = CategoryCode.fit(values, most)
            else:
                codes[name] = (DateCode if kind == "date" else NumberCode).fit(values)
                types[name] = types[name].with_range(values.to_numpy())
        columns = _with_texts(values_of(parsed, _without_text(codes)), codes, words)
        self.reference_profile_, self.codes_ = _fit_reference_profile(columns, y)
        if current_audience().wants_notices and (labels := np.asarray(y)).shape == (len(parsed),):
            for notice in leak_notices(find_leaks(columns, list(codes), labels)):
                notify(notice)
        return self.__dict__

    def _report_left_out(self, requested: GivenTypes) -> None:
        remedy = "Keep one with TableEncoder(types={name: 'use'})."
        if FREE_TEXT in self.types_.values():
            remedy += " Only a CostSpanClassifier that gets the table itself learns from free text."
        if not self.features_:
            raise InputError(f"No column is usable: {self.ignored_}. {remedy}")
        unasked = [f"{k!r} ({why})" for k, why in self.ignored_.items() if k not in requested]
        if unasked:
            notify(f"Columns left out: {', '.join(unasked)}. {remedy}", bears_on_result=False)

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
        return np.asarray(read_typed(self, X))

    def parse(self, cells: Cells) -> pl.DataFrame:
        """Find the used columns and read them as in training, as ``transform`` does first.

        Parameters
        ----------
        cells : Cells
            A frame with what is known of its conventions.

        Returns
        -------
        polars.DataFrame
            Floats, and the keys of categories. Free text is left out.
        """
        return reader_for(self).parsed(cells, list(_without_text(self.codes_)))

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
        codes = _without_text(self.codes_)
        return _count_unseen(values_of(parsed, codes), codes)

    def encode(self, parsed: pl.DataFrame) -> Array:
        """Scale the numbers and one-hot encode the categories, as ``transform`` does second.

        Parameters
        ----------
        parsed : polars.DataFrame
            From :meth:`parse`.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
        """
        codes = _without_text(self.codes_)
        return np.asarray(TypedColumns(values_of(parsed, codes), codes).filled())

    def get_feature_names_out(self, input_features: Values | None = None) -> Array:
        """Return the name of each column that ``transform`` puts out.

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
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


class ColumnEncoder(TableEncoder, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A ``TableEncoder`` that puts out typed columns, for the default at a pipeline's end."""

    _keeps_text = True

    def transform(self, X: Input) -> TypedColumns:  # type: ignore[override]
        return read_typed(self, X)

    def fit_transform(self, X: Input, y: Values | None = None) -> TypedColumns:
        return self.fit(X, y).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since a frame of features would lose what the default needs."""
        return self


def keep_free_text(encoder: TableEncoder) -> TableEncoder:
    """Make an unfitted encoder keep free text, for a classifier that learns from it. Return it."""
    encoder._keeps_text = True  # noqa: SLF001
    return encoder


def reader_for(encoder: TableEncoder) -> ColumnReader:
    """Return the reader of the encoder's column types. Before fitting, it has only conventions."""
    return ColumnReader(getattr(encoder, "types_", {}), encoder.decimal, encoder.date_order)


def read_unfilled(encoder: TableEncoder, X: Input) -> TypedColumns:
    """Read the used columns, with NaN for every missing value.

    X may lack a column of free text, if the model has some other column to decide by.
    """
    if not hasattr(encoder, "codes_"):  # scikit-learn's check takes as long as reading a row.
        check_is_fitted(encoder)
    reader, codes, others = reader_for(encoder), encoder.codes_, _without_text(encoder.codes_)
    texts = {name: reader.texts(X, name) for name in codes if name not in others}
    words = {name: Words.from_cells(cells) for name, cells in texts.items() if cells is not None}
    if others:
        return _with_texts(reader.values(X, others), codes, words)
    return _with_texts(np.empty((len(reader.written(X, list(codes))[0]), 0)), codes, words)


def read_typed(encoder: TableEncoder, X: Input) -> TypedColumns:
    """Read the used columns, with a notice of whatever is new in them."""
    if isinstance(X, TypedColumns) and X.codes is encoder.codes_:  # They were read before.
        return X
    columns = read_unfilled(encoder, X)
    values, codes, names = columns.profiled, encoder.codes_, list(encoder.codes_)
    with counting_warnings(X, len(values)) as input_warnings:
        input_warnings.unseen.update(_count_unseen(values, codes))
        missing = input_warnings.count_missing(codes, values)
        input_warnings.had_missing.update(name for name in missing if codes[name].marks_missing)
        for j, code in enumerate(codes.values()):
            if isinstance(code, TextCode) and not len(columns.texts[j].ids):
                input_warnings.absent.add(names[j])
            elif isinstance(code, DateCode) and code.has_times:
                input_warnings.with_times[names[j]] += int(np.count_nonzero(values[:, j] % 1 > 0))
        if encoder.reference_profile_ is not None:
            dates = {name for name, type_ in encoder.types_.items() if type_.kind == "date"}
            encoder.reference_profile_.note_unusual(
                input_warnings, names, values, dates, columns.texts
            )
    return columns.filled() if missing else columns


def reread_typed(encoder: TableEncoder, X: Input) -> TypedColumns:
    """Read the used columns of rows whose notices are given elsewhere."""
    return read_unfilled(encoder, X).filled()


def _without_text(codes: Codes) -> Codes:
    return {name: code for name, code in codes.items() if not isinstance(code, TextCode)}


def _with_texts(others: Array, codes: Codes, words: Mapping[str, Words]) -> TypedColumns:
    """Put the columns of free text among the others. One that ``words`` lacks has no texts."""
    if others.shape[1] == len(codes):
        return TypedColumns(others, codes)
    values: Array = np.full((len(others), len(codes)), np.nan)
    texts: dict[int, Texts] = {}
    for j, (name, code) in enumerate(codes.items()):
        if not isinstance(code, TextCode):
            values[:, j] = others[:, j - len(texts)]
        elif name in words:
            values[:, j], texts[j] = code.encode(words[name])
        else:
            _, texts[j] = code.encode(Words.from_cells([]))
    return TypedColumns(values, codes, texts)


def _count_unseen(values: Array, codes: Codes) -> dict[str, int]:
    counts = zip(codes.items(), (values == UNSEEN).sum(axis=0).tolist(), strict=True)
    return {name: n for (name, code), n in counts if n and isinstance(code, CategoryCode)}


def _fit_reference_profile(
    columns: TypedColumns, y: Values | None
) -> tuple[ReferenceProfile, Codes]:
    """Summarise the training columns, for monitoring and for reasons.

    The codes are returned too, since those of free text now hold the texts of the background.
    """
    rows, codes = sampled_rows(*columns.values.shape), dict(columns.codes)
    sample = replace(columns, values=columns.values[rows])
    values = sample.profiled.copy()
    is_category = np.array([isinstance(code, CategoryCode) for code in codes.values()])
    for code, column in zip(codes.values(), values.T, strict=True):
        if isinstance(code, CategoryCode):
            # A new row is of an unseen category about as often as a training row was the only one
            # of its own. Those come last among the keys.
            column[column >= np.count_nonzero(code.counts > 1)] = UNSEEN
    classes = _class_numbers(y, len(columns), rows)
    profile = ReferenceProfile.from_values(values, is_category, classes, ColumnSampler(sample))
    background = profile.background.values
    for j, (name, code) in enumerate(columns.codes.items()):
        if isinstance(code, TextCode):
            codes[name] = code = code.with_background(columns.texts[j].weights_of(background[:, j]))
            background[:, j] = np.where(
                np.isnan(background[:, j]), np.nan, code.background_texts.ids
            )
    return replace(profile, background=background), codes


def _class_numbers(y: Values | None, count: int, rows: Array) -> Array:
    """Number the classes of some of ``count`` rows. All are zero unless y holds classes."""
    labels = np.asarray(y)
    if labels.shape == (count,):
        with suppress(TypeError):  # They cannot be sorted.
            classes, numbers = np.unique(labels[rows], return_inverse=True)
            if len(classes) <= _MOST_CLASSES:
                return numbers
    return np.zeros(len(rows), int)


class SparseEncoder(TransformerMixin, BaseEstimator):
    """Keeps the sparse columns that training uses, scaled to at most 1. Later widths may differ."""

    def fit(self, X: Matrix, y: Values | None = None) -> Self:
        rows = sp.csr_array(X)
        self.columns_, index = np.unique(rows.indices[rows.data != 0], return_inverse=True)
        if not len(self.columns_):
            raise InputError(
                "Every feature is zero in every row, so there is nothing to learn from."
            )
        self.scale_ = np.zeros(len(self.columns_))
        np.maximum.at(self.scale_, index, np.abs(rows.data[rows.data != 0]))
        return self

    def transform(self, X: Matrix) -> Matrix:
        cells = sp.coo_array(X)
        index = np.searchsorted(self.columns_, cells.col).clip(max=len(self.columns_) - 1)
        kept = self.columns_[index] == cells.col
        values = cells.data[kept] / self.scale_[index[kept]]
        shape = X.shape[0], len(self.columns_)
        return sp.csr_array((values, (cells.row[kept], index[kept])), shape)

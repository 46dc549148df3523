"""What every costspan classifier shares: its input, its costs, and one sign convention."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_random_state, column_or_1d, get_tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from costspan.arrays import Array, Features, Label, Matrix, Seed, Values, is_sparse
from costspan.costs import COST_NAMES, CostForm, CostSpan
from costspan.docstrings import with_shared_parameters
from costspan.estimators.inputs import as_trained_frame, as_trained_numbers, labelled_rows
from costspan.estimators.settings import check_settings, setting
from costspan.exceptions import InputError, notify
from costspan.io.encoder import TableEncoder
from costspan.io.frames import (
    Frame,
    Input,
    as_cells,
    index_of,
    is_records,
    needs_encoding,
    result_table,
)
from costspan.metrics.profile import Confusion
from costspan.rows import Rows
from costspan.rows.splits import FOLDS, Folds
from costspan.runtime.parallel import check_jobs, serial_blas
from costspan.solver.kernels import AS_MATRIX
from costspan.validation import all_or_nothing, check_finite, check_labels


def _check_encoder(value: object, name: str) -> None:
    if not isinstance(value, TableEncoder):
        raise InputError(
            f"{name}={value!r} is not a TableEncoder. Put any other transformer before the "
            "classifier, in a pipeline."
        )


@dataclass(kw_only=True, repr=False, eq=False)
class CostClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Subclasses give ``_fit`` and ``_margin``, in which positive always means ``pos_label``.

    Parameters are dataclass fields: the generated ``__init__`` is just what scikit-learn asks
    for, and a subclass lists only the parameters that it adds.
    """

    _scales_features: ClassVar[bool] = False

    fn_cost: CostForm = 1.0
    fp_cost: CostForm = 1.0
    tp_cost: float = 0.0
    tn_cost: float = 0.0
    pos_label: Label | None = None
    encoder: TableEncoder | None = setting(None, _check_encoder)
    cv: Folds = FOLDS
    n_jobs: int | None = setting(None, check_jobs)
    random_state: Seed = 0
    verbose: int = 0

    @with_shared_parameters
    def fit(
        self,
        X: Features,
        y: Values,
        sample_weight: Values | None = None,
        groups: Values | None = None,
        time: Values | None = None,
    ) -> Self:
        """Train for the costs. If that fails, the model stays as it was.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        self
        """
        with all_or_nothing(self), serial_blas():
            self.span_ = self._span()
            check_settings(self)
            if y is None:
                raise InputError(
                    f"{type(self).__name__} requires y to be passed, but the target y is None."
                )
            self.encoder_ = self._encoder_for(X)
            if self.encoder_ is None:
                X = self._unencoded(X, reset=True)
            rows = labelled_rows(X, _class_labels(y), self.pos_label, sample_weight, groups, time)
            if self.encoder_ is not None:
                rows = rows.with_features(self._fit_encoder(self.encoder_, rows))
            self.classes_, self.pos_label_ = rows.classes, rows.pos_label
            self._fit(rows, seed=int(check_random_state(self.random_state).randint(2**31 - 1)))
        return self

    def predict(self, X: Features) -> Array:
        """The label to act on for each row.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._labels_of(self.flag_score(X))

    def decide(self, X: Features) -> Frame:
        """The table that ``costspan predict`` writes.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        data frame
            Of pandas, with X's index, if X is pandas, and otherwise of polars. It has
            ``prediction`` and ``score``, which is :meth:`flag_score`. Calibrated models add the
            ``probability`` of ``pos_label``, ``break_even_ratio`` and ``depends_on_cost``.
        """
        return result_table(self._decisions(X), index_of(X))

    def flag_score(self, X: Features) -> Array:
        """A score that is positive exactly where ``predict`` gives ``pos_label``.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        margin = self._margin(self._features(X))
        # A tie is never flagged, whichever class sorts first.
        return np.where(margin == 0, -np.finfo(float).tiny, margin)

    def decision_function(self, X: Features) -> Array:
        """A score that is positive exactly where ``predict`` gives ``classes_[1]``.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.flag_score(X) * self._side

    @abstractmethod
    def _fit(self, rows: Rows, seed: int) -> None: ...

    @abstractmethod
    def _margin(self, X: Matrix) -> Array: ...

    def _decisions(self, X: Features) -> dict[str, Array]:
        scores = self.flag_score(X)
        return {"prediction": self._labels_of(scores), "score": scores}

    def _labels_of(self, flag_scores: Array) -> Array:
        return self.classes_[np.where(flag_scores > 0, self._pos_column, 1 - self._pos_column)]

    def _span(self) -> CostSpan:
        return CostSpan(self.fn_cost, self.fp_cost, self.tp_cost, self.tn_cost)

    @property
    def _pos_column(self) -> int:
        return self.classes_.tolist().index(self.pos_label_)

    @property
    def _side(self) -> float:
        return 1.0 if self._pos_column else -1.0

    @property
    def _wraps_estimator(self) -> bool:
        return getattr(self, "estimator", None) is not None

    def _encoder_for(self, X: Input) -> TableEncoder | None:
        """The unfitted encoder that training on X would use."""
        if self.encoder is not None:
            return clone(self.encoder)
        return TableEncoder() if not self._wraps_estimator and needs_encoding(X) else None

    def _fit_encoder(self, encoder: TableEncoder, rows: Rows) -> Array:
        encoder.fit(rows.X, rows.positive)
        self.n_features_in_ = encoder.n_features_in_
        self.feature_names_in_ = encoder.feature_names_in_
        if self.encoder is None and not self._scales_features:
            notify(
                "X has text, categories, dates or gaps, so it is encoded, and its numbers are "
                "scaled too. Pass encoder=TableEncoder(...) to choose how."
            )
        return encoder._matrix(rows.X)

    def _features(self, X: Input) -> Any:
        """A matrix or, for a wrapped estimator, whatever that takes."""
        check_is_fitted(self)
        if self.encoder_ is None:
            return self._unencoded(X, reset=False)
        matrix = self.encoder_._matrix(X)
        if not len(matrix):
            raise InputError("X has no rows. Give at least one.")
        return matrix

    def _unencoded(self, X: Input, reset: bool) -> Features:
        if self._wraps_estimator:
            return self._untouched(X, reset)
        try:
            matrix = validate_data(self, as_trained_numbers(self, X), reset=reset, **AS_MATRIX)
        except ValueError:
            if reset or not hasattr(self, "feature_names_in_") or not needs_encoding(X):
                raise
            # A raw frame for a model of plain numbers: read its columns, or name the bad cell.
            matrix = validate_data(
                self, as_trained_numbers(self, as_cells(X)), reset=False, **AS_MATRIX
            )
        check_finite(matrix)
        return matrix

    def _untouched(self, X: Any, reset: bool) -> Features:
        """The user's estimator knows best what it accepts, so only names and widths are checked."""
        if reset:
            self._trained_on_pandas = is_pandas_dataframe(X)
        elif is_records(X) and hasattr(self, "feature_names_in_"):
            X = as_trained_frame(X, self.feature_names_in_.tolist(), self._trained_on_pandas)
        elif isinstance(X, dict) and is_records(X):
            X = [X]
        if hasattr(X, "__array__") and not hasattr(X, "shape"):
            X = np.asarray(X)
        if reset or len(getattr(X, "shape", ())) == 2:
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X.tocsr() if is_sparse(X) else X

    def _compare_with_constant(self, confusion: Confusion, n_rows: int) -> None:
        """Say so if the decisions behind ``confusion`` are no cheaper than a constant rule."""
        costs = self.span_.central
        rule, constant = confusion.best_constant(costs)
        ours, theirs = confusion.total(costs) / n_rows, constant.total(costs) / n_rows
        if np.isclose(ours, theirs, rtol=1e-9, atol=0):
            notify(
                f"The features do not help at these costs: the model does no better than {rule}."
            )
        elif ours > theirs:
            notify(
                f"At the central costs {rule} is cheaper than this model ({theirs:.4g} against "
                f"{ours:.4g} per row): the features do not help it."
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Fill in what the joblib dumps of release 0.1.0 lack."""
        if "encoder" not in state:
            state = state | {"encoder": None}
            if "span_" in state:
                state |= {"encoder_": None, "_trained_on_pandas": False}
                state["span_"]._arguments = {name: state[name] for name in COST_NAMES}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        takes = tags.input_tags
        takes.sparse = True
        takes.pairwise = getattr(self, "kernel", None) == "precomputed"
        if self.encoder is not None:
            takes.allow_nan = takes.string = True
        elif hasattr(getattr(self, "estimator", None), "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            takes.sparse, takes.allow_nan = inner.sparse, inner.allow_nan
            takes.pairwise = inner.pairwise
        return tags


def _class_labels(y: Values) -> Array:
    labels = np.asarray(y)
    labels = check_labels(column_or_1d(labels, warn=True) if labels.ndim == 2 else labels)
    if labels.dtype.kind != "O" and type_of_target(labels) == "continuous":
        raise InputError(
            f"Unknown label type: y is continuous, with values such as {labels[:3].tolist()}. "
            "Give two class labels."
        )
    return labels

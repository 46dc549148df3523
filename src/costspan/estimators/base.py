"""What every costspan classifier shares: checked input, costs, and one sign convention."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from costspan.arrays import Array, Split
from costspan.costs import CostSpan
from costspan.estimators.splits import make_splits
from costspan.evaluation.profile import Confusion
from costspan.exceptions import InputError, notify
from costspan.runtime.parallel import serial_blas, thread_count
from costspan.validation import Target, check_finite, check_labels, check_length, check_target


@dataclass(frozen=True)
class Training:
    """The checked arguments of ``fit``."""

    X: Any
    target: Target
    groups: Array | None
    cv: Any
    seed: int

    @cached_property
    def splits(self) -> list[Split]:
        return make_splits(self.cv, self.X, self.target, self.groups, self.seed)

    def confusion(self, rows: Array, flagged: Array) -> Confusion:
        return Confusion.of(self.target.positive[rows], flagged, self.target.weight[rows])


@dataclass(kw_only=True, repr=False, eq=False)
class CostClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Subclasses give ``_fit`` and ``_margin``, in which positive always means ``pos_label``.

    Parameters are dataclass fields: the generated ``__init__`` is just what scikit-learn asks
    for, and a subclass lists only the parameters that it adds.
    """

    fn_cost: Any = 1.0
    fp_cost: Any = 1.0
    tp_cost: float = 0.0
    tn_cost: float = 0.0
    pos_label: Any = None
    cv: Any = 5
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train for the costs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            Multiplies each row's costs.
        groups : array-like of shape (n_rows,), optional
            Rows of one group stay in one validation fold.
        """
        span = self._span()
        thread_count(self.n_jobs)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X = self._check_X(X, reset=True)
        y = np.asarray(y)
        y = check_labels(column_or_1d(y, warn=True) if y.ndim == 2 else y)
        check_consistent_length(X, y)
        if y.dtype.kind != "O" and type_of_target(y) == "continuous":
            raise InputError(
                f"Unknown label type: y is continuous, with values such as {y[:3].tolist()}. "
                "Give two class labels."
            )
        target = check_target(y, self.pos_label, sample_weight)
        groups = (
            None
            if groups is None
            else check_length(check_labels(groups, "groups"), len(y), "groups")
        )
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.classes_, self.pos_label_, self.span_ = target.classes, target.pos_label, span
        with serial_blas():
            self._fit(Training(X, target, groups, self.cv, seed))
        return self

    def decision_function(self, X: Any) -> Array:
        """A score per row that is positive exactly where ``predict`` gives ``classes_[1]``."""
        return self._side * self.flag_score(X)

    def flag_score(self, X: Any) -> Array:
        """A score per row that is positive exactly where ``predict`` gives ``pos_label``."""
        margin = self._margin(self._checked(X))
        # A tie is never flagged, whichever class sorts first.
        return np.where(margin == 0, -np.finfo(float).tiny, margin)

    def predict(self, X: Any) -> Array:
        """The label to act on for each row."""
        decisions = self.decision_function(X)
        return self.classes_[(decisions > 0).astype(int)]

    @abstractmethod
    def _fit(self, data: Training) -> None: ...

    @abstractmethod
    def _margin(self, X: Any) -> Array: ...

    def _span(self) -> CostSpan:
        return CostSpan(self.fn_cost, self.fp_cost, self.tp_cost, self.tn_cost)

    @property
    def _side(self) -> float:
        check_is_fitted(self)
        return 1.0 if self.pos_label_ == self.classes_[1] else -1.0

    @property
    def _wraps_estimator(self) -> bool:
        return getattr(self, "estimator", None) is not None

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._check_X(X, reset=False)

    def _check_X(self, X: Any, reset: bool) -> Any:
        if self._wraps_estimator:  # The user's estimator knows best what it accepts.
            if hasattr(X, "__array__") and not hasattr(X, "shape"):
                X = np.asarray(X)
            if reset or len(getattr(X, "shape", ())) == 2:
                validate_data(self, X, reset=reset, skip_check_array=True)
            return X.tocsr() if hasattr(X, "tocsr") else X
        X = validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=np.float64, order="C",
            ensure_all_finite=False,
        )  # fmt: skip
        check_finite(X)
        return X

    def _compare_with_constant(self, confusion: Confusion, rows: int) -> None:
        """Say so if the decisions behind ``confusion`` are no cheaper than a constant rule."""
        costs = self.span_.central
        rule, constant = confusion.best_constant(costs)
        ours, theirs = confusion.total(costs) / rows, constant.total(costs) / rows
        if np.isclose(ours, theirs, rtol=1e-9, atol=0):
            notify(
                f"The features do not help at these costs: the model does no better than {rule}."
            )
        elif ours > theirs:
            notify(
                f"At the central costs {rule} is cheaper than this model ({theirs:.4g} against "
                f"{ours:.4g} per row): the features do not help it."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        if self._wraps_estimator:
            inner = self.estimator.__sklearn_tags__().input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

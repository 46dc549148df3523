"""What every costspan classifier shares: its methods, its costs, and one sign convention."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from costspan._compat.models import upgrade_classifier
from costspan.arrays import Array, Features, Label, Seed, Values, is_sparse
from costspan.costs import (
    COST_NAMES,
    Cell,
    CostArguments,
    CostSpan,
    CostTable,
    StatedCosts,
    TableForm,
    Unknowns,
)
from costspan.costs.arguments import DEFAULTS, without_defaults, without_lookalikes
from costspan.costs.formula import Formula
from costspan.costs.named_columns import NamedColumns
from costspan.docstrings import with_shared_parameters
from costspan.estimators.decision_methods import DecisionMethods
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.inputs import (
    class_labels,
    fit_plain_reader,
    labelled_rows,
    read_unencoded,
    training_names,
    without_columns,
    wraps_estimator,
)
from costspan.exceptions import InputError, listing, notify
from costspan.io.cost_columns import check_unscaled, match_costs, with_cost_columns
from costspan.io.history import PastActions, observed_index, read_history
from costspan.metrics.realised_costs import RealisedCosts
from costspan.model_selection.duplicates import TrainingFingerprint, mark_duplicates, row_hashes
from costspan.model_selection.fitting import is_pairwise
from costspan.model_selection.rows import Rows, group_size, take
from costspan.model_selection.splits import FOLDS, Folds
from costspan.policy.base import Policy
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.column_sampler import as_columns, to_comparable
from costspan.preprocessing.encoder import TableEncoder, read_typed, reader_for
from costspan.preprocessing.frames import Input, collected, counting_warnings, needs_encoding
from costspan.preprocessing.reference_profile import ReferenceProfile, sampled_rows
from costspan.preprocessing.typed_columns import TypedColumns
from costspan.runtime.parallel import check_jobs, serial_blas
from costspan.validation import (
    all_or_nothing,
    check_finite,
    check_parameters,
    parameter,
    warn_if_reordered,
)


def _check_encoder(value: object, name: str) -> None:
    if not isinstance(value, TableEncoder):
        raise InputError(
            f"{name}={value!r} is not a TableEncoder. Put any other transformer before the "
            "classifier, in a pipeline."
        )


@dataclass(kw_only=True, repr=False, eq=False)
class CostClassifier(DecisionMethods, ClassifierMixin, BaseEstimator, ABC):
    """The base of costspan's classifiers. A subclass implements ``_fit`` and ``_log_proba``.

    Parameters are dataclass fields: the generated ``__init__`` is just what scikit-learn asks
    for, and a subclass lists only the parameters that it adds.
    """

    _takes_several_classes: ClassVar[bool] = False
    _takes_typed_columns: ClassVar[bool] = False
    """Whether its features are the encoder's ``TypedColumns``, and not the encoded matrix."""

    fn_cost: Cell = 1.0
    fp_cost: Cell = 1.0
    tp_cost: Cell = 0.0
    tn_cost: Cell = 0.0
    cost_table: TableForm | None = None
    unknowns: Unknowns | None = None
    pos_label: Label | None = None
    observed_under: Label | None = None
    encoder: TableEncoder | None = parameter(None, _check_encoder)
    cv: Folds = FOLDS
    n_jobs: int | None = parameter(None, check_jobs)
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
        *,
        taken: Values | None = None,
        chance: Values | float | None = None,
        recommended: Values | None = None,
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
            costs = StatedCosts(without_lookalikes(cost_arguments(self)))
            self._check_parameters()
            costs.check_unknowns_used(limited := self._limit_formulas())
            past = PastActions(taken, chance, recommended)
            X = without_columns(collected(X), past.column_names)
            labels = self._training_labels(X, y)
            warn_if_reordered(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time)
            labels, history = read_history(labels, past, self.observed_under, sample_weight)
            self.encoder_ = encoder = self._make_encoder(X)
            features = self._read_unencoded(X, reset=True) if encoder is None else X
            y, several = class_labels(labels), self._takes_several_classes
            rows = labelled_rows(
                features, y, self.pos_label, sample_weight, groups, time, several=several
            ).with_history(history)
            rows, table = match_costs(rows, costs, X, encoder and reader_for(encoder), limited)
            if reason := self._why_costs_are_refused(table):
                raise InputError(reason)
            if self.observed_under is not None:
                observed_index(self.observed_under, table)
            check_unscaled(rows.cost_columns)
            if encoder is not None:
                rows = rows.with_features(self._fit_encoder(encoder, rows))
            rows = self._fit_summaries(rows)
            if encoder is not None:
                rows = rows.with_features(self._encoded(rows.X))
            self.classes_, self.pos_label_ = rows.classes, rows.pos_label
            reader = reader_for(encoder) if encoder else fit_plain_reader(self, X, features)
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
            self._fit(rows, table, with_cost_columns(reader, rows), seed)
        return self

    def predict(self, X: Features) -> Array:
        """Choose the action for each row: a label or, with ``cost_table``, one of its actions.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        model = FittedModel.from_estimator(self)
        return self.actions_[model.allocated(model.score(X)).actions]

    def flag_score(self, X: Features) -> Array:
        """Score the rows, positively exactly where they are flagged. Needs two actions.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        self._check_has_flag("flag_score")
        return FittedModel.from_estimator(self).score(X).allocated().decide()["score"]

    def decision_function(self, X: Features) -> Array:
        """Score the rows, positively exactly where they get the action for ``classes_[1]``.

        With more classes or actions, the score is minus the expected cost of each of ``actions_``.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_actions)
        """
        scores = FittedModel.from_estimator(self).score(X).allocated().decide()["score"]
        return scores * self._side if self._table.has_flag else scores

    @with_shared_parameters
    def score(self, X: Features, y: Values, sample_weight: Values | None = None) -> float:
        """Return the accuracy, which knows nothing of costs. :func:`make_cost_scorer` does.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        float
        """
        check_is_fitted(self)
        if not set(self.actions_.tolist()) <= set(self.classes_.tolist()):
            raise InputError(
                f"Accuracy has no meaning for the actions {listing(self.actions_.tolist())}. "
                "Score by cost, with make_cost_scorer()."
            )
        return super().score(X, y, sample_weight)

    @property
    def actions_(self) -> Array:
        """What ``predict`` can return: the table's actions, or else the classes."""
        return self._table.actions

    @property
    def span_(self) -> CostSpan | None:
        """The costs that the model decides for, if they are just two plain errors."""
        return self._table.span

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _limit_formulas(self) -> list[Formula]:
        """Check any limits, and return the formulas, conditions and lone columns that they read."""
        return []

    @classmethod
    def _why_costs_are_refused(cls, table: CostTable) -> str | None:
        """Say why the method cannot take these costs, and what to use. None means that it can."""
        return None

    @abstractmethod
    def _fit(self, rows: Rows, table: CostTable, reader: ColumnReader, seed: int) -> None:
        """Train on the encoded rows, and set ``policy_``."""

    @abstractmethod
    def _log_proba(self, features: Any) -> Array:
        """Score the features. The result is as ``ScoredRows.log_proba``."""

    def _training_labels(self, X: Input, y: Values | None) -> Values:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return y

    def _make_encoder(self, X: Input) -> TableEncoder | None:
        """Return the unfitted encoder that training on X would use."""
        if self.encoder is not None:
            return clone(self.encoder)
        return TableEncoder() if not wraps_estimator(self) and needs_encoding(X) else None

    def _fit_encoder(self, encoder: TableEncoder, rows: Rows) -> TypedColumns:
        encoder.fit(rows.X, rows.codes)
        self.n_features_in_ = encoder.n_features_in_
        self.feature_names_in_ = encoder.feature_names_in_
        if self.encoder is None and not self._takes_typed_columns:
            notify(
                "X has text, categories, dates or missing values, so it is encoded, and its "
                "numbers are scaled too. Pass encoder=TableEncoder(...) to choose how.",
                bears_on_result=False,
            )
        return read_typed(encoder, rows.X)

    def _fit_summaries(self, rows: Rows) -> Rows:
        """Keep what will recognise and describe the training rows, and mark their duplicates.

        Where an encoder has read the columns, the reference profile is the encoder's.
        """
        cells = to_comparable(rows.X)
        hashes = row_hashes(cells)
        rows = mark_duplicates(rows, cells, hashes)
        self.fingerprint_: TrainingFingerprint | None = TrainingFingerprint.from_rows(rows, hashes)
        self.group_size_ = group_size(rows.groups)
        self.reference_profile_: ReferenceProfile | None = None
        has_own_columns = not (is_pairwise(self) or isinstance(rows.X, TypedColumns))
        if has_own_columns and (columns := as_columns(rows.X)) is not None and columns.shape[1]:
            counted = np.flatnonzero(rows.cost_weight)
            chosen = counted[sampled_rows(len(counted), columns.shape[1])]
            sample = take(columns, chosen)
            self.reference_profile_ = ReferenceProfile.from_sample(sample, rows.codes[chosen])
        return rows

    def _read_features(self, X: Input) -> Any:
        """Turn X into a matrix, typed columns, or whatever a wrapped estimator takes."""
        if self.encoder_ is not None:
            return self._encoded(read_typed(self.encoder_, X))
        profile = None if wraps_estimator(self) else self.reference_profile_
        if profile is None or profile.background is None or not (names := training_names(self)):
            return self._read_unencoded(X, reset=False)
        features = read_unencoded(self, X, reset=False)
        if not is_sparse(features):
            with counting_warnings(X, len(features)) as input_warnings:
                profile.note_unusual(input_warnings, names, features)
                if input_warnings.count_missing(names, features):
                    features = profile.with_medians(features)
        check_finite(features)
        return features

    def _read_unencoded(self, X: Input, reset: bool) -> Any:
        if not (isinstance(X, TypedColumns) and self._takes_typed_columns):
            features = read_unencoded(self, X, reset)
            if not wraps_estimator(self):
                check_finite(features)
            return features
        if reset:
            self.n_features_in_ = X.shape[1]
        elif X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, and training had {self.n_features_in_}. Use the "
                "encoder that the classifier was trained behind."
            )
        return self._encoded(X)

    def _encoded(self, columns: TypedColumns) -> Array | TypedColumns:
        if not len(columns):
            raise InputError("X has no rows. Give at least one.")
        return columns if self._takes_typed_columns else np.asarray(columns)

    @property
    def _table(self) -> CostTable:
        policy: Policy = self.policy_
        return policy.table

    def _check_has_flag(self, what: str) -> None:
        check_is_fitted(self)
        if not self._table.has_flag:
            raise InputError(
                f"{what} needs two classes and two actions, but there are {len(self.classes_)} and "
                f"{len(self.actions_)}. Use decide or decision_function."
            )

    @property
    def _pos_column(self) -> int:
        return self.classes_.tolist().index(self.pos_label_)

    @property
    def _side(self) -> float:
        return 1.0 if self._pos_column else -1.0

    def _compare_with_constant(self, rows: Rows, actions: Array) -> None:
        """Give a notice if these decisions are no cheaper than a constant rule."""
        realised = RealisedCosts(self._table, rows.at_prevalence(None), actions)
        terms = self._table.uncertainty.central_terms
        constant = realised.best_constant(terms)
        rule = self._table.rule_name(constant)
        cost, baseline = realised.own @ terms, realised.outcomes.constants[constant] @ terms
        if np.isclose(cost, baseline, rtol=1e-9, atol=0):
            notify(
                f"The features do not help at these costs: the model does no better than {rule}."
            )
        elif cost > baseline:
            is_exact = self._table.uncertainty.is_exact
            or_else = "" if is_exact else ", or it guards against other costs in the range"
            notify(
                f"At the central costs {rule} is cheaper than this model ({baseline:.4g} against "
                f"{cost:.4g} per row): the features do not help it{or_else}."
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_classifier(state))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        gives_four = cost_arguments(self).keys() & COST_NAMES
        tags.classifier_tags.multi_class = self._takes_several_classes and not gives_four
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


def cost_arguments(classifier: CostClassifier) -> CostArguments:
    """Return those of the classifier's cost parameters that differ from their defaults."""
    return without_defaults({name: getattr(classifier, name) for name in DEFAULTS})


def named_columns(classifier: CostClassifier) -> NamedColumns:
    """Return the columns that the parameters name: in the cost formulas, and in any limits."""
    return StatedCosts(cost_arguments(classifier)).named_columns(classifier._limit_formulas())  # noqa: SLF001

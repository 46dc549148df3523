"""What every costspan classifier shares: its methods, its costs, and one sign convention."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Features, Label, Matrix, Seed, Values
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
from costspan.costs.arguments import DEFAULTS, without_defaults
from costspan.docstrings import with_shared_parameters
from costspan.estimators.explaining import Explains
from costspan.estimators.inputs import (
    class_labels,
    labelled_rows,
)
from costspan.estimators.lens import Lens
from costspan.estimators.parameters import check_parameters, parameter
from costspan.exceptions import InputError, listing, notify
from costspan.io.cost_columns import check_unscaled, match_costs
from costspan.metrics.realised_costs import RealisedCosts
from costspan.model_selection.duplicates import TrainingFingerprint, mark_duplicates, row_hashes
from costspan.model_selection.held_out import Columns
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import FOLDS, Folds
from costspan.policy.rule import for_users
from costspan.preprocessing.column_sampler import to_comparable
from costspan.preprocessing.encoder import TableEncoder
from costspan.preprocessing.frames import Frame, Input, index_of, result_table
from costspan.runtime.parallel import check_jobs, serial_blas
from costspan.validation import all_or_nothing


def _check_encoder(value: object, name: str) -> None:
    if not isinstance(value, TableEncoder):
        raise InputError(
            f"{name}={value!r} is not a TableEncoder. Put any other transformer before the "
            "classifier, in a pipeline."
        )


@dataclass(kw_only=True, repr=False, eq=False)
class CostClassifier(ClassifierMixin, Explains, ABC):
    """Subclasses give ``_fit`` and ``_choose``.

    Parameters are dataclass fields: the generated ``__init__`` is just what scikit-learn asks
    for, and a subclass lists only the parameters that it adds.
    """

    _takes_several_classes: ClassVar[bool] = False

    fn_cost: Cell = 1.0
    fp_cost: Cell = 1.0
    tp_cost: Cell = 0.0
    tn_cost: Cell = 0.0
    cost_table: TableForm | None = None
    unknowns: Unknowns | None = None
    pos_label: Label | None = None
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
            costs = StatedCosts(self._cost_arguments)
            self._check_parameters()
            if y is None:
                raise InputError(
                    f"{type(self).__name__} requires y to be passed, but the target y is None."
                )
            self.encoder_ = self._encoder_for(X)
            features = self._unencoded(X, reset=True) if self.encoder_ is None else X
            labelling = class_labels(y), self.pos_label, sample_weight, groups, time
            rows = labelled_rows(features, *labelling, several=self._takes_several_classes)
            rows, self._table_ = match_costs(rows, costs, X, self.encoder_)
            if obstacle := self._obstacle(self._table_):
                raise InputError(obstacle)
            check_unscaled(rows.cost_columns)
            if self.encoder_ is not None:
                rows = rows.with_features(self._fit_encoder(self.encoder_, rows))
            rows = self._remember(rows)
            self._portray(rows)
            if self.encoder_ is not None:
                rows = rows.with_features(self._encoded(rows.X))
            self.classes_, self.pos_label_ = rows.classes, rows.pos_label
            self._fit(rows, seed=int(check_random_state(self.random_state).randint(2**31 - 1)))
        return self

    def predict(self, X: Features) -> Array:
        """The action for each row: a label, or with ``cost_table`` one of its actions.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        places = self._decide(X)["action"]
        return self.actions_[places]

    def decide(self, X: Features, reasons: int = 0) -> Frame:
        """The table that ``costspan predict`` writes.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.
        reasons : int
            How many columns to name, at most, that push each row towards its action.

        Returns
        -------
        data frame
            Of pandas, with X's index, if X is pandas, and otherwise of polars. It has
            ``prediction`` and, for two classes and two actions, ``score``, which is
            :meth:`flag_score`. Calibrated models add the ``probability`` of ``pos_label`` (or a
            ``probability_LABEL`` for each of several classes), ``break_even_ratio`` beside a
            score, ``depends_on_cost``, ``expected_cost``, and the ``gain`` over the next best,
            which is negative where a limit forbids the better action. ``reason_1`` and on read
            like ``tenure = 2``, and end in ``(through the costs)`` where a formula's column makes
            the difference.
        """
        columns = self._decisions(X) | self._reasons(Lens([], self), X, reasons)
        return result_table(columns, index_of(X), self.actions_)

    def flag_score(self, X: Features) -> Array:
        """For two classes and two actions, a score that is positive exactly where a row is flagged.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        self._check_has_flag("flag_score")
        return self._decide(X)["score"]

    def decision_function(self, X: Features) -> Array:
        """A score that is positive exactly where ``predict`` gives the action for ``classes_[1]``.

        With more classes or actions, it is minus the expected cost of each of ``actions_``.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_actions)
        """
        scores = self._decide(X)["score"]
        return scores * self._side if self._table_.has_flag else scores

    @with_shared_parameters
    def score(self, X: Features, y: Values, sample_weight: Values | None = None) -> float:
        """The accuracy, which knows nothing of costs. :func:`make_cost_scorer` does.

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
        return self._table_.actions

    @property
    def span_(self) -> CostSpan | None:
        """The costs that the model decides for, if they are just two plain errors."""
        return self._table_.span

    def _check_parameters(self) -> None:
        check_parameters(self)

    @classmethod
    def _obstacle(cls, table: CostTable) -> str | None:
        """Why the method cannot take these costs, and what to use; None if it can."""
        return None

    @abstractmethod
    def _fit(self, rows: Rows, seed: int) -> None: ...

    @abstractmethod
    def _choose(self, X: Matrix, columns: Columns, in_detail: bool) -> dict[str, Array]:
        """Each row's ``action`` by its place, its ``score``, and any details for ``decide``."""

    def _remember(self, rows: Rows) -> Rows:
        """Keep what will recognise these rows, and return them with any copies noted."""
        cells = to_comparable(rows.X)
        hashes = row_hashes(cells)
        rows = mark_duplicates(rows, cells, hashes)
        self._memory_ = TrainingFingerprint.from_rows(rows, hashes)
        return rows

    def _decide(self, X: Input, in_detail: bool = False) -> dict[str, Array]:
        return self._choose(*self._read(X), in_detail)

    def _decisions(self, X: Input) -> dict[str, Array]:
        decided = self._decide(X, in_detail=True)
        return for_users(self._table_, decided)

    def _check_has_flag(self, what: str) -> None:
        check_is_fitted(self)
        if not self._table_.has_flag:
            raise InputError(
                f"{what} needs two classes and two actions, but there are {len(self.classes_)} and "
                f"{len(self.actions_)}. Use decide or decision_function."
            )

    @property
    def _cost_arguments(self) -> CostArguments:
        return without_defaults({name: getattr(self, name) for name in DEFAULTS})

    @property
    def _pos_column(self) -> int:
        return self.classes_.tolist().index(self.pos_label_)

    @property
    def _side(self) -> float:
        return 1.0 if self._pos_column else -1.0

    def _compare_with_constant(self, rows: Rows, actions: Array) -> None:
        """Say so if these decisions are no cheaper than a constant rule."""
        realised = RealisedCosts(self._table_, rows, actions)
        terms = self._table_.uncertainty.central_terms
        constant = realised.best_constant(terms)
        rule = self._table_.rule_name(constant)
        ours, theirs = realised.own @ terms, realised.outcomes.constants[constant] @ terms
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
            state = state | {"encoder": None, "cost_table": None, "unknowns": None}
            if state.pop("span_", None):
                costs = StatedCosts(without_defaults({name: state[name] for name in COST_NAMES}))
                state["_table_"] = CostTable(costs, state["classes_"], state["pos_label_"])
                state |= {"encoder_": None, "_trained_on_pandas": False}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        gives_four = self._cost_arguments.keys() & COST_NAMES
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

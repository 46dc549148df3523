"""The base of the SVM methods: the grid, its search by mean risk, and the fitted expansion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.stats import rankdata

from costspan.arrays import Array, Matrix, first_minimum
from costspan.catalogue import KERNELS
from costspan.costs import CostTable
from costspan.costs.error_costs import ErrorCosts, dominant_side
from costspan.estimators.base import CostClassifier
from costspan.exceptions import InputError, listing, the_default
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Split, plan_splits, tested_rows
from costspan.policy.base import MarginPolicy, decide_by_margin
from costspan.preprocessing.column_reader import ColumnReader
from costspan.runtime.progress import progress
from costspan.solver.kernels import WIDTHS, Kernel, mean_squared_distance
from costspan.solver.search import C_GRID, FitJob, Search
from costspan.validation import (
    check_count,
    check_number,
    check_positive,
    is_number,
    one_of,
    parameter,
)

Candidates: TypeAlias = float | Sequence[float] | Array | None
"""A number is fixed, a sequence is searched, and None searches the default grid."""


class SvmParams(NamedTuple):
    C: float
    kernel: Kernel


class SvmGrid(NamedTuple):
    Cs: list[float]
    kernels: list[Kernel]

    @property
    def candidates(self) -> list[SvmParams]:
        """Every pair of C and a kernel. The smoother come first, and so win ties."""
        return [SvmParams(C, kernel) for C in self.Cs for kernel in self.kernels]

    @property
    def middle(self) -> SvmParams:
        return SvmParams(self.Cs[len(self.Cs) // 2], self.kernels[len(self.kernels) // 2])


def _candidates(given: Candidates, name: str) -> list[float]:
    """List the user's values for a parameter in rising order, or none if it was left open."""
    if given is None:
        return []
    values = np.asarray(given, dtype=object).ravel().tolist()
    if not values or not all(is_number(value) and value > 0 for value in values):
        raise InputError(
            f"{name}={given!r} is not allowed. Give a positive number, a sequence of them to "
            "search, or None to search the default grid."
        )
    return sorted({float(value) for value in values})


def _iteration_limit(given: int | None, name: str) -> int | None:
    """Check ``max_iter``, where -1 means no limit of the user's, as in scikit-learn."""
    return None if given is None or given == -1 else check_count(given, name)


@dataclass(kw_only=True, repr=False, eq=False)
class KernelClassifier(CostClassifier):
    """An SVM, or a vote of several, whose C and kernel width are chosen by mean risk.

    A method says how costs enter by overriding ``_error_costs``, and ``_member_costs``,
    ``_margins`` or ``_combine``.
    """

    kernel: str = parameter("rbf", one_of(KERNELS))
    C: Candidates = parameter(None, _candidates)
    gamma: Candidates = parameter(None, _candidates)
    degree: int = parameter(3, check_count)
    coef0: float = parameter(0.0, check_number)
    tol: float = parameter(1e-3, check_positive)
    max_iter: int | None = parameter(None, _iteration_limit)
    cache_size: float = parameter(1024, check_positive)

    def _error_costs(self, errors: ErrorCosts) -> Array:
        """Return the cost of error that each row is trained for."""
        return errors.central

    def _relative_costs(self, rows: Rows) -> Array:
        errors = ErrorCosts(self._table, rows)
        costs = self._error_costs(errors)
        return errors.relative(costs, typical=costs)

    def _member_costs(self, rows: Rows, seed: int) -> list[Array]:
        """Return, for each SVM of the vote, the factor on each row's penalty."""
        return [np.ones(len(rows))]

    def _margins(self, rows: Rows) -> Array | float:
        return 1.0

    def _combine(self, scores: Array) -> Array:
        """Combine scores of shape (n_rows, n_members) into one for each row."""
        return scores[:, 0]

    def _selection_point(self) -> Array:
        """Return the values of the unknowns at which C and gamma are chosen."""
        return self._table.uncertainty.centre

    @classmethod
    def _why_costs_are_refused(cls, table: CostTable) -> str | None:
        if table.has_flag:
            return None
        return (
            f"{cls.__name__} takes two classes and two actions, but there are {len(table.classes)} "
            f"classes and the actions {listing(table.actions.tolist())}. Use {the_default()}."
        )

    def _fit(self, rows: Rows[Matrix], table: CostTable, reader: ColumnReader, seed: int) -> None:
        self.policy_ = MarginPolicy(table=table, reader=reader)
        self._train(self._taking_part(rows), seed)

    def _taking_part(self, rows: Rows) -> Rows:
        """Remove the weight of each row on which an error costs nothing."""
        is_costly = self._error_costs(ErrorCosts(self._table, rows)) > 0
        rows = rows.with_weight(rows.weight * is_costly)
        if free := rows.classes[rows.class_counts == 0].tolist():
            raise InputError(
                f"At the costs that {type(self).__name__} trains for, an error costs nothing on "
                f"every row of the class {free[0]!r}. Check the costs, or use {the_default()}."
            )
        return rows

    def _train(self, rows: Rows[Matrix], seed: int) -> None:
        members = [costs * rows.weight for costs in self._member_costs(rows, seed)]
        grid = self._grid(rows)
        splits = plan_splits(rows, self.cv, seed) if len(grid.candidates) > 1 else []
        chosen = self._select(rows, members, grid, splits)
        with progress("Training", len(members), self.verbose) as advance:
            jobs = [FitJob(bounds, scored=np.arange(len(rows))) for bounds in members]
            search = self._search(rows, keep_coef=True)
            fits = search.run_one(chosen.kernel, jobs, chosen.C, advance)
        coef, intercept = [fit.coef for fit in fits], [fit.intercept for fit in fits]
        self._keep(rows, chosen, np.array(coef), np.array(intercept))
        self.n_iter_ = sum(fit.n_iter for fit in fits)
        if not self.cv_results_:
            scores = self._combine(np.column_stack([fit.scores for fit in fits]))
            sides = dominant_side(self._table, rows.cost_columns)
            self._review(rows, decide_by_margin(self._table, scores, sides)["action"])

    def _grid(self, rows: Rows[Matrix]) -> SvmGrid:
        mean_weight = rows.weight[rows.weighted].mean()
        Cs = _candidates(self.C, "C") or [C / mean_weight for C in C_GRID]
        kernel = Kernel(self.kernel, 1.0, self.degree, self.coef0)
        kernel.check_training_rows(rows.X)
        if not kernel.has_width:
            return SvmGrid(Cs, [kernel])
        gammas = _candidates(self.gamma, "gamma")
        if not gammas:
            distance = mean_squared_distance(rows.X, rows.weight)
            gammas = [1 / (width * distance) for width in WIDTHS]
        return SvmGrid(Cs, [replace(kernel, gamma=gamma) for gamma in gammas])

    def _select(
        self, rows: Rows[Matrix], members: list[Array], grid: SvmGrid, splits: list[Split]
    ) -> SvmParams:
        """Choose C and gamma by the least held-out cost, as in Liu and Zhou's Algorithm 1."""
        self.cv_results_: dict[str, Array | list[dict[str, float]]] = {}
        if len(grid.candidates) == 1 or not splits:
            return grid.middle
        scores = self._held_out_scores(rows, members, grid, splits)
        tested = rows.with_features(None).take(tested_rows(splits))
        sides = dominant_side(self._table, tested.cost_columns)
        actions = [
            decide_by_margin(self._table, np.concatenate(scores[candidate]), sides)["action"]
            for candidate in grid.candidates
        ]
        terms = self._table.uncertainty.terms(self._selection_point())
        by_action = self._table.outcomes(tested).at(terms) * tested.weight
        sizes = np.array([len(split.test) for split in splits])

        def by_split(values: Array) -> Array:
            return np.add.reduceat(values, sizes.cumsum() - sizes) / sizes

        costs = np.array([by_split(np.choose(own, by_action)) for own in actions])
        flagged = [own == self._table.flag for own in actions]
        misses = [by_split(tested.weight * (tested.positive & ~own)) for own in flagged]
        alarms = [by_split(tested.weight * (~tested.positive & own)) for own in flagged]
        errors = {"mean_test_misses": np.mean(misses, 1), "mean_test_alarms": np.mean(alarms, 1)}
        self.cv_results_ = _results(grid.candidates, costs) | errors
        best = first_minimum(costs.mean(axis=1))
        self._review(tested, actions[best])
        return grid.candidates[best]

    def _review(self, rows: Rows, actions: Array) -> None:
        self._compare_with_constant(rows, actions)
        self._note_flags(rows, actions == self._table.flag)

    def _note_flags(self, rows: Rows, flagged: Array) -> None:
        flags, sizes = rows.with_weight(rows.weight * flagged).class_sizes, rows.class_sizes
        rates = flags / sizes if sizes.all() else None
        self.policy_ = replace(self.policy_, flag_rates=rates)

    def _held_out_scores(
        self, rows: Rows[Matrix], members: list[Array], grid: SvmGrid, splits: list[Split]
    ) -> dict[SvmParams, list[Array]]:
        """Return, for each C and kernel, the scores of each split's test rows."""
        jobs = [
            FitJob.from_rows(train, bounds, test) for train, test in splits for bounds in members
        ]
        with progress("Choosing settings", len(grid.kernels) * len(jobs), self.verbose) as advance:
            fits = self._search(rows).run(grid.kernels, jobs, grid.Cs, advance)
        scores = {}
        for kernel, by_job in zip(grid.kernels, fits, strict=True):
            for c, C in enumerate(grid.Cs):
                columns = [by_C[c].scores for by_C in by_job]
                scores[SvmParams(C, kernel)] = [
                    self._combine(np.column_stack(columns[first : first + len(members)]))
                    for first in range(0, len(jobs), len(members))
                ]
        return scores

    def _search(self, rows: Rows[Matrix], keep_coef: bool = False) -> Search:
        return Search(
            X=rows.X,
            signs=rows.signs,
            margins=self._margins(rows),
            tol=float(self.tol),
            max_iter=_iteration_limit(self.max_iter, "max_iter"),
            cache_size=float(self.cache_size),
            n_jobs=self.n_jobs,
            keep_coef=keep_coef,
        )

    def _keep(self, rows: Rows[Matrix], chosen: SvmParams, coef: Array, intercept: Array) -> None:
        """Store the members, whose ``coef`` and ``intercept`` are for ``pos_label``."""
        self.C_, self.kernel_ = float(chosen.C), chosen.kernel
        self.gamma_ = chosen.kernel.gamma if chosen.kernel.has_width else None
        self.support_ = np.flatnonzero(coef.any(axis=0))
        precomputed = chosen.kernel.name == "precomputed"
        self.support_vectors_ = np.empty((0, 0)) if precomputed else rows.X[self.support_]
        self.dual_coef_, self.intercept_ = rows.side * coef[:, self.support_], rows.side * intercept

    def _log_proba(self, features: Matrix) -> Array:
        return np.multiply.outer(self._margin(features), self.classes_ == self.pos_label_)

    def _margin(self, X: Matrix) -> Array:
        """Return each row's margin, where positive always means ``pos_label``."""
        coef = self.dual_coef_.T
        if self.kernel_.name == "precomputed":
            scores = X[:, self.support_] @ coef
        else:
            scores = self.kernel_.expand(X, self.support_vectors_, coef, self.n_jobs)
        return self._combine(self._side * (scores + self.intercept_))

    @property
    def coef_(self) -> Array:
        """The weight of each feature, for the linear kernel."""
        if self.kernel_.name != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return (self.support_vectors_.T @ self.dual_coef_.T).T


def _results(
    candidates: list[SvmParams], costs: Array
) -> dict[str, Array | list[dict[str, float]]]:
    """Make a table like ``GridSearchCV.cv_results_``, in which a score is minus a cost."""
    params = [{"C": C} | ({"gamma": k.gamma} if k.has_width else {}) for C, k in candidates]
    mean = costs.mean(axis=1)
    return {
        "params": params,
        **{f"param_{name}": np.array([p[name] for p in params]) for name in params[0]},
        **{f"split{fold}_test_cost": column for fold, column in enumerate(costs.T)},
        "mean_test_cost": mean,
        "std_test_cost": costs.std(axis=1),
        "mean_test_score": -mean,
        "rank_test_score": rankdata(mean, method="min").astype(int),
    }

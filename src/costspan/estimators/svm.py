"""The base of the SVM methods: the grid, its search by mean risk, and the fitted expansion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from costspan.arrays import Array
from costspan.costs import Costs
from costspan.estimators.base import CostClassifier, Training
from costspan.evaluation.envelope import first_minimum
from costspan.evaluation.profile import Confusion
from costspan.exceptions import InputError
from costspan.runtime.progress import progress
from costspan.solver.kernels import WIDTHS, Kernel, mean_squared_distance
from costspan.solver.search import Job, Search
from costspan.validation import check_count, check_positive, is_number

C_GRID = (0.01, 0.1, 1.0, 10.0, 100.0)
Grid = float | Sequence[float] | None


@dataclass(kw_only=True, repr=False, eq=False)
class KernelClassifier(CostClassifier):
    """An SVM, or a vote of several, whose C and kernel width are chosen by mean risk.

    Parameters
    ----------
    fn_cost, fp_cost : float, tuple, frozen scipy.stats distribution or CostSamples, default=1
        The cost of missing a positive and of a false alarm.
    tp_cost, tn_cost : float, default=0
        The known costs of correct decisions.
    pos_label : label, default: ``classes_[1]``
    kernel : {"rbf", "linear", "poly", "precomputed"}
    C, gamma : float, sequence or None
        A number is fixed, a sequence is searched, and None searches Liu and Zhou's grid.
    degree, coef0 : the polynomial kernel is ``(gamma x·z + coef0) ** degree``
    tol : float, default=1e-3
        The optimality violation at which the solver stops, as in LIBSVM.
    max_iter : int, optional
        The most pair updates per fit; by default 500 per row, and at least 500,000.
    cache_size : float, default=1024
        Megabytes for kernel values.
    cv : int, splitter or list of splits, default=5
    n_jobs : int, default: all cores
    random_state : int, RandomState or None, default=0
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    C_, gamma_ : float
        The chosen settings. ``gamma_`` is None for kernels without a width.
    cv_results_ : dict
        The held-out cost of each setting; empty if nothing was searched.
    support_ : ndarray of shape (n_support,)
    dual_coef_ : ndarray of shape (n_members, n_support)
    intercept_ : ndarray of shape (n_members,)
    n_iter_ : int
    """

    kernel: str = "rbf"
    C: Grid = None
    gamma: Grid = None
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    max_iter: int | None = None
    cache_size: float = 1024

    def _member_costs(self, data: Training) -> list[Array]:
        """For each member, the factor of each row's bound."""
        return [np.ones(len(data.target.weight))]

    def _margins(self, data: Training) -> Array | float:
        return 1.0

    def _combine(self, scores: Array) -> Array:
        """One score per row from the members' scores, which are the columns."""
        return scores[:, 0]

    def _fit(self, data: Training) -> None:
        members = [costs * data.target.weight for costs in self._member_costs(data)]
        C, kernel = self._select(data, members)
        rows = np.arange(len(data.target.weight))
        with progress("Training", len(members), self.verbose) as advance:
            jobs = [Job(bounds, rows) for bounds in members]
            fits = self._search(data, keep_coef=True).run([kernel], jobs, [C], advance)[0]
        coef, intercept = [fit.coef for [fit] in fits], [fit.intercept for [fit] in fits]
        self._keep(data, C, kernel, np.array(coef), np.array(intercept))
        self.n_iter_ = sum(fit.n_iter for [fit] in fits)
        if not self.cv_results_:
            flagged = self._combine(np.column_stack([fit.scores for [fit] in fits])) > 0
            self._compare_with_constant(data.confusion(rows, flagged), len(rows))

    def _select(self, data: Training, members: list[Array]) -> tuple[float, Kernel]:
        """Algorithm 1: the setting with the least held-out cost at the central costs."""
        Cs, kernels = self._grid(data)
        self.cv_results_: dict[str, Any] = {}
        if len(Cs) * len(kernels) == 1 or not data.splits:
            return Cs[len(Cs) // 2], kernels[len(kernels) // 2]
        scores = self._held_out(data, members, kernels, Cs)
        # Smoother settings come first, and so win ties.
        settings = [(c, k) for c in range(len(Cs)) for k in range(len(kernels))]
        tests = [test for _, test in data.splits]
        confusions = [
            [data.confusion(test, scores(c, k, fold) > 0) for fold, test in enumerate(tests)]
            for c, k in settings
        ]
        sizes = [len(test) for test in tests]
        costs = np.array(confusions) @ self._selection_costs() / sizes
        candidates = [(Cs[c], kernels[k]) for c, k in settings]
        misses, alarms = (np.array(confusions)[..., :2] / np.c_[sizes]).mean(axis=1).T
        errors = {"mean_test_misses": misses, "mean_test_alarms": alarms}
        self.cv_results_ = _results(candidates, costs) | errors
        best = first_minimum(costs.mean(axis=1))
        pooled = Confusion._make(np.sum(confusions[best], axis=0))
        self._compare_with_constant(pooled, sum(sizes))
        return candidates[best]

    def _selection_costs(self) -> Costs:
        return self.span_.central

    def _held_out(
        self, data: Training, members: list[Array], kernels: list[Kernel], Cs: list[float]
    ) -> Callable[[int, int, int], Array]:
        """Run the search, and return the test rows' scores by C, kernel and fold."""
        jobs = [Job.on(train, bounds, test) for train, test in data.splits for bounds in members]
        with progress("Choosing settings", len(kernels) * len(jobs), self.verbose) as advance:
            fits = self._search(data).run(kernels, jobs, Cs, advance)

        def scores(c: int, k: int, fold: int) -> Array:
            voters = fits[k][fold * len(members) : (fold + 1) * len(members)]
            return self._combine(np.column_stack([along[c].scores for along in voters]))

        return scores

    def _grid(self, data: Training) -> tuple[list[float], list[Kernel]]:
        weight = data.target.weight
        Cs = _values(self.C, "C") or [C / weight[weight > 0].mean() for C in C_GRID]
        kernel = Kernel(self.kernel, 1.0, self.degree, self.coef0)
        kernel.check_training_rows(data.X)
        gammas = _values(self.gamma, "gamma")
        if not kernel.has_width:
            return Cs, [kernel]
        if not gammas:
            distance = mean_squared_distance(data.X, weight)
            gammas = [1 / (width * distance) for width in WIDTHS]
        return Cs, [Kernel(kernel.name, gamma, kernel.degree, kernel.coef0) for gamma in gammas]

    def _search(self, data: Training, keep_coef: bool = False) -> Search:
        unlimited = self.max_iter is None or self.max_iter == -1
        return Search(
            data.X,
            data.target.signs,
            self._margins(data),
            check_positive(self.tol, "tol"),
            None if unlimited else check_count(self.max_iter, "max_iter"),
            check_positive(self.cache_size, "cache_size"),
            self.n_jobs,
            keep_coef,
        )

    def _keep(self, data: Training, C: float, kernel: Kernel, coef: Array, b: Array) -> None:
        self.C_, self.gamma_ = float(C), kernel.gamma if kernel.has_width else None
        self.kernel_ = kernel
        self.support_ = np.flatnonzero(coef.any(axis=0))
        precomputed = kernel.name == "precomputed"
        self.support_vectors_ = np.empty((0, 0)) if precomputed else data.X[self.support_]
        self.dual_coef_, self.intercept_ = self._side * coef[:, self.support_], self._side * b

    def _margin(self, X: Any) -> Array:
        coef = self.dual_coef_.T
        if self.kernel_.name == "precomputed":
            scores = X[:, self.support_] @ coef
        else:
            scores = self.kernel_.expand(X, self.support_vectors_, coef, self.n_jobs)
        return self._combine(self._side * (scores + self.intercept_))

    @property
    def coef_(self) -> Array:
        """The weight of each feature, for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return (self.support_vectors_.T @ self.dual_coef_.T).T


def _values(given: Any, name: str) -> list[float]:
    """The user's values for a setting in rising order, or none if they left it open."""
    if given is None:
        return []
    values = [given] if np.ndim(given) == 0 else list(given)
    if not values or not all(is_number(value) and value > 0 for value in values):
        raise InputError(
            f"{name}={given!r} is not allowed. Give a positive number, a sequence of them to "
            "search, or None to search the default grid."
        )
    return sorted({float(value) for value in values})


def _results(candidates: list[tuple[float, Kernel]], costs: Array) -> dict[str, Any]:
    """A table in the style of ``GridSearchCV.cv_results_``, in which a score is minus a cost."""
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

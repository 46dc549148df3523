"""Bach, Heckerman and Horvitz's method: train at every asymmetry, choose on held-out rows."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np
from scipy.special import expit
from scipy.stats import wilcoxon

from costspan.arrays import Array, Matrix, Split, is_sparse
from costspan.costs import CRITERIA, Costs, CostSpan
from costspan.estimators.base import Training
from costspan.estimators.splits import make_splits
from costspan.estimators.svm import KernelClassifier
from costspan.evaluation.envelope import envelope, first_minimum, roc_curve
from costspan.exceptions import InputError
from costspan.runtime.parallel import on_workers, thread_count
from costspan.runtime.progress import progress
from costspan.solver.kernels import Kernel
from costspan.solver.newton import LinearPath
from costspan.solver.path import SvmPath
from costspan.solver.search import Job
from costspan.validation import Target, check_choice

LOSSES = ("hinge", "square", "erf", "logistic")
_CANDIDATES = expit(np.linspace(-5, 5, 41))
_LEVEL = 0.05
_SLOW_FROM = 10_000


@dataclass(frozen=True)
class Family:
    """The classifiers of one loss, kernel and total regularisation."""

    loss: str
    kernel: Kernel
    total: float
    cache_size: float = 1024

    def __post_init__(self) -> None:
        if check_choice(self.loss, "loss", LOSSES) != "hinge" and self.kernel.name != "linear":
            raise InputError(
                f"loss={self.loss!r} works with kernel='linear' only, not {self.kernel.name!r}. "
                "Use the hinge loss for other kernels."
            )

    def held_out_scores(
        self, data: Training, asymmetries: Array, n_jobs: int | None, verbose: int = 0
    ) -> list[Array]:
        """For each split, the test rows' scores for ``pos_label``, a column per asymmetry."""
        if self.loss == "hinge" and data.X.shape[0] > _SLOW_FROM:
            logging.getLogger("costspan").info(
                f"The exact path takes minutes or more beyond {_SLOW_FROM:,} rows, since its time "
                "grows with their square. The logistic loss is much quicker."
            )
        share = replace(self, cache_size=self.cache_size / thread_count(n_jobs))
        score = partial(share.score, data.X, data.target, asymmetries)
        with progress("Following the paths", len(data.splits), verbose) as advance:
            return on_workers(score, data.splits, n_jobs, advance)

    def score(self, X: Matrix, target: Target, asymmetries: Array, split: Split) -> Array:
        train, test = split
        target = replace(target, weight=target.weight * np.bincount(train, minlength=X.shape[0]))
        path: SvmPath | LinearPath
        if self.loss == "hinge":
            line = self.total * np.array([[0.0, 1.0], [1.0, 0.0]])
            path = SvmPath(X, target, self.kernel, line, self.cache_size, n_jobs=1)
        else:
            path = LinearPath(X, target, self.loss, self.total)
        return target.side * path.decision_function(X[test], asymmetries)


@dataclass(kw_only=True, repr=False, eq=False)
class AsymmetryPathClassifier(KernelClassifier):
    """Chooses the regularisation, and then the training asymmetry and intercept.

    The best of so many candidates is often just the luckiest. So the model trained at the costs'
    own asymmetry is kept, unless choosing on the other folds beats it on each fold in turn, by a
    one-sided Wilcoxon test at 5%. That takes five folds at least.

    Parameters
    ----------
    loss : {"hinge", "square", "erf", "logistic"}, default="hinge"
        All but the hinge need the linear kernel.
    criterion : {"expected", "worst", "regret"}, default="expected"
    kernel : str, default="linear"

    The other parameters and attributes are those of
    :class:`~costspan.estimators.svm.KernelClassifier`. ``C`` means what it does for CSSVM.

    Attributes
    ----------
    total_ : float
        C+ plus C−.
    asymmetry_, shift_ : float
        The chosen training asymmetry, and what was added to its score for ``pos_label``.
    p_value_ : float
        The evidence for leaving the costs' own asymmetry.
    """

    loss: str = "hinge"
    criterion: str = "expected"
    kernel: str = "linear"

    def _selection_costs(self) -> Costs:
        worst = check_choice(self.criterion, "criterion", CRITERIA) == "worst"
        return self.span_.high if worst else self.span_.central

    def _family(self, C: float, kernel: Kernel) -> Family:
        costs = self._selection_costs()
        total = C * (costs.miss + costs.alarm) / min(costs.miss, costs.alarm)
        return Family(self.loss, kernel, total, self.cache_size)

    def _held_out(
        self, data: Training, members: list[Array], kernels: list[Kernel], Cs: list[float]
    ) -> Callable[[int, int, int], Array]:
        if self.loss == "hinge":
            return super()._held_out(data, members, kernels, Cs)
        own = np.array([1 - self._selection_costs().threshold])
        scores = [self._family(C, kernels[0]).held_out_scores(data, own, self.n_jobs) for C in Cs]
        return lambda c, k, fold: scores[c][fold][:, 0]

    def _fit(self, data: Training) -> None:
        if data.groups is None and isinstance(data.cv, Integral):
            data = replace(data, cv=_splits_of_distinct_rows(data))
        costs, target, search = self._selection_costs(), data.target, self._search(data, True)
        C, kernel = self._select(data, [costs.relative(target.positive) * target.weight])
        family, asymmetries = self._family(C, kernel), np.r_[1 - costs.threshold, _CANDIDATES]
        scores = family.held_out_scores(data, asymmetries, self.n_jobs, self.verbose)
        column, self.shift_, self.p_value_ = _guarded_choice(
            data, scores, self.span_, self.criterion
        )
        self.total_, self.asymmetry_ = family.total, float(asymmetries[column])

        if self.loss == "hinge":
            bounds = target.weight * np.where(target.positive, self.asymmetry_, 1 - self.asymmetry_)
            [[[fit]]] = search.run([kernel], [Job(bounds)], [self.total_])
            self._keep(data, C, kernel, fit.coef[None], np.array([fit.intercept + self.shift_]))
            self.n_iter_ = fit.n_iter
        else:
            path = LinearPath(data.X, target, self.loss, self.total_)
            b = target.side * path.intercept(self.asymmetry_) + self.shift_
            self._keep(data, C, kernel, np.zeros((1, len(target.weight))), np.array([b]))
            # No row is a support vector, so the expansion's one vector is w itself.
            self.support_vectors_, self.dual_coef_ = (
                path.coef(self.asymmetry_)[None],
                np.ones((1, 1)),
            )
            self.n_iter_ = 1


def _splits_of_distinct_rows(data: Training) -> list[Split]:
    """Keep copies of a row in one fold, so that repeating a row is the same as weighting it."""
    X, target = data.X, data.target
    seen: dict[tuple[bytes, bool], int] = {}
    first = np.full(X.shape[0], -1)
    for i in np.flatnonzero(target.weight).tolist():
        row = X[i : i + 1]
        content = row.indices.tobytes() + row.data.tobytes() if is_sparse(X) else row.tobytes()
        first[i] = seen.setdefault((content, target.positive[i]), i)
    distinct = replace(target, weight=(first == np.arange(len(first))).astype(float))
    splits = make_splits(data.cv, X, distinct, None, data.seed)
    return [
        (np.flatnonzero(np.isin(first, a)), np.flatnonzero(np.isin(first, b))) for a, b in splits
    ]


def _guarded_choice(
    data: Training, scores: list[Array], span: CostSpan, criterion: str
) -> tuple[int, float, float]:
    """The column, the intercept shift and the p-value. Column 0, unshifted, is the fallback."""
    tests = [test for _, test in data.splits]

    def choose(folds: list[int]) -> tuple[int, float]:
        rows = np.concatenate([tests[fold] for fold in folds])
        pooled = np.vstack([scores[fold] for fold in folds])
        return _best_rule(
            data.target.positive[rows], pooled, data.target.weight[rows], span, criterion
        )

    def gain(fold: int) -> float:
        rows, own = tests[fold], scores[fold]
        column, shift = choose([other for other in folds if other != fold])
        rules = [
            data.confusion(rows, own[:, 0] > 0),
            data.confusion(rows, own[:, column] + shift > 0),
        ]
        positive, weight = data.target.positive[rows], data.target.weight[rows]
        best = envelope(positive, own, weight)  # The yardstick for regret.
        misses = np.r_[[rule.fn for rule in rules], best.misses * len(rows)]
        alarms = np.r_[[rule.fp for rule in rules], best.alarms * len(rows)]
        fallback, chosen = span.losses(misses, alarms, criterion)[:2]
        return round((fallback - chosen) / (span.central.miss * data.target.weight.sum()), 12)

    folds = [k for k, test in enumerate(tests) if np.ptp(data.target.signs[test])]
    gains = [gain(fold) for fold in folds] if len(folds) > 1 else []
    changed = [value for value in gains if value]
    p_value = float(wilcoxon(changed, alternative="greater").pvalue) if len(changed) > 1 else 1.0
    return (*choose(folds), p_value) if p_value < _LEVEL else (0, 0.0, p_value)


def _best_rule(
    positive: Array, scores: Array, weight: Array, span: CostSpan, criterion: str
) -> tuple[int, float]:
    curves = [roc_curve(positive, np.round(s, 6), weight, k) for k, s in enumerate(scores.T)]
    misses, alarms = np.concatenate([(curve.misses, curve.alarms) for curve in curves], axis=1)
    best = first_minimum(span.losses(misses, alarms, criterion))
    columns = np.concatenate([curve.columns for curve in curves])
    cuts = np.concatenate([curve.cuts for curve in curves])
    return int(columns[best]), -float(cuts[best])

"""Bach, Heckerman and Horvitz's method: train at every asymmetry, choose on held-out rows."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import wilcoxon

from costspan.arrays import Array, Matrix, first_minimum
from costspan.catalogue import CRITERIA, KERNELS, LOSSES, CriterionName
from costspan.costs import Costs, CostSpan, CostTable
from costspan.costs.span import criterion_point
from costspan.docstrings import with_shared_parameters
from costspan.estimators.svm import KernelClassifier, SvmGrid, SvmParams
from costspan.exceptions import InputError, by_interface, the_default
from costspan.metrics.comparison import LEVEL
from costspan.metrics.profile import Confusion
from costspan.metrics.roc import envelope, roc_curve
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Split, plan_splits, tested_rows
from costspan.runtime.parallel import on_workers, thread_count
from costspan.runtime.progress import progress
from costspan.solver.kernels import Kernel
from costspan.solver.newton import LinearPath
from costspan.solver.path import SvmPath
from costspan.solver.search import FitJob
from costspan.validation import check_choice, one_of, parameter

DECIMALS = 6
"""Where w = 0, scores differ only by the path's tie-breaking. Rounded, they rank no rows."""

_CANDIDATES = expit(np.linspace(-5, 5, 41))  # Cost ratios from about 1:150 to 150:1.
_SLOW_FROM = 20_000


@dataclass(frozen=True)
class AsymmetryPathCV:
    """Scores held-out rows at many asymmetries, for one loss, kernel and total penalty."""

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

    def score(self, rows: Rows[Matrix], asymmetries: Array, split: Split) -> Array:
        """Train on a split, and return scores of shape (n_test_rows, n_asymmetries)."""
        train = rows.with_weight(rows.weight * np.bincount(split.train, minlength=len(rows)))
        path: SvmPath | LinearPath
        if self.loss == "hinge":
            line = self.total * np.array([[0.0, 1.0], [1.0, 0.0]])
            path = SvmPath(train, self.kernel, line, self.cache_size, n_jobs=1)
        else:
            path = LinearPath(train, self.loss, self.total)
        return rows.side * path.decision_function(rows.X[split.test], asymmetries)


class PathRule(NamedTuple):
    """Flag a row if its score in ``column``, plus ``shift``, is positive."""

    column: int
    shift: float


FALLBACK = PathRule(column=0, shift=0.0)


@dataclass(frozen=True)
class PathChoice:
    """Chooses a rule from each split's ``scores``, as :meth:`AsymmetryPathCV.score` gives them."""

    rows: Rows
    splits: list[Split]
    scores: list[Array]
    span: CostSpan
    criterion: str

    def guarded(self) -> tuple[PathRule, float]:
        """Return the best rule if choosing beats ``FALLBACK`` fold by fold, and the p-value."""
        tests = [split.test for split in self.splits]
        folds = [k for k, test in enumerate(tests) if self.rows.has_both_classes(test)]
        gains = [self._gain(fold, folds) for fold in folds] if len(folds) > 1 else []
        changed = [gain for gain in gains if gain]
        if len(changed) < 2:
            return FALLBACK, 1.0
        p_value = float(wilcoxon(changed, alternative="greater").pvalue)
        return self._best(folds) if p_value < LEVEL else FALLBACK, p_value

    def _best(self, folds: list[int]) -> PathRule:
        tested = tested_rows(self.splits[fold] for fold in folds)
        positive, weight = self.rows.positive[tested], self.rows.weight[tested]
        scores = np.vstack([self.scores[fold] for fold in folds]).round(DECIMALS)
        curves = [roc_curve(positive, column, weight, k) for k, column in enumerate(scores.T)]
        misses, alarms, columns, cuts = np.concatenate(
            [(curve.misses, curve.alarms, curve.columns, curve.cuts) for curve in curves], axis=1
        )
        best = first_minimum(self.span.losses(misses, alarms, self.criterion))
        return PathRule(int(columns[best]), -float(cuts[best]))

    def _gain(self, fold: int, folds: list[int]) -> float:
        """Return what the rule chosen on the other folds saves over the fallback on this one."""
        test, scores = self.splits[fold].test, self.scores[fold]
        positive, weight = self.rows.positive[test], self.rows.weight[test]
        chosen = self._best([other for other in folds if other != fold])
        flags = (scores[:, rule.column] + rule.shift > 0 for rule in (FALLBACK, chosen))
        outcomes = [Confusion.of(positive, flagged, weight) for flagged in flags]
        hull = envelope(positive, scores, weight)  # The baseline for regret.
        misses = np.r_[[outcome.fn for outcome in outcomes], hull.misses * len(test)]
        alarms = np.r_[[outcome.fp for outcome in outcomes], hull.alarms * len(test)]
        of_fallback, of_chosen, *_ = self.span.losses(misses, alarms, self.criterion)
        # Free of the unit and rounded, so that equal gains tie in the test.
        unit = self.span.central.miss * self.rows.weight.sum()
        return round((of_fallback - of_chosen) / unit, 12)


@with_shared_parameters
@dataclass(kw_only=True, repr=False, eq=False)
class AsymmetryPathClassifier(KernelClassifier):
    """Chooses the regularisation, and then the training asymmetry and intercept.

    The best of so many candidates is often just the luckiest. So the model trained at the costs'
    own asymmetry is kept, unless choosing on the other folds beats it on each fold in turn, by a
    one-sided Wilcoxon test at 5%. That takes five folds at least. ``C`` means what it does for
    ``CSSVM``. Scale numeric features first.

    Parameters
    ----------
    loss : {"hinge", "square", "erf", "logistic"}
        All but the hinge need the linear kernel, which is the default here.
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    $svm_attributes
    total_ : float
        C+ plus C−.
    asymmetry_, shift_ : float
        The chosen training asymmetry, and what was added to its score for ``pos_label``.
    p_value_ : float
        The evidence for leaving the costs' own asymmetry.

    Examples
    --------
    >>> X, y = [[k] for k in range(20)], [0] * 10 + [1] * 10
    >>> AsymmetryPathClassifier(fn_cost=(2, 4), C=1).fit(X, y).asymmetry_
    0.75
    """

    loss: str = parameter("hinge", one_of(LOSSES))
    criterion: CriterionName = parameter("expected", one_of(CRITERIA))
    kernel: str = parameter("linear", one_of(KERNELS))

    @classmethod
    def _why_costs_are_refused(cls, table: CostTable) -> str | None:
        if not table.has_flag or table.span is not None:
            return super()._why_costs_are_refused(table)
        other = by_interface(python="CSSVM", command_line="--method cssvm")
        return (
            "The path has one asymmetry for all rows, so it takes only two plain costs of error, "
            f"and not these formulas or this table. Use {the_default()} or {other}."
        )

    @property
    def _plain_span(self) -> CostSpan:
        return self._table.plain_span("The path")

    def _selection_costs(self) -> Costs:
        return criterion_point(self._plain_span, self.criterion)

    def _selection_point(self) -> Array:
        return self._table.point_of(self._selection_costs())

    @property
    def _own_asymmetry(self) -> float:
        return 1 - self._selection_costs().threshold

    def _train(self, rows: Rows[Matrix], seed: int) -> None:
        bounds = self._selection_costs().relative(rows.positive) * rows.weight
        splits = plan_splits(rows, self.cv, seed)
        chosen = self._select(rows, [bounds], self._grid(rows), splits)
        asymmetries = np.r_[self._own_asymmetry, _CANDIDATES]
        scores = self._path_scores(rows, chosen, asymmetries, splits, self.verbose)
        choice = PathChoice(rows, splits, scores, self._plain_span, self.criterion)
        rule, self.p_value_ = choice.guarded()
        self.total_, self.shift_ = self._total(chosen.C), rule.shift
        self.asymmetry_ = float(asymmetries[rule.column])
        if splits:
            flagged = np.vstack(scores)[:, rule.column] + rule.shift > 0
            self._note_flags(rows.with_features(None).take(tested_rows(splits)), flagged)
        if self.loss == "hinge":
            self._fit_hinge(rows, chosen)
        else:
            self._fit_smooth(rows, chosen)

    def _fit_hinge(self, rows: Rows[Matrix], chosen: SvmParams) -> None:
        bounds = rows.weight * np.where(rows.positive, self.asymmetry_, 1 - self.asymmetry_)
        search = self._search(rows, keep_coef=True)
        fit = search.run_one(chosen.kernel, [FitJob(bounds)], self.total_)[0]
        self._keep(rows, chosen, fit.coef[None], np.array([fit.intercept + self.shift_]))
        self.n_iter_ = fit.n_iter

    def _fit_smooth(self, rows: Rows[Matrix], chosen: SvmParams) -> None:
        path = LinearPath(rows, self.loss, self.total_)
        intercept = rows.side * path.intercept(self.asymmetry_) + self.shift_
        self._keep(rows, chosen, np.zeros((1, len(rows))), np.array([intercept]))
        # No row is a support vector, so the expansion's one vector is w itself.
        self.support_vectors_ = path.coef(self.asymmetry_)[None]
        self.dual_coef_, self.n_iter_ = np.ones((1, 1)), 1

    def _total(self, C: float) -> float:
        costs = self._selection_costs()
        return C * (costs.miss + costs.alarm) / min(costs.miss, costs.alarm)

    def _held_out_scores(
        self, rows: Rows[Matrix], members: list[Array], grid: SvmGrid, splits: list[Split]
    ) -> dict[SvmParams, list[Array]]:
        if self.loss == "hinge":
            return super()._held_out_scores(rows, members, grid, splits)
        own = np.array([self._own_asymmetry])
        return {
            candidate: [scores[:, 0] for scores in self._path_scores(rows, candidate, own, splits)]
            for candidate in grid.candidates
        }

    def _path_scores(
        self,
        rows: Rows[Matrix],
        chosen: SvmParams,
        asymmetries: Array,
        splits: list[Split],
        verbose: int = 0,
    ) -> list[Array]:
        if self.loss == "hinge" and len(rows) > _SLOW_FROM:
            logging.getLogger("costspan").info(
                f"The exact path takes a minute or more beyond {_SLOW_FROM:,} rows, since it is "
                "followed once for each fold. The logistic loss is much quicker."
            )
        cache_per_thread = self.cache_size / thread_count(self.n_jobs)
        path_cv = AsymmetryPathCV(self.loss, chosen.kernel, self._total(chosen.C), cache_per_thread)
        with progress("Following the paths", len(splits), verbose) as advance:
            score = partial(path_cv.score, rows, asymmetries)
            return on_workers(score, splits, self.n_jobs, advance)

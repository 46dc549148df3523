"""Bach, Heckerman and Horvitz's method: train at every asymmetry, choose on held-out rows."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from costspan.arrays import Array, Matrix
from costspan.catalogue import CRITERIA, KERNELS, LOSSES
from costspan.costs import Costs, CostSpan, CostTable
from costspan.docstrings import with_shared_parameters
from costspan.estimators.family import Choice, Family
from costspan.estimators.settings import one_of, setting
from costspan.estimators.svm import Grid, KernelClassifier, Setting
from costspan.exceptions import by_interface, the_default
from costspan.rows import Rows
from costspan.rows.splits import Split, plan_splits, tested_rows
from costspan.runtime.parallel import on_workers, thread_count
from costspan.runtime.progress import progress
from costspan.solver.newton import LinearPath
from costspan.solver.search import Job

_CANDIDATES = expit(np.linspace(-5, 5, 41))  # Cost ratios from about 1:150 to 150:1.
_SLOW_FROM = 20_000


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

    loss: str = setting("hinge", one_of(LOSSES))
    criterion: str = setting("expected", one_of(CRITERIA))
    kernel: str = setting("linear", one_of(KERNELS))

    @classmethod
    def _obstacle(cls, table: CostTable) -> str | None:
        if not table.has_flag or table.span is not None:
            return super()._obstacle(table)
        other = by_interface(python="CSSVM", command_line="--method cssvm")
        return (
            "The path has one asymmetry for all rows, so it takes only two plain costs of error, "
            f"and not these formulas or this table. Use {the_default()} or {other}."
        )

    @property
    def _plain_span(self) -> CostSpan:
        return self._table_.plain_span("The path")

    def _selection_costs(self) -> Costs:
        return self._plain_span._point(self.criterion)

    def _selection_point(self) -> Array:
        return self._table_.point_of(self._selection_costs())

    @property
    def _own_asymmetry(self) -> float:
        return 1 - self._selection_costs().threshold

    def _train(self, rows: Rows[Matrix], seed: int) -> None:
        bounds = self._selection_costs().relative(rows.positive) * rows.weight
        splits = plan_splits(rows, self.cv, seed)
        chosen = self._select(rows, [bounds], self._grid(rows), splits)
        asymmetries = np.r_[self._own_asymmetry, _CANDIDATES]
        scores = self._path_scores(rows, chosen, asymmetries, splits, self.verbose)
        rule, self.p_value_ = Choice(
            rows, splits, scores, self._plain_span, self.criterion
        ).guarded()
        self.total_, self.shift_ = self._total(chosen.C), rule.shift
        self.asymmetry_ = float(asymmetries[rule.column])
        if splits:
            flagged = np.vstack(scores)[:, rule.column] + rule.shift > 0
            self._note_flags(rows.with_features(None).take(tested_rows(splits)), flagged)
        if self.loss == "hinge":
            self._fit_hinge(rows, chosen)
        else:
            self._fit_smooth(rows, chosen)

    def _fit_hinge(self, rows: Rows[Matrix], chosen: Setting) -> None:
        bounds = rows.weight * np.where(rows.positive, self.asymmetry_, 1 - self.asymmetry_)
        search = self._search(rows, keep_coef=True)
        fit = search.run_one(chosen.kernel, [Job(bounds)], self.total_)[0]
        self._keep(rows, chosen, fit.coef[None], np.array([fit.intercept + self.shift_]))
        self.n_iter_ = fit.n_iter

    def _fit_smooth(self, rows: Rows[Matrix], chosen: Setting) -> None:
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
        self, rows: Rows[Matrix], members: list[Array], grid: Grid, splits: list[Split]
    ) -> dict[Setting, list[Array]]:
        if self.loss == "hinge":
            return super()._held_out_scores(rows, members, grid, splits)
        own = np.array([self._own_asymmetry])
        return {
            candidate: [scores[:, 0] for scores in self._path_scores(rows, candidate, own, splits)]
            for candidate in grid.settings
        }

    def _path_scores(
        self,
        rows: Rows[Matrix],
        chosen: Setting,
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
        family = Family(self.loss, chosen.kernel, self._total(chosen.C), cache_per_thread)
        with progress("Following the paths", len(splits), verbose) as advance:
            return on_workers(
                partial(family.score, rows, asymmetries), splits, self.n_jobs, advance
            )

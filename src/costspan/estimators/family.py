"""Classifiers at every training asymmetry, and the guarded choice among them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import wilcoxon

from costspan.arrays import Array, Matrix, first_minimum
from costspan.catalogue import LOSSES
from costspan.costs import CostSpan
from costspan.exceptions import InputError
from costspan.metrics.envelope import envelope, roc_curve
from costspan.metrics.profile import Confusion
from costspan.metrics.significance import LEVEL
from costspan.rows import Rows
from costspan.rows.splits import Split, tested_rows
from costspan.solver.kernels import Kernel
from costspan.solver.newton import LinearPath
from costspan.solver.path import SvmPath
from costspan.validation import check_choice

DECIMALS = 6
"""Where w = 0, scores differ only by the path's tie-breaking. Rounded, they rank no rows."""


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

    def score(self, rows: Rows[Matrix], asymmetries: Array, split: Split) -> Array:
        """The test rows' scores for ``pos_label``, with a column per asymmetry."""
        train = rows.with_weight(rows.weight * np.bincount(split.train, minlength=len(rows)))
        path: SvmPath | LinearPath
        if self.loss == "hinge":
            line = self.total * np.array([[0.0, 1.0], [1.0, 0.0]])
            path = SvmPath(train, self.kernel, line, self.cache_size, n_jobs=1)
        else:
            path = LinearPath(train, self.loss, self.total)
        return rows.side * path.decision_function(rows.X[split.test], asymmetries)


class Rule(NamedTuple):
    """Flag a row if its score in ``column``, plus ``shift``, is positive."""

    column: int
    shift: float


FALLBACK = Rule(column=0, shift=0.0)


@dataclass(frozen=True)
class Choice:
    """Chooses a rule from each split's held-out ``scores``, as :meth:`Family.score` gives them."""

    rows: Rows
    splits: list[Split]
    scores: list[Array]
    span: CostSpan
    criterion: str

    def guarded(self) -> tuple[Rule, float]:
        """The best rule if choosing beats ``FALLBACK`` fold by fold, and the p-value of that."""
        tests = [split.test for split in self.splits]
        folds = [k for k, test in enumerate(tests) if self.rows.has_both_classes(test)]
        gains = [self._gain(fold, folds) for fold in folds] if len(folds) > 1 else []
        changed = [gain for gain in gains if gain]
        p_value = (
            float(wilcoxon(changed, alternative="greater").pvalue) if len(changed) > 1 else 1.0
        )
        return self._best(folds) if p_value < LEVEL else FALLBACK, p_value

    def _best(self, folds: list[int]) -> Rule:
        tested = tested_rows(self.splits[fold] for fold in folds)
        positive, weight = self.rows.positive[tested], self.rows.weight[tested]
        scores = np.vstack([self.scores[fold] for fold in folds]).round(DECIMALS)
        curves = [roc_curve(positive, column, weight, k) for k, column in enumerate(scores.T)]
        misses, alarms, columns, cuts = np.concatenate(
            [(curve.misses, curve.alarms, curve.columns, curve.cuts) for curve in curves], axis=1
        )
        best = first_minimum(self.span.losses(misses, alarms, self.criterion))
        return Rule(int(columns[best]), -float(cuts[best]))

    def _gain(self, fold: int, folds: list[int]) -> float:
        """What the rule chosen on the other folds saves over the fallback on this one."""
        test, scores = self.splits[fold].test, self.scores[fold]
        positive, weight = self.rows.positive[test], self.rows.weight[test]
        chosen = self._best([other for other in folds if other != fold])
        outcomes = [
            Confusion.of(positive, scores[:, rule.column] + rule.shift > 0, weight)
            for rule in (FALLBACK, chosen)
        ]
        hull = envelope(positive, scores, weight)  # The yardstick for regret.
        misses = np.r_[[outcome.fn for outcome in outcomes], hull.misses * len(test)]
        alarms = np.r_[[outcome.fp for outcome in outcomes], hull.alarms * len(test)]
        of_fallback, of_chosen, *_ = self.span.losses(misses, alarms, self.criterion)
        # Free of the unit and rounded, so that equal gains tie in the test.
        unit = self.span.central.miss * self.rows.weight.sum()
        return round((of_fallback - of_chosen) / unit, 12)

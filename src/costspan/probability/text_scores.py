"""Turn a column of free text into one feature: the log odds that its words give a class.

The model is a ridge logistic regression on TF-IDF weights. A training row is scored by a regression
on other rows only, since the members would otherwise trust scores that have seen the row's label.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_expit, logit

from costspan.arrays import Array, blocks, require
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import FOLDS, Split
from costspan.preprocessing.typed_columns import TypedColumns
from costspan.solver.logistic import Regressions

_CS = 2.5 ** np.arange(5)
_TOLERANCE = 0.3


@dataclass(frozen=True, repr=False)
class TextModel:
    """The regression for one typed column. A score is what a text adds to the log odds."""

    column: int
    coef: Array
    intercept: float

    def __post_init__(self) -> None:
        require(self.column >= 0 and self.coef.ndim == 1, "text model")

    def __repr__(self) -> str:
        return f"<TextModel: {len(self.coef):,} words>"

    def scores(self, X: TypedColumns) -> Array:
        """Return a score for each row, which is NaN where nothing is known of the text."""
        ids = X.values[:, self.column]
        scores = X.texts[self.column].weights_of(ids) @ self.coef + self.intercept
        return np.where(np.isnan(ids), np.nan, scores)


def fit_text_model(
    rows: Rows[TypedColumns], column: int, cross_fitting: list[Split]
) -> tuple[TextModel, Array]:
    """Fit the model on all rows. Return it with each row's score from the split that tests it.

    The first few splits choose C. A row that has no rows to learn from gets NaN.
    """
    ids = rows.X.values[:, column]
    weights = rows.X.texts[column].weights_of(ids)
    usable = [split for split in cross_fitting if len(split.train) and len(split.test)]
    everything = Split(np.arange(len(rows)), np.empty(0, int))

    first = _SplitRegressions(weights, rows, [*usable[:FOLDS], everything])
    best_C, least = _CS[0], np.inf
    for C in _CS:
        if (loss := first.solve(C)) >= least:
            break
        best_C, least, coef, scores = C, loss, first.coef[-1], first.held_out_scores()
    for part in blocks(len(usable), FOLDS)[1:]:
        others = _SplitRegressions(weights, rows, usable[part])
        others.solve(best_C)
        scores = np.fmax(scores, others.held_out_scores())
    scores[np.isnan(ids)] = np.nan
    return TextModel(column, coef[:-1], float(coef[-1])), scores


class _SplitRegressions:
    """A regression for each split, whose scores are measured from its training rows' log odds."""

    def __init__(self, X: csr_array, rows: Rows, splits: list[Split]) -> None:
        weights = rows.weight * [np.bincount(train, minlength=len(rows)) for train, _ in splits]
        self._rows, self._tests = rows, [split.test for split in splits]
        self._priors = logit((weights @ rows.positive + 0.5) / (weights.sum(axis=1) + 1))
        self._regressions = Regressions(X, rows.positive, weights, np.zeros(X.shape[1]))

    def solve(self, C: float) -> float:
        """Solve for this C, and return the log loss on the held-out rows."""
        self._regressions.solve(C, _TOLERANCE)
        signs, weight = np.where(self._rows.positive, 1, -1), self._rows.weight
        by_split = zip(self._regressions.z, self._tests, strict=True)
        return -sum(weight[test] @ log_expit(signs[test] * z[test]) for z, test in by_split)

    @property
    def coef(self) -> Array:
        """Each split's coefficients, followed by its intercept."""
        coef = self._regressions.coef.copy()
        coef[:, -1] -= self._priors
        return coef

    def held_out_scores(self) -> Array:
        """Return each row's score from the split that tests it, or NaN if none does."""
        scores = np.full(len(self._rows), np.nan)
        for z, prior, test in zip(self._regressions.z, self._priors, self._tests, strict=True):
            scores[test] = z[test] - prior
        return scores

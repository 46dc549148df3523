"""Liu and Zhou's ensemble for cost distributions."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from costspan.arrays import Array
from costspan.estimators.base import Training
from costspan.estimators.svm import KernelClassifier
from costspan.estimators.wrapping import accepts, fit_with, seeded_clone, take
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress
from costspan.validation import check_count


@dataclass(repr=False, eq=False)
class CODIS(KernelClassifier):
    """A vote of classifiers, each trained on its own draw of a cost for every row (Algorithm 2).

    ``decision_function`` is the mean vote, from -1 to 1. An interval is read as uniform.

    Parameters
    ----------
    estimator : classifier, optional
        The member. By default a weighted SVM, with settings chosen by the vote's mean risk.
        A classifier that takes no ``sample_weight`` is trained by Costing: on a sample that keeps
        each row with a chance in proportion to its cost.
    n_rounds : int, default=9

    The other parameters are those of :class:`~costspan.estimators.svm.KernelClassifier`. So are
    the attributes, except that a given ``estimator`` leaves its members in ``estimators_``.
    """

    estimator: Any = None
    _: KW_ONLY
    n_rounds: int = 9

    def _member_costs(self, data: Training) -> list[Array]:
        positive = data.target.positive
        shape = check_count(self.n_rounds, "n_rounds"), len(positive)
        return [
            self.span_.draw(positive, u) for u in np.random.default_rng(data.seed).random(shape)
        ]

    def _combine(self, scores: Array) -> Array:
        votes = np.where(scores > 0, 1.0, -1.0).mean(axis=1)
        return np.where(votes == 0, 1e-6 * np.tanh(scores.mean(axis=1)), votes)

    def _fit(self, data: Training) -> None:
        if self.estimator is None:
            super()._fit(data)
            return
        relative = data.target.weight / data.target.weight.mean()
        costs = [drawn * relative for drawn in self._member_costs(data)]
        rounds = [(weight, (data.seed + 1 + k) % 2**31) for k, weight in enumerate(costs)]
        fit = partial(_fit_member, self.estimator, data.X, data.target.positive.astype(int))
        with progress("Training", len(rounds), self.verbose) as advance:
            self.estimators_ = on_workers(fit, rounds, self.n_jobs, advance)
        self.n_iter_ = len(rounds)

    def _margin(self, X: Any) -> Array:
        if self.estimator is None:
            return super()._margin(X)
        return self._combine(np.column_stack([2.0 * m.predict(X) - 1 for m in self.estimators_]))


def _fit_member(estimator: Any, X: Any, y: Array, round_: tuple[Array, int]) -> Any:
    costs, seed = round_
    member = seeded_clone(estimator, seed)
    if accepts(member, "sample_weight"):
        return fit_with(member, X, y, sample_weight=costs)
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(y)) < costs / costs.max())
    if y[kept].min() == y[kept].max():  # Most classifiers refuse a sample of one class.
        member = DummyClassifier()
    return member.fit(take(X, kept), y[kept])

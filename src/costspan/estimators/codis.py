"""Liu and Zhou's ensemble for cost distributions."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier

from costspan.arrays import Array, Matrix
from costspan.costs.error_costs import ErrorCosts
from costspan.docstrings import with_shared_parameters
from costspan.estimators.svm import KernelClassifier
from costspan.exceptions import InputError
from costspan.model_selection import fitting
from costspan.model_selection.rows import Rows
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress
from costspan.validation import check_count, parameter

_TIE_BREAK = 1e-6  # Far below one vote, so that the members' scores settle only a drawn vote.


@with_shared_parameters
@dataclass(repr=False, eq=False)
class CODIS(KernelClassifier):
    """A vote of classifiers, each trained on its own draw of a cost for every row (Algorithm 2).

    ``decision_function`` is the mean vote, from -1 to 1. An interval is read as uniform.

    Parameters
    ----------
    estimator : classifier or None
        The member. None is a weighted SVM, tuned by the vote's mean risk. Any other
        gets X untouched, unless ``encoder`` is given. One that takes no ``sample_weight`` is
        trained by Costing: on a sample that keeps each row with a chance in proportion to its cost.
    n_rounds : int
        The number of members.
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    estimators_ : list of classifiers
        The members, if ``estimator`` is given. They then replace the attributes below.
    $svm_attributes

    Examples
    --------
    >>> from scipy import stats
    >>> X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]
    >>> model = CODIS(fn_cost=stats.norm(10, 2), kernel="linear", C=1).fit(X, y)
    >>> model.decision_function([[0], [4]]).tolist()
    [-1.0, 1.0]
    """

    estimator: BaseEstimator | None = None
    _: KW_ONLY
    n_rounds: int = parameter(9, check_count)

    def _member_costs(self, rows: Rows, seed: int) -> list[Array]:
        errors = ErrorCosts(self._table, rows)
        draws = errors.draws(self.n_rounds, np.random.default_rng(seed))
        return [errors.relative(drawn, typical=errors.central) for drawn in draws]

    def _combine(self, scores: Array) -> Array:
        votes = np.where(scores > 0, 1.0, -1.0).mean(axis=1)
        return np.where(votes == 0, _TIE_BREAK * np.tanh(scores.mean(axis=1)), votes)

    def _train(self, rows: Rows, seed: int) -> None:
        if self.estimator is None:
            super()._train(rows, seed)
            return
        relative = rows.weight / rows.weight.mean()
        draws = enumerate(self._member_costs(rows, seed), start=1)
        rounds = [(drawn * relative, (seed + k) % 2**31) for k, drawn in draws]
        rows = fitting.encode_labels_for(self.estimator, rows)
        with progress("Training", len(rounds), self.verbose) as advance:
            fit = partial(_fit_member, self.estimator, rows)
            self.estimators_ = on_workers(fit, rounds, self.n_jobs, advance)
        self._members_pos_label = rows.pos_label
        self.n_iter_ = len(rounds)

    def _margin(self, X: Matrix) -> Array:
        if not hasattr(self, "estimators_"):
            return super()._margin(X)
        with fitting.reraise_as_input_error(self.estimators_[0]):
            labels = np.column_stack([member.predict(X) for member in self.estimators_])
        flagged = labels == self._members_pos_label
        return self._combine(np.where(flagged, 1.0, -1.0))


def _fit_member(estimator: BaseEstimator, rows: Rows, round_: tuple[Array, int]) -> BaseEstimator:
    costs, seed = round_
    member = fitting.seeded_clone(estimator, seed)
    obstacle = fitting.why_weights_are_lost(estimator)
    if obstacle is None:
        return fitting.fit_estimator(member, rows.with_weight(costs))
    if fitting.is_pairwise(estimator):
        raise InputError(
            f"{obstacle}, so CODIS would train it on samples, which a precomputed X does not "
            "allow. Give it the features instead."
        )
    chances = costs / costs.max()
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(rows)) < chances)
    if not rows.has_both_classes(kept):  # Most classifiers refuse a sample of one class.
        member = DummyClassifier()
    return fitting.fit_estimator(member, rows.take(kept).unweighted())

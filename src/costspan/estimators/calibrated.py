"""The decision layer: from calibrated probabilities and a span of costs to a threshold."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Split
from costspan.costs import CRITERIA
from costspan.estimators.base import CostClassifier, Training
from costspan.evaluation.envelope import first_minimum
from costspan.evaluation.profile import Confusion
from costspan.exceptions import InputError, listing, notify
from costspan.validation import check_choice, check_share, reweight

DECISION_PARAMETERS = ("fn_cost", "fp_cost", "tp_cost", "tn_cost", "criterion", "prevalence")
_BINS = 2000


@dataclass(kw_only=True, repr=False, eq=False)
class CalibratedClassifier(CostClassifier):
    """Flags a row when its probability of being positive is above ``threshold_``.

    Costs play no part in fitting the probabilities, so :meth:`with_costs` equals a refit.

    Parameters
    ----------
    criterion : {"expected", "worst", "regret"}, default="expected"
        Least cost at the central costs, least cost at the high ones, or least worst-case regret.
    prevalence : float, optional
        The share of positive rows where the model will be used, if it differs from the data's.

    Attributes
    ----------
    threshold_ : float
    training_share_ : float
        The share of positive rows in training.
    odds_histogram_ : ndarray of shape (2, n_bins)
        Held-out log odds and their weight, from which the regret of a threshold is computed.
    """

    criterion: str = "expected"
    prevalence: float | None = None

    @abstractmethod
    def _fit_odds(self, data: Training) -> tuple[Array, Array]:
        """Fit the model; return the rows that were held out, and their log odds."""

    @abstractmethod
    def _odds(self, X: Any) -> Array:
        """The log odds of ``pos_label``, at the training share."""

    def _fit(self, data: Training) -> None:
        self._check_decision_parameters()
        rows, odds = self._fit_odds(data)
        positive, weight = data.target.positive[rows], data.target.weight[rows]
        self.training_share_ = float(data.target.positive.mean())
        bins = np.argsort(np.argsort(odds)) * min(_BINS, len(odds)) // len(odds)
        mass = np.bincount(bins, weight)
        self.odds_histogram_ = np.array([np.bincount(bins, weight * odds) / mass, mass])
        self.threshold_ = self._threshold()
        flagged = odds + self._shift() > logit(self.threshold_)
        weight = reweight(data.target.positive, data.target.weight, self.prevalence)[rows]
        self._compare_with_constant(Confusion.of(positive, flagged, weight), len(rows))

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, at ``prevalence`` if that is set."""
        odds = self._side * self._odds_in_use(self._checked(X))
        return np.column_stack([expit(-odds), expit(odds)])

    def probability_of(self, flag_scores: Array) -> Array:
        """The probability of ``pos_label`` behind each :meth:`flag_score`."""
        return expit(flag_scores + logit(self.threshold_))

    def break_even_ratio(self, X: Any) -> Array:
        """The ratio (fn − tp) / (fp − tn) above which flagging each row pays."""
        return self.break_even_of(self.flag_score(X))

    def break_even_of(self, flag_scores: Array) -> Array:
        """The break-even ratio behind each :meth:`flag_score`."""
        return np.exp(np.minimum(-flag_scores - logit(self.threshold_), 700))

    def depends_on_cost(self, X: Any) -> Array:
        """Which rows would be flagged at some costs in the span, and passed at others."""
        return self.span_.splits(self.break_even_ratio(X))

    def with_costs(self, fn_cost: Any = None, fp_cost: Any = None, **changes: Any) -> Self:
        """A copy that decides for other costs, criterion or prevalence, without refitting."""
        check_is_fitted(self)
        changes |= {k: v for k, v in (("fn_cost", fn_cost), ("fp_cost", fp_cost)) if v is not None}
        if unknown := changes.keys() - DECISION_PARAMETERS:
            raise InputError(
                f"with_costs cannot change {listing(sorted(unknown))}, only "
                f"{listing(DECISION_PARAMETERS)}. For anything else, fit again."
            )
        model = copy.copy(self).set_params(**changes)
        model._check_decision_parameters()
        model.span_ = model._span()
        model.threshold_ = model._threshold()
        return model

    def _check_decision_parameters(self) -> None:
        check_choice(self.criterion, "criterion", CRITERIA)
        if self.prevalence is not None:
            check_share(self.prevalence, "prevalence")

    def _shift(self) -> float:
        return (
            0.0 if self.prevalence is None else logit(self.prevalence) - logit(self.training_share_)
        )

    def _odds_in_use(self, X: Any) -> Array:
        return self._odds(X) + self._shift()

    def _margin(self, X: Any) -> Array:
        return self._odds_in_use(X) - logit(self.threshold_)

    def _threshold(self) -> float:
        span = self.span_
        if self.criterion != "regret" or span.is_exact:
            return (span.high if self.criterion == "worst" else span.central).threshold
        # Counting errors from the probabilities, not from the labels, cannot overfit.
        candidates = np.geomspace(span.greatest_ratio.threshold, span.least_ratio.threshold, 401)
        candidates = np.r_[span.central.threshold, candidates]
        candidates = candidates[np.argsort(np.abs(candidates - candidates[0]), kind="stable")]
        odds, mass = self.odds_histogram_
        passed = np.searchsorted(odds + self._shift(), logit(candidates), "right")
        positives = np.cumsum(np.r_[0, mass * expit(odds)]) * np.exp(self._shift())
        negatives = np.cumsum(np.r_[0, mass * expit(-odds)])
        regrets = span.losses(positives[passed], negatives[-1] - negatives[passed], "regret")
        return float(candidates[first_minimum(regrets)])


def calibration_splits(data: Training) -> list[Split]:
    """The splits or, if they hold out one class only, the training rows as their own test."""
    if (
        len({bool(p) for _, test in data.splits for p in np.unique(data.target.positive[test])})
        == 2
    ):
        return data.splits
    notify("Too few rows could be held out, so probabilities are calibrated on the training rows.")
    rows = np.flatnonzero(data.target.weight)
    return [(rows, rows)]

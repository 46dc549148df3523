"""A probability model and a decision rule, joined into a classifier."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Features, Matrix
from costspan.catalogue import CRITERIA
from costspan.costs import COST_NAMES, CostForm, criterion_named
from costspan.decision.outlook import Outlook
from costspan.decision.rule import ThresholdRule, best_threshold, log_odds_of
from costspan.estimators.base import CostClassifier
from costspan.estimators.settings import check_settings, one_of, setting
from costspan.exceptions import InputError, listing
from costspan.metrics.profile import Confusion
from costspan.probability.model import ProbabilityModel, at_class_shares
from costspan.rows import Rows
from costspan.rows.held_out import HeldOut
from costspan.validation import check_share

DECISION_PARAMETERS = (*COST_NAMES, "criterion", "prevalence")


@dataclass(kw_only=True, repr=False, eq=False)
class CalibratedClassifier(CostClassifier):
    """Subclasses give the probabilities. Costs reach only the rule, so they can change later."""

    criterion: str = setting("expected", one_of(CRITERIA))
    prevalence: float | None = setting(None, check_share)

    @abstractmethod
    def _fit_probabilities(self, rows: Rows, seed: int) -> HeldOut:
        """Fit ``_probability_model``, and return its ``log_proba`` on held-out rows."""

    @property
    @abstractmethod
    def _probability_model(self) -> ProbabilityModel: ...

    def _fit(self, rows: Rows, seed: int) -> None:
        held_out = self._fit_probabilities(rows, seed)
        log_proba = held_out._results["log_proba"]
        self.training_share_ = float(rows.positive[rows.weighted].mean())
        outlook = Outlook.of(log_odds_of(log_proba, rows.pos_column), held_out.weight)
        self.odds_histogram_ = np.array(outlook)
        self.threshold_ = self._best_threshold()

        flagged = self._rule.scores(self._in_use(log_proba)) > 0
        weight = rows.at_prevalence(self.prevalence).weight[held_out.row]
        self._compare_with_constant(Confusion.of(held_out.positive, flagged, weight), len(weight))

    def predict_proba(self, X: Features) -> Array:
        """Each class's probability, at ``prevalence`` if that is set.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            In the order of ``classes_``.
        """
        return np.exp(self._log_proba(self._features(X)))

    def break_even_ratio(self, X: Features) -> Array:
        """The ratio (fn − tp) / (fp − tn) above which flagging each row pays.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.break_even_of(self.flag_score(X))

    def depends_on_cost(self, X: Features) -> Array:
        """Which rows would be flagged at some costs in the span, and passed at others.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
        """
        return self._decisions(X)["depends_on_cost"]

    def probability_of(self, flag_scores: Array) -> Array:
        """The probability of ``pos_label`` behind each score.

        Parameters
        ----------
        flag_scores : ndarray
            From :meth:`flag_score`.

        Returns
        -------
        ndarray
        """
        return self._rule.probability(flag_scores)

    def break_even_of(self, flag_scores: Array) -> Array:
        """The break-even ratio behind each score.

        Parameters
        ----------
        flag_scores : ndarray
            From :meth:`flag_score`.

        Returns
        -------
        ndarray
        """
        return self._rule.break_even_ratio(flag_scores)

    def with_costs(
        self,
        fn_cost: CostForm | None = None,
        fp_cost: CostForm | None = None,
        **changes: float | str | None,
    ) -> Self:
        """A copy that decides for other costs. It equals a refit, and takes no time.

        Parameters
        ----------
        fn_cost, fp_cost : float, (low, high), frozen scipy.stats distribution, CostSamples or None
            The new costs of the errors. None keeps one as it is.
        **changes : dict
            New values of ``tp_cost``, ``tn_cost``, ``criterion`` or ``prevalence``.

        Returns
        -------
        classifier
        """
        check_is_fitted(self)
        if unknown := changes.keys() - DECISION_PARAMETERS:
            raise InputError(
                f"with_costs cannot change {listing(sorted(unknown))}, only "
                f"{listing(DECISION_PARAMETERS)}. For anything else, fit again."
            )
        costs = {"fn_cost": fn_cost, "fp_cost": fp_cost}
        given = {name: cost for name, cost in costs.items() if cost is not None}
        model = copy.copy(self).set_params(**given, **changes)
        check_settings(model, only=DECISION_PARAMETERS)
        model.span_ = model._span()
        model.threshold_ = model._best_threshold()
        return model

    @property
    def _rule(self) -> ThresholdRule:
        check_is_fitted(self)
        return ThresholdRule(self.span_, self.threshold_, self._pos_column)

    def _best_threshold(self) -> float:
        outlook = Outlook(*self.odds_histogram_)
        if self.prevalence is not None:
            outlook = outlook.shifted(logit(self.prevalence) - logit(self.training_share_))
        return best_threshold(self.span_, criterion_named(self.criterion), outlook)

    def _in_use(self, log_proba: Array) -> Array:
        if self.prevalence is None:
            return log_proba
        is_positive = self.classes_ == self.pos_label_
        trained, in_use = (
            np.where(is_positive, share, 1 - share)
            for share in (self.training_share_, self.prevalence)
        )
        return at_class_shares(log_proba, trained, in_use)

    def _log_proba(self, X: Matrix) -> Array:
        return self._in_use(self._probability_model.log_proba(X, self.n_jobs))

    def _margin(self, X: Matrix) -> Array:
        return self._rule.scores(self._log_proba(X))

    def _decisions(self, X: Features) -> dict[str, Array]:
        columns = super()._decisions(X)
        return columns | self._rule.details(columns["score"])

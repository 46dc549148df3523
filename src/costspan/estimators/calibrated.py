"""A probability model and a decision rule, joined into a classifier."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Features, Matrix, log_odds_of
from costspan.catalogue import CRITERIA
from costspan.costs import Cell, CostTable, StatedCosts, criterion_named
from costspan.costs.arguments import DEFAULTS, given_costs, merged
from costspan.costs.columns import check_names
from costspan.decision.mixture import Mixture, best_mixture
from costspan.decision.outlook import Outlook
from costspan.decision.rule import Rule, break_even_ratio
from costspan.estimators.base import CostClassifier
from costspan.estimators.released import with_outlook
from costspan.estimators.settings import check_settings, one_of, setting
from costspan.exceptions import InputError, listing, notify
from costspan.probability.model import ProbabilityModel
from costspan.rows import Rows
from costspan.rows.held_out import Columns, HeldOut
from costspan.rows.shares import Prevalence, check_prevalence, class_shares

DECISION_PARAMETERS = (*DEFAULTS, "criterion", "prevalence")


@dataclass(kw_only=True, repr=False, eq=False)
class CalibratedClassifier(CostClassifier):
    """Subclasses give the probabilities. Costs reach only the rule, so they can change later."""

    _takes_several_classes = True

    criterion: str = setting("expected", one_of(CRITERIA))
    prevalence: Prevalence | None = setting(None, check_prevalence)

    @abstractmethod
    def _fit_probabilities(self, rows: Rows, seed: int) -> HeldOut:
        """Fit ``_probability_model``, and return its ``log_proba`` on held-out rows."""

    @property
    @abstractmethod
    def _probability_model(self) -> ProbabilityModel: ...

    def _fit(self, rows: Rows, seed: int) -> None:
        in_use = rows.with_features(None).at_prevalence(self.prevalence)
        held_out = self._fit_probabilities(rows, seed)
        log_proba, tested = held_out._results["log_proba"], in_use.take(held_out.row)
        shares = rows.class_counts / rows.class_counts.sum()
        self._outlook_ = Outlook.of(log_proba, held_out.weight, tested.cost_columns, shares)
        self._fit_rule()
        actions = self._rule.decide(self._in_use(log_proba), tested.cost_columns)["action"]
        self._compare_with_constant(tested, actions)
        self._report_idle(actions)

    def predict_proba(self, X: Features) -> Array:
        """Each class's probability, at ``prevalence`` if that is set.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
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
        self._check_has_flag("break_even_ratio")
        return break_even_ratio(log_odds_of(self._log_proba(self._features(X)), self._pos_column))

    def depends_on_cost(self, X: Features) -> Array:
        """Which rows have a best action that changes within the range of the costs.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
        """
        return self._decide(X, in_detail=True)["depends_on_cost"]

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
        return expit(self._log_odds_of(flag_scores))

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
        return break_even_ratio(self._log_odds_of(flag_scores))

    def with_costs(
        self, fn_cost: Cell | None = None, fp_cost: Cell | None = None, **changes: object
    ) -> Self:
        """A copy that decides for other costs. It equals a refit, and needs no training.

        For ``worst`` and ``regret`` it uses the sample of held-out rows that the model keeps, so
        under those a formula can name only columns that a formula named in ``fit``.

        Parameters
        ----------
        fn_cost, fp_cost : number, range, formula or None
            The new costs of the errors. None keeps one as it is.
        **changes : dict
            New values of ``tp_cost``, ``tn_cost``, ``cost_table``, ``criterion`` or ``prevalence``,
            or of some ``unknowns``. A table replaces all costs, and ``cost_table=None`` drops one.

        Returns
        -------
        classifier
        """
        check_is_fitted(self)
        if strangers := changes.keys() - DECISION_PARAMETERS:
            raise InputError(
                f"with_costs cannot change {listing(sorted(strangers))}, only "
                f"{listing(DECISION_PARAMETERS)}. For anything else, fit again."
            )
        own = self._cost_arguments
        if "cost_table" in changes:
            own.pop("cost_table", None)
        costs = {name: changes.pop(name) for name in DEFAULTS if name in changes}
        given = given_costs(fn_cost=fn_cost, fp_cost=fp_cost, **costs)
        return self._deciding_for(StatedCosts(merged(own, given)), **changes)

    @property
    def training_share_(self) -> float:
        """The share of the training rows that have ``pos_label``."""
        return float(self._outlook_.class_shares[self._pos_column])

    @property
    def odds_histogram_(self) -> Array:
        """A sample of held-out log odds of ``pos_label`` in rising order, above their weights."""
        log_proba, column = self._outlook_.log_proba, self._pos_column
        odds = log_proba[:, column] - np.logaddexp.reduce(np.delete(log_proba, column, 1), axis=1)
        return np.array([odds, self._outlook_.weight])[:, np.argsort(odds)]

    def _deciding_for(self, costs: StatedCosts, **settings: object) -> Self:
        check_names(costs, list(getattr(self, "feature_names_in_", [])))
        model = copy.copy(self).set_params(**DEFAULTS | dict(costs.arguments), **settings)
        check_settings(model, only=DECISION_PARAMETERS)
        outlook = self._outlook_
        model._table_ = CostTable(costs, self.classes_, self.pos_label_, typical=outlook.columns)
        model._fit_rule()
        if costs.is_table and outlook.columns.keys() >= set(costs.columns):
            decided = model._rule.decide(model._in_use(outlook.log_proba), outlook.columns)
            model._report_idle(decided["action"])
        return model

    def _fit_rule(self) -> None:
        table, outlook, shares = self._table_, self._outlook_, self._shares_in_use
        if self.criterion == "expected" or table.box.is_exact:
            self._mixture_ = Mixture.central(table.box)
        elif new := [name for name in table.stated.columns if name not in outlook.columns]:
            raise InputError(
                f"The criterion {self.criterion!r} needs held-out values of {listing(new)}, which "
                "the model did not keep, since no formula named that in training. Fit again with "
                "these costs, or use the criterion 'expected'."
            )
        else:
            outlook = outlook if shares is None else outlook.at(shares)
            prospects = table.prospects(np.exp(outlook.log_proba), outlook.columns, outlook.weight)
            self._mixture_ = best_mixture(prospects, criterion_named(self.criterion))
        self.threshold_ = table.threshold(self._mixture_.terms(table.box))

    def _report_idle(self, actions: Array) -> None:
        idle = np.delete(self.actions_, np.unique(actions)).tolist()
        if idle and self._table_.stated.is_table:
            notify(
                f"The action {listing(idle)} is never the best on the held-out rows, so the model "
                "will seldom choose it, if ever. Check its costs."
            )

    @property
    def _rule(self) -> Rule:
        return Rule(self._table_, self._mixture_, self.threshold_)

    @property
    def _shares_in_use(self) -> Array | None:
        if self.prevalence is None:
            return None
        return class_shares(self.prevalence, self.classes_, self.pos_label_)

    def _in_use(self, log_proba: Array) -> Array:
        shares = self._shares_in_use
        return log_proba if shares is None else self._outlook_.moved(log_proba, shares)

    def _log_proba(self, X: Matrix) -> Array:
        return self._in_use(self._probability_model.log_proba(X, self.n_jobs))

    def _log_odds_of(self, flag_scores: Array) -> Array:
        check_is_fitted(self)
        if self.threshold_ is None:
            raise InputError(
                "These costs have no one threshold for all rows, so a score does not tell the "
                "probability. Use decide or predict_proba."
            )
        return flag_scores + logit(self.threshold_)

    def _choose(self, X: Matrix, columns: Columns, in_detail: bool) -> dict[str, Array]:
        return self._rule.decide(self._log_proba(X), columns, in_detail)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "odds_histogram_" in state:
            with_outlook(self)

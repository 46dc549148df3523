"""A probability model and a decision rule, joined into a classifier."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from costspan._compat.models import with_outlook
from costspan.arrays import Array, Features, Matrix, log_odds_of
from costspan.catalogue import CRITERIA
from costspan.costs import Cell, CostTable, StatedCosts
from costspan.costs.arguments import DEFAULTS, given_costs, merged
from costspan.estimators.base import CostClassifier
from costspan.estimators.lens import Lens
from costspan.estimators.parameters import check_parameters, one_of, parameter
from costspan.exceptions import InputError, listing, notify
from costspan.inspection.reasons import Decided, Usual
from costspan.io.cost_columns import check_names
from costspan.model_selection.held_out import Columns, HeldOut
from costspan.model_selection.prevalence import Prevalence, check_prevalence, class_shares
from costspan.model_selection.rows import Rows
from costspan.monitoring.label_shift import LabelShift, Past
from costspan.policy.allocation import Batch, allot
from costspan.policy.calibration_sample import CalibrationSample
from costspan.policy.limits import CONFIDENCE, LIMIT_NAMES, CapacityForm, LimitParams
from costspan.policy.policy import Restraint, fit_policy
from costspan.policy.promises import CalibrationScores, set_aside
from costspan.policy.rule import Rule, break_even_ratio
from costspan.probability.base import ProbabilityModel

DECISION_PARAMETERS = (*DEFAULTS, "criterion", "prevalence", *LIMIT_NAMES)


@dataclass(kw_only=True, repr=False, eq=False)
class CalibratedClassifier(CostClassifier):
    """Subclasses give the probabilities. Costs reach only the rule, so they can change later."""

    _takes_several_classes = True
    _restraint_ = Restraint()  # These two stand in for what the models of release 0.1.0 lack.
    _witnesses_ = CalibrationScores({})

    criterion: str = parameter("expected", one_of(CRITERIA))
    prevalence: Prevalence | None = parameter(None, check_prevalence)
    capacity: CapacityForm | None = None
    volume: int | None = None
    min_recall: float | None = None
    max_false_alarm_rate: float | None = None
    confidence: float = CONFIDENCE

    @abstractmethod
    def _fit_probabilities(self, rows: Rows, seed: int) -> HeldOut:
        """Fit ``_probability_model``, and return its ``log_proba`` on held-out rows."""

    @property
    @abstractmethod
    def _probability_model(self) -> ProbabilityModel: ...

    def _check_parameters(self) -> None:
        super()._check_parameters()
        LimitParams.from_estimator(self)

    def _fit(self, rows: Rows, seed: int) -> None:
        limits = LimitParams.from_estimator(self)
        limits.check_against(self._table_)
        in_use = rows.with_features(None).at_prevalence(self.prevalence)
        training, proof = self._divide(rows, limits, seed) if limits.promises else (rows, None)
        held_out = self._fit_probabilities(training, seed)
        log_proba, count = held_out._results["log_proba"], len(rows.weighted)
        self._outlook_ = CalibrationSample.from_held_out(log_proba, held_out._rows, training, count)
        if proof is not None:
            found = self._probability_model.log_proba(proof.X, self.n_jobs)
            self._witnesses_ = CalibrationScores.from_rows(
                limits, proof, log_odds_of(found, rows.pos_column)
            )
        self._fit_rule()
        tested = in_use.take(held_out.row)
        actions = self._free_actions(log_proba, tested.cost_columns)
        if not limits.bind_decisions:
            self._compare_with_constant(tested, actions)
        self._report_idle(actions)

    def _divide(self, rows: Rows, limits: LimitParams, seed: int) -> tuple[Rows, Rows]:
        """The rows to train on and those that prove the promises, which lose their weight there."""
        aside = set_aside(limits, rows, seed)
        weight = rows.weight.copy()
        weight[aside] = 0.0
        return rows.with_weight(weight), rows.take(aside)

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

        Under a capacity they are those whose action differs among the corners and the centre of
        the range, and there may be more.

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
        """A copy that decides for other costs or limits, and needs no training.

        For ``worst``, ``regret`` and a capacity that is a share, it uses the model's sample of
        held-out rows, so under those a formula can name only columns that a formula named in
        ``fit``. A promise can be changed or dropped, but only one that ``fit`` was asked for.

        Parameters
        ----------
        fn_cost, fp_cost : number, range, formula or None
            The new costs of the errors. None keeps one as it is.
        **changes : dict
            New values of ``tp_cost``, ``tn_cost``, ``cost_table``, ``criterion``, ``prevalence``,
            ``capacity``, ``volume``, ``min_recall``, ``max_false_alarm_rate`` or ``confidence``, or
            of some ``unknowns``. A table replaces all costs. None drops a table or a limit.

        Returns
        -------
        classifier
        """
        check_is_fitted(self)
        if strangers := changes.keys() - DECISION_PARAMETERS:
            raise InputError(
                f"with_costs cannot change {listing(sorted(strangers))}, only "
                f"{listing(DECISION_PARAMETERS, 20)}. For anything else, fit again."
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
        check_parameters(model, only=DECISION_PARAMETERS)
        outlook = self._outlook_
        model._table_ = CostTable(costs, self.classes_, self.pos_label_, typical=outlook.columns)
        model._fit_rule()
        if costs.is_table and outlook.columns.keys() >= set(costs.columns):
            model._report_idle(model._free_actions(outlook.log_proba, outlook.columns))
        return model

    def _fit_rule(self) -> None:
        self._mixture_, self.threshold_, self._restraint_ = fit_policy(
            self._table_,
            self.criterion,
            LimitParams.from_estimator(self),
            self._outlook_in_use,
            self._witnesses_,
            self._shift,
        )

    def _free_actions(self, log_proba: Array, columns: Columns) -> Array:
        """Those that held-out rows would get if there were no limits."""
        rule = Rule(self._table_, self._mixture_, self._table_.threshold(self._rule.terms))
        return rule.decide(self._in_use(log_proba), columns)["action"]

    def _report_idle(self, actions: Array) -> None:
        idle = np.delete(self.actions_, np.unique(actions)).tolist()
        if idle and self._table_.stated.is_table:
            notify(
                f"The action {listing(idle)} is never the best on the held-out rows, so the model "
                "will seldom choose it, if ever. Check its costs."
            )

    @property
    def _rule(self) -> Rule:
        return self._restraint_.rule(self._table_, self._mixture_, self.threshold_, self._shift)

    @property
    def _limits(self) -> LimitParams:
        """Those that the model decides within."""
        return self._restraint_.limits

    @property
    def _shift(self) -> float:
        """What the prevalence in use adds to the log odds, of two classes."""
        if self.prevalence is None or len(self.classes_) > 2:
            return 0.0
        return float(log_odds_of(self._in_use(np.zeros((1, 2))), self._pos_column)[0])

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
                "These costs and limits have no one threshold for all rows, so a score does not "
                "tell the probability. Use decide or predict_proba."
            )
        return flag_scores + logit(self.threshold_)

    def _choose(self, X: Matrix, columns: Columns, in_detail: bool) -> dict[str, Array]:
        return self._placed(self._log_proba(X), columns, in_detail).decide(in_detail)

    def _placed(self, log_proba: Array, columns: Columns, in_detail: bool) -> Batch:
        """These rows, with the rule that shares any count of places among them."""
        batch, limits = Batch.of(self._rule, log_proba, columns), self._limits
        if limits.count is None:
            return batch
        return next(allot([batch], limits, limits.count, in_detail))

    def _batch(self, X: Matrix, columns: Columns) -> Batch:
        return Batch.of(self._rule, self._log_proba(X), columns)

    def _decided(self, log_proba: Array, columns: Columns) -> Decided:
        return Decided.of(self._placed(log_proba, columns, in_detail=False))

    @property
    def _outlook_in_use(self) -> CalibrationSample:
        shares = self._shares_in_use
        return self._outlook_ if shares is None else self._outlook_.at(shares)

    def _usual(self, lens: Lens) -> Usual:
        outlook = self._outlook_in_use
        medians = {
            name: float(np.quantile(values, 0.5, weights=outlook.size, method="inverted_cdf"))
            for name, values in outlook.columns.items()
        }
        return Usual(outlook.class_shares, {**super()._usual(lens).columns, **medians})

    def _past(self, lens: Lens, class_shares: Array | None) -> Past:
        outlook, limits = self._outlook_in_use, self._limits
        mixing = LabelShift.from_sample(outlook)
        if not outlook.columns.keys() >= set(self._table_.stated.columns):
            return Past(outlook.class_shares, None, mixing)
        batch = Batch(self._rule, outlook.log_proba, outlook.columns, outlook.size)
        if limits.count is not None:
            places = limits.count / (limits.volume or outlook.rows or 1) * outlook.size.sum()
            batch = next(allot([batch], limits, places, in_detail=False))
        actions = batch.decide(in_detail=False)["action"]
        shares = self._table_.action_shares(actions, outlook.size)
        return Past(outlook.class_shares, shares, mixing, actions)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "odds_histogram_" in state:
            with_outlook(self)

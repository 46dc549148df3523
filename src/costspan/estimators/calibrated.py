"""The base of the classifiers that join calibrated probabilities with a ``DecisionPolicy``."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict, Unpack

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Features, Label, log_odds_of
from costspan.catalogue import CRITERIA, CriterionName
from costspan.costs import Cell, CostTable, StatedCosts, TableForm, Unknowns
from costspan.costs.arguments import DEFAULTS, given_costs, merged
from costspan.costs.formula import Formula
from costspan.estimators.base import CostClassifier, cost_arguments
from costspan.estimators.fitted_model import FittedModel, forget_saved_costs
from costspan.exceptions import InputError, current_audience, listing, notify
from costspan.io.cost_columns import check_names
from costspan.io.history import observed_index
from costspan.model_selection.held_out import Columns, HeldOut
from costspan.model_selection.rows import Prevalence, Rows, check_prevalence
from costspan.policy.base import ScoredRows
from costspan.policy.calibration_sample import CalibrationSample
from costspan.policy.fitting import (
    actions_under_limits,
    check_before_training,
    fit_policy,
    report_limits,
    with_limits,
)
from costspan.policy.limits.base import Limit
from costspan.policy.limits.promise import ProvenPromise, class_index
from costspan.policy.params import CONFIDENCE, LIMIT_NAMES, CapacityForm, LimitParams
from costspan.policy.periods import are_during
from costspan.policy.policy import (
    DecisionPolicy,
    adjust_to_prevalence,
    break_even_ratio,
    promises_of,
    without_limits,
)
from costspan.policy.proof import (
    Proof,
    keep_promise_scores,
    proofs_for,
    set_aside,
    with_share_beyond,
)
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.frames import collected
from costspan.validation import check_parameters, one_of, parameter

DECISION_PARAMETERS = (*DEFAULTS, "criterion", "prevalence", *LIMIT_NAMES, "observed_under")
_LEVELS = (np.arange(1000) + 0.5) / 1000  # The quantiles that sum up the set-aside rows.


class DecisionOptions(TypedDict, total=False):
    """The keywords that ``with_costs`` shares with the functions that judge a model."""

    tp_cost: Cell | None
    tn_cost: Cell | None
    cost_table: TableForm | None
    unknowns: Unknowns | None
    prevalence: Prevalence | None
    capacity: CapacityForm | None
    volume: int | None
    min_recall: float | None
    max_false_alarm_rate: float | None
    confidence: float | None
    limits: Sequence[Limit] | None
    observed_under: Label | None


class CostChanges(DecisionOptions, total=False):
    """The keywords of ``with_costs``."""

    criterion: CriterionName


@dataclass(kw_only=True, repr=False, eq=False)
class CalibratedClassifier(CostClassifier):
    """A classifier whose probabilities know nothing of costs. A subclass supplies them.

    Costs and limits reach only the policy, so :meth:`with_costs` can change them after training.
    """

    _takes_several_classes = True

    criterion: CriterionName = parameter("expected", one_of(CRITERIA))
    prevalence: Prevalence | None = parameter(None, check_prevalence)
    capacity: CapacityForm | None = None
    volume: int | None = None
    min_recall: float | None = None
    max_false_alarm_rate: float | None = None
    confidence: float = CONFIDENCE
    limits: Sequence[Limit] | None = None

    @abstractmethod
    def _fit_probabilities(self, rows: Rows, seed: int) -> HeldOut:
        """Fit the probabilities, and return a result ``log_proba`` for held-out rows."""

    @abstractmethod
    def _training_log_proba(self, features: Any) -> Array:
        """Return log probabilities at training's class shares, of shape (n_rows, n_classes)."""

    def _limit_formulas(self) -> list[Formula]:
        return LimitParams.from_estimator(self).formulas

    def _fit(self, rows: Rows, table: CostTable, reader: ColumnReader, seed: int) -> None:
        limits = LimitParams.from_estimator(self)
        in_use = rows.with_features(None).at_prevalence(self.prevalence)
        check_before_training(rows, table, limits)
        proofs = proofs_for(limits, table)
        training, aside = self._set_aside(rows, proofs, seed) if proofs else (rows, None)
        held_out = self._fit_probabilities(replace(training, history=None), seed)
        log_proba, promise_scores = held_out.results["log_proba"], {}
        if aside is not None:
            aside_proba = self._training_log_proba(aside.X)
            promise_scores = keep_promise_scores(proofs, aside, aside_proba)
            size = in_use.sizes_at(self.prevalence)[np.isin(rows.numbers, aside.numbers)]
            self._set_aside_odds_ = {
                label: np.quantile(
                    log_odds_of(aside_proba, label), _LEVELS, weights=size, method="inverted_cdf"
                )
                for label in promise_scores
            }
        sampled, sampled_proba = self._with_unlabelled(rows, held_out, seed)
        shares = self._class_shares(training, sampled_proba)
        counted = in_use.take(np.flatnonzero(rows.cost_weight))
        sample = CalibrationSample.from_held_out(sampled_proba, sampled, shares, counted)
        policy = DecisionPolicy(
            table=table,
            reader=reader,
            limit_params=limits,
            criterion=self.criterion,
            prevalence=self.prevalence,
            sample=sample,
            promise_scores=promise_scores,
        )
        self.policy_ = fit_policy(policy)
        if current_audience().wants_notices:
            report_limits(self.policy_)
        tested = in_use.take(held_out.row)
        actions = _actions_without_limits(self.policy_, log_proba, tested.cost_columns)
        if not limits.bind_decisions:
            self._compare_with_constant(tested, actions)
        _report_unused_actions(self.policy_, actions)

    def _with_unlabelled(self, rows: Rows, held_out: HeldOut, seed: int) -> tuple[Rows, Array]:
        """Return the rows for the policy's sample, each standing for itself, and their log_proba.

        Limits are shared out among all rows. So those without a true label join the held-out ones,
        from the same periods and in the same proportion.
        """
        tested, log_proba = held_out.rows, held_out.results["log_proba"]
        if rows.history is None:
            return tested, log_proba
        is_eligible = are_during(rows, tested.time) & (rows.cost_weight > 0)
        share = len(tested) / np.sum(is_eligible & rows.has_label)
        is_drawn = np.random.default_rng(seed).random(len(rows)) < share
        if len(others := np.flatnonzero(is_eligible & ~rows.has_label & is_drawn)):
            log_proba = np.vstack([log_proba, self._training_log_proba(rows.take(others).X)])
        joined = rows.with_features(None).take(np.r_[held_out.row, others])
        return replace(joined, weight=joined.cost_weight, size=None), log_proba

    def _class_shares(self, rows: Rows, log_proba: Array) -> Array:
        """Return the class shares for which the probabilities hold: those of the training rows."""
        return rows.class_sizes / rows.class_sizes.sum()

    def _set_aside(self, rows: Rows, proofs: list[Proof], seed: int) -> tuple[Rows, Rows]:
        """Split into the training rows and those that prove the promises.

        The latter stay among the training rows too, with no weight.
        """
        aside = set_aside(proofs, rows, seed)
        weight = rows.weight.copy()
        weight[aside] = 0.0
        return rows.with_weight(weight), rows.take(aside)

    def predict_proba(self, X: Features) -> Array:
        """Estimate each class's probability, at ``prevalence`` if that is set.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``.
        """
        return np.exp(self._predict_log_proba(X))

    def break_even_ratio(self, X: Features) -> Array:
        """Return the ratio (fn − tp) / (fp − tn) above which flagging each row pays.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        self._check_has_flag("break_even_ratio")
        return break_even_ratio(log_odds_of(self._predict_log_proba(X), self._pos_column))

    def depends_on_cost(self, X: Features) -> Array:
        """Mark the rows whose best action changes within the range of the costs.

        Where rows compete for a limit, they are those whose action differs among the corners and
        the centre of the range, and there may be more.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
        """
        rows = FittedModel.from_estimator(self).score(X).allocated(in_detail=True)
        return rows.to_columns()["depends_on_cost"]

    def probability_of(self, flag_scores: Array) -> Array:
        """Return the probability of ``pos_label`` behind each score.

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
        """Return the break-even ratio behind each score.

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
        self,
        fn_cost: Cell | None = None,
        fp_cost: Cell | None = None,
        **changes: Unpack[CostChanges],
    ) -> Self:
        """Return a copy that decides for other costs or limits, without training again.

        For ``worst``, ``regret`` and limits that hold on average, it uses the model's sample of
        held-out rows, so under those a formula can name only columns that were named in ``fit``. A
        promise can be changed or dropped, but only for a class that ``fit`` had a promise about.

        Parameters
        ----------
        fn_cost, fp_cost : number, range, formula or None
            The new costs of the errors. None keeps one as it is.
        **changes : dict
            New values of ``tp_cost``, ``tn_cost``, ``cost_table``, ``criterion``, ``prevalence``,
            ``capacity``, ``volume``, ``min_recall``, ``max_false_alarm_rate``, ``confidence``,
            ``limits`` or ``observed_under``, or of some ``unknowns``. A table replaces all costs,
            and ``limits`` all the limits. Another keyword replaces the limits of its kind and
            action. None drops a table or a limit.

        Returns
        -------
        classifier
        """
        check_is_fitted(self)
        if unknown := changes.keys() - DECISION_PARAMETERS:
            raise InputError(
                f"with_costs cannot change {listing(sorted(unknown))}, only "
                f"{listing(DECISION_PARAMETERS, 20)}. For anything else, fit again."
            )
        own = cost_arguments(self)
        if "cost_table" in changes:
            own.pop("cost_table", None)
        rest = dict(changes)
        others = {name: rest.pop(name) for name in DEFAULTS if name in rest}
        limited = {name: rest.pop(name) for name in LIMIT_NAMES if name in rest}
        known = None if "cost_table" in others else self._table
        limits = LimitParams.from_estimator(self).changed(limited, known)
        given = given_costs(fn_cost=fn_cost, fp_cost=fp_cost, **others)
        costs = StatedCosts(merged(own, given, limits.formulas)).check_unknowns_used(
            limits.formulas
        )
        check_names(costs, list(getattr(self, "feature_names_in_", [])))
        params = DEFAULTS | dict(costs.arguments) | limits.as_keywords() | rest
        model = copy.copy(self).set_params(**params)
        check_parameters(model, only=DECISION_PARAMETERS)
        forget_saved_costs(model)
        sample = self.policy_.sample
        policy = replace(
            self.policy_,
            table=CostTable(costs, self.classes_, self.pos_label_, typical=sample.columns),
            limit_params=LimitParams.from_estimator(model),
            criterion=model.criterion,
            prevalence=model.prevalence,
        )
        model.policy_ = policy = fit_policy(policy)
        if changes.get("observed_under") is not None:
            observed_index(model.observed_under, policy.table)
        if "limits" in limited and current_audience().wants_notices:
            report_limits(policy)
        if costs.is_table and sample.columns.keys() >= set(costs.columns):
            actions = _actions_without_limits(policy, sample.log_proba, sample.columns)
            _report_unused_actions(policy, actions)
        return model

    @property
    def threshold_(self) -> float | None:
        """The probability above which a row is flagged, if one threshold holds for all rows."""
        return self.policy_.threshold

    @threshold_.setter
    def threshold_(self, threshold: float | None) -> None:
        self.policy_ = replace(self.policy_, threshold=threshold)

    @property
    def training_share_(self) -> float:
        """The share of the training rows that have ``pos_label``."""
        return float(self.policy_.sample.class_shares[self._pos_column])

    @property
    def odds_histogram_(self) -> Array:
        """Held-out log odds of ``pos_label`` in rising order, and their weights, as two rows."""
        odds = log_odds_of(self.policy_.sample.log_proba, self._pos_column)
        return np.array([odds, self.policy_.sample.weight])[:, np.argsort(odds)]

    def _log_proba(self, features: Any) -> Array:
        return adjust_to_prevalence(self.policy_, self._training_log_proba(features))

    def _predict_log_proba(self, X: Features) -> Array:
        model = FittedModel.from_estimator(self)
        return model.log_proba(model.preprocessing.read_features(collected(X)))

    def _log_odds_of(self, flag_scores: Array) -> Array:
        check_is_fitted(self)
        if self.threshold_ is None:
            raise InputError(
                "These costs and limits have no one threshold for all rows, so a score does not "
                "tell the probability. Use decide or predict_proba."
            )
        return flag_scores + logit(self.threshold_)


def promised_shares(classifier: BaseEstimator) -> list[float]:
    """Return the share of the rows that lie beyond each promise's cut, for a newly fitted model."""
    if not isinstance(classifier, CalibratedClassifier):
        return []
    promises = promises_of(classifier.policy_)
    return [float(np.mean(_aside_odds(classifier, own) >= own.cut)) for own in promises]


def move_promises(classifier: BaseEstimator, shares: Sequence[float]) -> None:
    """Move a newly fitted model's cuts to the :func:`promised_shares` of another fit."""
    if shares and len(shares) == len(promised_shares(classifier)):
        waiting = iter(shares)
        limits = [
            with_share_beyond(own, _aside_odds(classifier, own), next(waiting))
            if isinstance(own, ProvenPromise)
            else own
            for own in classifier.policy_.limits
        ]
        classifier.policy_ = with_limits(classifier.policy_, limits)


def _aside_odds(classifier: BaseEstimator, proven: ProvenPromise) -> Array:
    return classifier._set_aside_odds_[class_index(proven.promise, classifier.policy_.table)]


def _actions_without_limits(policy: DecisionPolicy, log_proba: Array, columns: Columns) -> Array:
    """Return the actions that held-out training rows would get if there were no limits."""
    return ScoredRows.from_policy(
        without_limits(policy), adjust_to_prevalence(policy, log_proba), columns
    ).actions


def _report_unused_actions(policy: DecisionPolicy, cheapest: Array) -> None:
    """Give a notice of actions that are never the cheapest, and that no limit calls for either."""
    table, used = policy.table, np.unique(cheapest)
    if not table.stated.is_table or len(used) == len(table.actions):
        return
    if policy.limits:
        used = np.union1d(used, actions_under_limits(policy))
    if unused := np.delete(table.actions, used).tolist():
        notify(
            f"The action {listing(unused)} is never the best on the held-out rows, so the model "
            "will seldom choose it, if ever. Check its costs."
        )

"""The policy of a calibrated classifier: the cheapest action in expectation, within its limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, Features, Values, log_odds_of
from costspan.costs import CostArguments, criterion_named
from costspan.io.cost_columns import read_cost_columns
from costspan.model_selection.held_out import concatenate_columns, probability_names
from costspan.model_selection.rows import Prevalence, class_shares
from costspan.policy.base import Decisions, Limit, Policy, ScoredRows, decide_by_score
from costspan.policy.calibration_sample import CalibrationSample, check_columns_kept
from costspan.policy.capacity import Capacity
from costspan.policy.least_favourable import LeastFavourablePrior, least_favourable_prior
from costspan.policy.promises import Promise, fit_promises
from costspan.preprocessing.frames import Frame, index_of, result_table
from costspan.validation import check_length, check_probabilities, warn_if_reordered

_LARGEST_SCORE = 700.0  # Beyond about this, exp overflows.
_THRESHOLD_RANGE = (1e-300, 1 - 1e-16)  # A threshold must have finite log odds.


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DecisionPolicy(Policy):
    """The rule that turns class probabilities into actions. A fitted model has it as ``policy_``.

    It holds the costs, the criterion, the limits, and what was learned in order to obey them. For
    a policy with other costs or limits, call the model's ``with_costs``.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels, in the order of the columns that :meth:`decide` takes.
    actions : ndarray of shape (n_actions,)
        What a row can get.
    costs : dict
        The costs, as the keyword arguments that gave them.
    criterion : str
        What the decisions minimise.
    prevalence : float, dict or None
        The class shares in use, if they differ from those of training.
    limits : list
        An object for each promise, and one for any capacity.
    threshold : float or None
        Rows whose probability of ``pos_label`` is above it are flagged. It is None if no one
        threshold holds for all rows.

    Examples
    --------
    >>> from costspan import ScoreClassifier
    >>> model = ScoreClassifier(calibrate=False, fn_cost=(5, 13)).fit([[0.02], [0.3], [0.8]])
    >>> model.policy_.decide([[0.95, 0.05], [0.8, 0.2]])["prediction"].to_list()
    [0, 1]
    """

    criterion: str
    prevalence: Prevalence | None
    sample: CalibrationSample
    """Held-out probabilities, at the class shares of training."""
    promise_scores: Mapping[str, Array] = field(default_factory=dict)
    """For each promise, the log odds of the rows that were set aside for it, worst first."""
    prior: LeastFavourablePrior | None = None
    """The values of the unknowns that the criterion chose. None stands for their centre."""

    def decide(self, proba: Values, X: Features | None = None) -> Frame:
        """Give each row its action, from its class probabilities.

        Parameters
        ----------
        proba : array-like of shape (n_rows, n_classes)
            The probability of each class, in the order of ``classes``. They are taken as they are,
            so they should hold at the prevalence in use, as those of ``predict_proba`` do.
        X : data frame, dict, list of dicts or None
            The columns that the cost formulas name, if they name any.

        Returns
        -------
        data frame
            The table of the model's ``decide``. It is a pandas frame with the input's index if X or
            ``proba`` is pandas, and otherwise a polars frame.
        """
        warn_if_reordered(X=X, proba=proba)
        checked = check_probabilities(proba, "proba", self.classes)
        columns = read_cost_columns(self.table.stated, X, self.reader)
        for values in columns.values():
            check_length(values, len(checked), "X")
        rows = ScoredRows.from_policy(self, np.log(checked.clip(_THRESHOLD_RANGE[0])), columns)
        index = index_of(proba) if index_of(X) is None else index_of(X)
        return result_table(rows.allocated(in_detail=True).to_columns(), index, self.actions)

    @property
    def classes(self) -> Array:
        """The labels, in sorted order."""
        return self.table.classes

    @property
    def actions(self) -> Array:
        """The actions that a row can get."""
        return self.table.actions

    @property
    def costs(self) -> CostArguments:
        """The costs, as the keyword arguments that gave them."""
        return self.table.stated.arguments.copy()

    def __repr__(self) -> str:
        stated = {**self.costs, "criterion": self.criterion, **self.limit_params.as_dict()}
        return f"<DecisionPolicy: {', '.join(f'{k}={v!r}' for k, v in stated.items())}>"

    @cached_property
    def terms(self) -> Array:
        """The values of the costs' terms at which decisions are made, of shape (n_terms,)."""
        uncertainty = self.table.uncertainty
        return uncertainty.central_terms if self.prior is None else self.prior.terms(uncertainty)

    def _choose(self, rows: ScoredRows, in_detail: bool) -> Decisions:
        if self.threshold is not None and not in_detail:
            return self._choose_block(rows, in_detail)
        return concatenate_columns([self._choose_block(part, in_detail) for part in rows.blocks()])

    def _choose_block(self, rows: ScoredRows, in_detail: bool) -> Decisions:
        if self.table.has_flag:
            decisions = decide_by_score(self.table, self._flag_scores(rows))
        else:
            costs = rows.action_costs
            decisions = {"action": costs.cheapest(self.terms), "score": -costs.at(self.terms).T}
        for limit in rows.limits:
            decisions = limit.revise(decisions, rows)
        return decisions | self._details(rows, decisions["action"]) if in_detail else decisions

    def _flag_scores(self, rows: ScoredRows) -> Array:
        """Return the log of what flagging is expected to save, over what it is expected to lose.

        Where both errors cost something, that is the log odds less those of the row's threshold.
        """
        if self.threshold is not None:
            return rows.log_odds - logit(self.threshold)
        if self.needs_all_rows:  # The limit will replace the scores, so they are not worked out.
            return rows.log_odds
        column = self.table.pos_column
        miss, alarm = (self.terms @ cost for cost in self.table.error_costs(rows.columns))
        by_class, savings = rows.log_proba.T[[column, 1 - column]], np.array([miss, -alarm])
        with np.errstate(divide="ignore", invalid="ignore"):
            saved, lost = (
                np.logaddexp(*(by_class + np.log(np.maximum(amounts, 0))))
                for amounts in (savings, -savings)
            )
            return np.nan_to_num(saved - lost).clip(-_LARGEST_SCORE, _LARGEST_SCORE)

    def _details(self, rows: ScoredRows, actions: Array) -> Decisions:
        """Return the columns of ``decide`` that follow the prediction and the score."""
        table, proba = self.table, np.exp(rows.log_proba.T)
        if len(table.classes) > 2:
            details = dict(zip(probability_names(table.classes), proba, strict=True))
        else:
            details = {"probability": proba[table.pos_column]}
        if table.has_flag:
            details["break_even_ratio"] = break_even_ratio(rows.log_odds)
        answers = (limit.depends_on_cost(rows) for limit in rows.limits)
        depends = next((answer for answer in answers if answer is not None), None)
        costs = rows.action_costs.at(self.terms).T
        is_taken = actions[:, None] == np.arange(costs.shape[1])
        gain = np.where(is_taken, np.inf, costs).min(axis=1) - costs[is_taken]
        return details | {
            "depends_on_cost": rows.action_costs.depends_on_cost() if depends is None else depends,
            "expected_cost": costs[is_taken],
            # Without a limit, only rounding can put a gain below zero.
            "gain": gain if rows.limits else np.maximum(gain, 0.0),
        }


def fit_policy(policy: DecisionPolicy, promises: Sequence[Promise] = ()) -> DecisionPolicy:
    """Return the policy with its prior, its limits and its threshold learned from its sample.

    Whatever it had learned before is dropped, so this also refits a policy whose costs, criterion,
    prevalence or ``limit_params`` have been replaced. Any ``promises`` keep the cuts they have.
    """
    table, params = policy.table, policy.limit_params
    params.check_against(table)
    promises = promises or fit_promises(params, policy.promise_scores, log_odds_shift(policy))
    limits: list[Limit] = [*promises]
    if params.capacity is not None:
        limits.append(Capacity(params.limited_action(table), params.count, params.share))
    policy = replace(policy, limits=limits, prior=None, threshold=None)
    volume = params.volume or policy.sample.rows

    if policy.criterion != "expected" and not table.uncertainty.is_exact:
        sample = scored_sample(policy)
        check_columns_kept(sample, f"The criterion {policy.criterion!r}")
        quota = next(filter(None, (limit.quota(sample, volume) for limit in limits)), None)
        costs = replace(sample.action_costs, weight=sample_in_use(policy).weight, capacity=quota)
        prior = least_favourable_prior(costs, criterion_named(policy.criterion))
        policy = replace(policy, prior=prior)

    sample = scored_sample(policy)
    limits = [limit.learn(sample, volume) for limit in limits]
    threshold = table.threshold(policy.terms)
    for limit in reversed(limits):  # The promises come first, and have the last word.
        threshold = limit.revise_threshold(threshold, policy)
    if limits and threshold is not None:
        threshold = float(np.clip(threshold, *_THRESHOLD_RANGE))
    return replace(policy, limits=limits, threshold=threshold)


def without_limits(policy: DecisionPolicy) -> DecisionPolicy:
    """Return a policy that decides at the same values of the unknowns, but obeys no limit."""
    return replace(policy, limits=[], threshold=policy.table.threshold(policy.terms))


def adjust_to_prevalence(policy: DecisionPolicy, log_proba: Array) -> Array:
    """Convert log probabilities from the class shares of training to those in use."""
    shares = _shares_in_use(policy)
    return log_proba if shares is None else policy.sample.adjust(log_proba, shares)


def log_odds_shift(policy: DecisionPolicy) -> float:
    """Return what the prevalence in use adds to the log odds, if there are two classes."""
    even = np.zeros((1, len(policy.classes)))
    is_binary, column = len(policy.classes) == 2, policy.table.pos_column
    return float(log_odds_of(adjust_to_prevalence(policy, even), column)[0]) if is_binary else 0.0


def sample_in_use(policy: DecisionPolicy) -> CalibrationSample:
    """Return the policy's held-out sample, at the prevalence in use."""
    shares = _shares_in_use(policy)
    return policy.sample if shares is None else policy.sample.at_class_shares(shares)


def scored_sample(policy: DecisionPolicy) -> ScoredRows:
    """Return that sample as rows for the policy to decide."""
    sample = sample_in_use(policy)
    return ScoredRows.from_policy(policy, sample.log_proba, sample.columns, sample.size)


def break_even_ratio(log_odds: Array) -> Array:
    """Return the ratio of a miss's cost to a false alarm's above which flagging each row pays."""
    return np.exp(np.minimum(-log_odds, _LARGEST_SCORE))


def _shares_in_use(policy: DecisionPolicy) -> Array | None:
    if policy.prevalence is None:
        return None
    return class_shares(policy.prevalence, policy.classes, policy.table.pos_label)

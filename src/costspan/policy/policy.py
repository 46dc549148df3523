"""The policy of a calibrated classifier: the cheapest action in expectation, within its limits."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, overload

import numpy as np
import polars as pl
from scipy.special import logit

from costspan.allocation.problem import ROUNDING, cheapest, of_actions
from costspan.arrays import Array, Features, PandasLike, Values
from costspan.costs import CostArguments
from costspan.io.cost_columns import name_row, read_cost_columns
from costspan.model_selection.held_out import Columns, concatenate_columns, probability_names
from costspan.model_selection.rows import Prevalence, class_shares
from costspan.policy.base import TINY, Decisions, Policy, RowAllocation, ScoredRows
from costspan.policy.calibration_sample import CalibrationSample
from costspan.policy.charges import Charges, cheapest_with_charges
from costspan.policy.least_favourable import LeastFavourablePrior
from costspan.policy.limits.promise import ProvenPromise
from costspan.policy.periods import Periods
from costspan.policy.sharing import Competition
from costspan.preprocessing.frames import Frame, index_of, result_table
from costspan.runtime.partitions import in_memory
from costspan.validation import check_length, check_probabilities, warn_if_reordered

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_SCORE = 700.0  # Beyond about this, exp overflows.
THRESHOLD_RANGE = (1e-300, 1 - 1e-16)  # A threshold must have finite log odds.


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
        An object for each limit, including those that were given by a keyword.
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
    promise_scores: Mapping[int, Array] = field(default_factory=dict)
    """For the index of each promised class, its set-aside rows' log odds of it, in rising order."""
    prior: LeastFavourablePrior | None = None
    """The values of the unknowns that the criterion chose. None stands for their centre."""

    @overload
    def decide(self, proba: Values, X: PandasLike) -> "pd.DataFrame": ...

    @overload
    def decide(self, proba: PandasLike, X: Features | None = None) -> "pd.DataFrame": ...

    @overload
    def decide(self, proba: Values, X: Features | None = None) -> pl.DataFrame: ...

    def decide(self, proba: Values, X: Features | None = None) -> Frame:
        """Give each row its action, from its class probabilities.

        Parameters
        ----------
        proba : array-like of shape (n_rows, n_classes)
            The probability of each class, in the order of ``classes``. They are taken as they are,
            so they should hold at the prevalence in use, as those of ``predict_proba`` do.
        X : data frame, dict, list of dicts or None
            The columns that the cost formulas and the limits name, if they name any.

        Returns
        -------
        data frame
            The table of the model's ``decide``. It is a pandas frame with the input's index if X or
            ``proba`` is pandas, and otherwise a polars frame.
        """
        warn_if_reordered(X=X, proba=proba)
        checked = check_probabilities(proba, "proba", self.classes)
        columns = read_cost_columns(self.named_columns, X, self.reader)
        for values in columns.values():
            check_length(values, len(checked), "X")
        rows = ScoredRows.from_policy(self, np.log(checked.clip(THRESHOLD_RANGE[0])), columns)
        rows.check(partial(name_row, X))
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
        stated |= {"limits": self.limit_params.listed} if self.limit_params.limits else {}
        return f"<DecisionPolicy: {', '.join(f'{k}={v!r}' for k, v in stated.items())}>"

    @cached_property
    def terms(self) -> Array:
        """The values of the costs' terms at which decisions are made, of shape (n_terms,)."""
        uncertainty = self.table.uncertainty
        return uncertainty.central_terms if self.prior is None else self.prior.terms(uncertainty)

    @property
    def prevalence_offsets(self) -> Array | float:
        """What the prevalence in use adds to each class's log probability, but for a constant."""
        shares = _shares_in_use(self)
        return 0.0 if shares is None else np.log(shares / self.sample.class_shares)

    def _allocate(self, rows: ScoredRows, in_detail: bool) -> ScoredRows:
        if not self.needs_all_rows:
            return rows
        competition = Competition(in_memory([rows]), Periods())
        competition.report()
        return competition.share_out(in_detail).first()

    def _choose(self, rows: ScoredRows, in_detail: bool) -> Decisions:
        if self.threshold is not None and not in_detail:
            return self._choose_block(rows, in_detail)
        return concatenate_columns([self._choose_block(part, in_detail) for part in rows.blocks()])

    def _choose_block(self, rows: ScoredRows, in_detail: bool) -> Decisions:
        table, charges = self.table, rows.charges()
        if table.has_flag and charges is None:
            scores = self._flag_scores(rows)
            actions = np.take(table.preference, scores > ROUNDING)  # A tie is not flagged.
            if rows.allowed is not None:
                actions = np.where(of_actions(rows.allowed, actions), actions, 1 - actions)
        else:
            actions = (
                self._cheapest(rows, 0, charges)
                if rows.allocation is None
                else rows.allocation.actions
            )
            scores = self._priced_scores(rows, charges)
        if table.has_flag:
            is_flagged = actions == table.flag
            scores = np.where(is_flagged, np.maximum(scores, TINY), np.minimum(scores, -TINY))
        decisions = {"action": actions, "score": scores}
        return decisions | self._details(rows, actions, charges) if in_detail else decisions

    def _cheapest(self, rows: ScoredRows, point: int, charges: Charges | None) -> Array:
        """Return each row's own choice at one of the ``compared_terms``."""
        costs = rows.action_costs.allowed_at(self.compared_terms[point] if point else self.terms)
        if charges is None:
            return cheapest(costs, self.table.preference)
        return cheapest_with_charges(costs, charges.by_action(len(costs)), self.table.preference)

    def _priced_scores(self, rows: ScoredRows, charges: Charges | None) -> Array:
        """Return minus the actions' costs or, with a flag, what it gains beyond its charge."""
        if self.threshold is not None:
            return rows.log_odds - logit(self.threshold)
        costs = rows.action_costs.at(self.terms)
        if charges is None or not self.table.has_flag:
            return -costs.T
        passing, flagging = (costs + charges.by_action(2))[list(self.table.preference)]
        return passing - flagging

    def _flag_scores(self, rows: ScoredRows) -> Array:
        """Return the log of what flagging is expected to save, over what it is expected to lose.

        Where both errors cost something, that is the log odds less those of the row's threshold.
        A row beyond a promise's cut scores at least its distance from that.
        """
        if self.threshold is not None:
            return rows.log_odds - logit(self.threshold)
        column = self.table.pos_column
        miss, alarm = (self.terms @ cost for cost in self.table.error_costs(rows.columns))
        by_class, savings = rows.log_proba.T[[column, 1 - column]], np.array([miss, -alarm])
        with np.errstate(divide="ignore", invalid="ignore"):
            saved, lost = (
                np.logaddexp(*(by_class + np.log(np.maximum(amounts, 0))))
                for amounts in (savings, -savings)
            )
            scores = np.nan_to_num(saved - lost).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        for promise in promises_of(self):
            if side := promise.side(self.table):
                scores = side * np.maximum(side * scores, promise.margins(rows.limited))
        return scores

    def _details(self, rows: ScoredRows, actions: Array, charges: Charges | None) -> Decisions:
        """Return the columns of ``decide`` that follow the prediction and the score."""
        table, proba = self.table, np.exp(rows.log_proba.T)
        if len(table.classes) > 2:
            details = dict(zip(probability_names(table.classes), proba, strict=True))
        else:
            details = {"probability": proba[table.pos_column]}
        if table.has_flag:
            details["break_even_ratio"] = break_even_ratio(rows.log_odds)
        costs = rows.action_costs.at(self.terms).T
        is_taken = actions[:, None] == np.arange(costs.shape[1])
        gain = np.where(is_taken, np.inf, costs).min(axis=1) - costs[is_taken]
        details |= {
            "depends_on_cost": self._depends_on_cost(rows),
            "expected_cost": costs[is_taken],
            # Without a limit, only rounding can put a gain below zero.
            "gain": gain if self.limits else np.maximum(gain, 0.0),
        }
        if self.limit_params.limits:
            names = np.array([*map(str, self.limits), None], object)
            details["limited_by"] = names[limited_by(rows, actions, charges)]
        return details

    def _depends_on_cost(self, rows: ScoredRows) -> Array:
        if rows.allocation is not None and rows.allocation.depends_on_cost is not None:
            return rows.allocation.depends_on_cost
        if not self.prices:
            return rows.action_costs.depends_on_cost()
        points = range(1, len(self.compared_terms))  # The centre, and then the corners.
        actions = np.array([self._cheapest(rows, k, rows.charges(k)) for k in points])
        return (actions != actions[0]).any(axis=0)


def limited_by(rows: ScoredRows, actions: Array, charges: Charges | None) -> Array:
    """Return the index of the limit that kept each row from its cheapest action, or else -1."""
    costs = rows.action_costs.at(rows.policy.terms)
    order = rows.policy.table.preference
    wanted, found = cheapest(costs, order), np.full(len(rows), -1)
    if charges is not None:
        both = np.array([of_actions(costs, actions), of_actions(costs, wanted)])
        is_costlier = cheapest(both, preference=(0, 1))  # A tie is no loss.
        found = np.where(is_costlier, charges.most_against(wanted, actions), -1)
    for index, mask in reversed(rows.masks.items()):
        found[~of_actions(mask, wanted)] = index
    return found


def binding_limits(rows: ScoredRows) -> set[int]:
    """Return the indices of the limits that bear on some decision, among rows ready for one."""
    charges, preference = rows.charges(), rows.policy.table.preference
    found = set(limited_by(rows, rows.actions, charges).tolist())
    costs = rows.action_costs.at(rows.policy.terms)
    if charges is not None:
        found.update(charges.limit[charges.values.any(axis=1)].tolist())
        costs = costs + charges.by_action(len(costs))
    for index, mask in rows.masks.items():
        by_others = np.all(
            [np.ones_like(mask), *(own for own in rows.masks.values() if own is not mask)], axis=0
        )
        if not of_actions(mask, cheapest(np.where(by_others, costs, np.inf), preference)).all():
            found.add(index)
    return found - {-1}


def promises_of(policy: Policy) -> list[ProvenPromise]:
    return [limit for limit in policy.limits if isinstance(limit, ProvenPromise)]


def without_limits(policy: DecisionPolicy) -> DecisionPolicy:
    """Return a policy that decides at the same values of the unknowns, but obeys no limit."""
    return replace(policy, limits=[], prices=(), threshold=policy.table.threshold(policy.terms))


def decided_as_typical(scored: ScoredRows, log_proba: Array, columns: Columns) -> ScoredRows:
    """Prepare to decide other rows as ``scored`` were, though they lack the limits' columns.

    They obey the promises, and pay what the limits charged for each action on average.
    """
    policy, typical = scored.policy, [prices.typical for prices in scored.policy.prices]
    typical += [] if scored.allocation is None else [scored.allocation.typical]
    rows = ScoredRows.from_policy(
        replace(policy, limits=promises_of(policy), prices=()), log_proba, columns
    )
    if not typical:
        return rows
    values, everyone = np.outer(sum(typical), rows.size), np.arange(len(policy.table.actions))
    actions = cheapest_with_charges(
        rows.action_costs.allowed_at(policy.terms), values, policy.table.preference
    )
    charges = Charges(everyone, everyone, values)
    return replace(rows, allocation=RowAllocation(actions, charges, values[:, 0], None))


def adjust_to_prevalence(policy: DecisionPolicy, log_proba: Array) -> Array:
    """Convert log probabilities from the class shares of training to those in use."""
    shares = _shares_in_use(policy)
    return log_proba if shares is None else policy.sample.adjust(log_proba, shares)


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

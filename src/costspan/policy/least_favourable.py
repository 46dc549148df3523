"""Find the costs to decide by, under the criterion "worst" or "regret".

The rule with the least worst loss takes each row's cheapest action under some distribution over the
corners of the unknowns' ranges: the least favourable prior. That prior is the best strategy of an
adversary who picks the corner. So it is found by solving the game between the rules and the corners
seen so far, and adding each side's best reply.
"""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linprog

from costspan.arrays import Array, require
from costspan.costs import Criterion
from costspan.costs.action_costs import ActionCosts
from costspan.costs.uncertainty import UncertaintySet

_MOST_STEPS = 300
_MOST_SEARCHES = 30  # Steps, where each needs a search among too many corners to list.
_GAP = 1e-4  # Close enough, as a share of the central rule's loss over the first lower bound.
_GAP_BY_PRICES = 3e-3  # The same where a step is slow. New rows differ by far more than this.
_STRIDE = 0.5  # Going only part of the way to the game's solution stops zigzags.
_NUDGE = 1e-6
_NEIGHBOURS = 250
_NEARNESS = (-3.0, -0.5)  # How far a neighbour lies, in powers of ten.
_SPARSITY = 0.3  # Below 1, a neighbour leans towards few corners.


@dataclass(frozen=True)
class LeastFavourablePrior:
    """A distribution over some values of the unknowns."""

    values: dict[str, Array]
    """Each unknown's value at each point, of shape (n_points,)."""
    shares: Array
    """The probability of each point."""

    def __post_init__(self) -> None:
        require(all(np.shape(v) == self.shares.shape for v in self.values.values()), "prior")
        require(self.shares.ndim == 1 and np.isclose(self.shares.sum(), 1), "prior")

    @classmethod
    def from_points(cls, uncertainty: UncertaintySet, points: Array, shares: Array) -> Self:
        """Keep those of the points, of shape (n_points, n_unknowns), that have a share."""
        used = shares > 0
        return cls(dict(zip(uncertainty.names, points[used].T, strict=True)), shares[used])

    def terms(self, uncertainty: UncertaintySet) -> Array:
        """Return the mean of each of the costs' terms, of shape (n_terms,)."""
        values = [self.values[name] for name in uncertainty.names]
        points = np.reshape(values, (-1, len(self.shares))).T
        return self.shares @ uncertainty.terms(points)


class _Candidate(NamedTuple):
    """A prior over the game's points, and the rule that is best under it."""

    shares: Array
    """The probability of each point that the game had at the time."""
    rule: Array
    bound: float
    """A lower bound on the worst loss of any rule."""


class _Game:
    """The points and the rules so far. The first point is the centre, and the rest are corners."""

    def __init__(self, action_costs: ActionCosts, criterion: Criterion) -> None:
        self.action_costs, self.criterion = action_costs, criterion
        self.points = action_costs.uncertainty.centre[None]
        self.terms = action_costs.uncertainty.terms(self.points)
        central = action_costs.best(self.terms[0])
        self.baselines = self.terms @ central
        """At each point, a rule's cost less this is its loss."""
        self.trials: list[_Candidate] = []
        self.add(_Candidate(np.ones(1), central, 0.0 if criterion.is_relative else -np.inf))
        if not criterion.is_relative:  # The first bound then comes from the first corner.
            self.add(self.reply(np.array([0.0, 1.0])))
        gap = _GAP_BY_PRICES if action_costs.needs_prices else _GAP
        self.gap = gap * (self.loss(central) - self.strongest.bound)

    def loss(self, rule: Array) -> float:
        """Return the rule's worst loss at the corners so far."""
        return float((self.terms[1:] @ rule - self.baselines[1:]).max())

    def is_optimal(self, rule: Array) -> bool:
        return self.loss(rule) <= self.strongest.bound + self.gap

    @property
    def strongest(self) -> _Candidate:
        return max(self.trials, key=lambda trial: trial.bound)

    @property
    def best(self) -> _Candidate:
        """The candidate with the least loss.

        Of equals, the one with the higher bound generalises better.
        """
        losses = self._losses().max(axis=1)
        is_least = losses <= losses.min() + 1e-12 * np.abs(losses).max()
        return max(compress(self.trials, is_least), key=lambda trial: trial.bound)

    def between(self, start: Array, end: Array, step: float) -> Array:
        """Return the prior that lies ``step`` of the way from one prior to another."""
        start, end = (np.pad(prior, (0, len(self.points) - len(prior))) for prior in (start, end))
        return (1 - step) * start + step * end

    def reply(self, shares: Array) -> _Candidate:
        """Find the rule that does best under this prior."""
        terms = shares @ self.terms
        rule = self.action_costs.best(terms)
        return _Candidate(shares, rule, rule @ terms - shares @ self.baselines)

    def add(self, trial: _Candidate) -> None:
        self.trials.append(trial)
        self.challenge(trial.rule)

    def challenge(self, rule: Array) -> None:
        """Add the corner at which this rule does worst."""
        (point,), (loss,), self.is_exact = self.criterion.judge(rule[None])
        if not (self.points[1:] == point).all(axis=1).any():
            terms = self.action_costs.uncertainty.terms(point)
            self.points = np.vstack([self.points, point])
            self.terms = np.vstack([self.terms, terms])
            self.baselines = np.append(self.baselines, rule @ terms - loss)

    def solve(self) -> tuple[Array, Array]:
        """Return the adversary's best prior, and the best random choice among the rules so far."""
        losses = self._losses()
        rules, corners = losses.shape
        scaled = (losses - losses.min()) / (np.ptp(losses) or 1.0)
        # The variables are the shares, and last the loss that they force on every rule.
        solution = linprog(
            c=np.r_[np.zeros(corners), -1.0],
            A_ub=np.column_stack([-scaled, np.ones(rules)]),
            b_ub=np.zeros(rules),
            A_eq=[np.r_[np.ones(corners), 0.0]],
            b_eq=[1.0],
            bounds=[(0, None)] * corners + [(None, None)],
        )
        shares, chances = solution.x[:-1].clip(0), -solution.ineqlin.marginals
        return np.r_[0.0, shares / shares.sum()], chances @ [trial.rule for trial in self.trials]

    def _losses(self) -> Array:
        """Return each rule's loss at each corner, in shape (n_rules, n_corners)."""
        rules = np.array([trial.rule for trial in self.trials])
        return rules @ self.terms[1:].T - self.baselines[1:]


def least_favourable_prior(
    action_costs: ActionCosts, kind: type[Criterion]
) -> LeastFavourablePrior:
    """Return the prior whose rule has the least loss on these rows, of those that are tried."""
    game = _Game(action_costs, kind(action_costs.uncertainty, action_costs))
    _close_gap(game)
    if game.is_exact and not action_costs.needs_prices:  # Those rules split rows themselves.
        _polish(game)
    shares = game.best.shares
    points = game.points[: len(shares)]
    return LeastFavourablePrior.from_points(action_costs.uncertainty, points, shares)


def _close_gap(game: _Game) -> None:
    """Go on until some choice among the rules, if only a random one, reaches the bound."""
    for _ in range(_MOST_STEPS if game.is_exact else _MOST_SEARCHES):
        if game.is_optimal(game.best.rule):
            return
        shares, randomised = game.solve()
        # That rule is exactly indifferent between some corners. Rounding must not choose for it.
        game.challenge(randomised + _NUDGE * (game.trials[0].rule - randomised))
        if game.is_optimal(randomised):
            return
        game.add(game.reply(game.between(game.strongest.shares, shares, _STRIDE)))


def _polish(game: _Game) -> None:
    """Try priors close to the best one.

    The best random rule splits a few rows between actions, but a policy must give each row one.
    Nearby priors round those rows in different ways.
    """
    rng, best = np.random.default_rng(0), game.best
    for _ in range(_NEIGHBOURS):
        if game.is_optimal(best.rule):
            return
        corners = np.r_[0.0, rng.dirichlet(np.full(len(game.points) - 1, _SPARSITY))]
        trial = game.reply(game.between(best.shares, corners, 10 ** rng.uniform(*_NEARNESS)))
        if game.loss(trial.rule) < game.loss(best.rule) - game.gap:
            game.add(trial)
            best = game.best

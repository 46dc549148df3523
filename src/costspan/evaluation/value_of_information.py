"""What it would be worth to know the costs exactly."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.costs import criterion_named
from costspan.costs.action_costs import Rivals
from costspan.costs.uncertainty import MOST_JOINED
from costspan.metrics.realised_costs import Ledger


class Price(NamedTuple):
    value: float | None
    is_exact: bool = True


@dataclass(frozen=True)
class Prices:
    """A price needs a way to decide anew: probabilities, or else a threshold on scores."""

    ledger: Ledger

    @property
    def _rivals(self) -> Rivals | None:
        ledger = self.ledger
        if ledger.expectations is not None:
            return ledger.expectations
        return ledger.thresholds if ledger.table.has_flag else None

    @cached_property
    def of_all(self) -> Price:
        ledger, box, rivals = self.ledger, self.ledger.table.box, self._rivals
        if box.is_exact:
            return Price(0.0)
        if rivals is None:
            return Price(None)
        if ledger.expectations is None:
            rule = rivals.best(box.central_terms)
        else:
            rule = ledger.expectations.total(ledger.actions)
        verdict = criterion_named("regret")(box, rivals).judge(rule[None])
        return Price(max(float(verdict.losses[0]), 0.0), verdict.is_exact)

    @cached_property
    def by_unknown(self) -> dict[str, float]:
        """The central rule's larger regret at an unknown's two ends, the rest being central."""
        table, rivals = self.ledger.table, self._rivals
        if rivals is None:
            return {}
        box, prices = table.box, {}
        central = rivals.best(box.central_terms)
        for name in table.shown(box.centre):
            ends = box.terms(box.corners([box.names.index(name)]))
            prices[name] = max(_regret(central, rivals, terms) for terms in ends)
        return dict(sorted(prices.items(), key=lambda item: -item[1]))

    @cached_property
    def depends_on_cost(self) -> Array | None:
        ledger, box = self.ledger, self.ledger.table.box
        if ledger.expectations is not None:
            return ledger.expectations.depends_on_cost()
        if box.is_exact:
            return np.zeros(len(ledger.rows), bool)
        if not ledger.table.has_flag or len(box.varying) > MOST_JOINED:
            return None
        cuts = [ledger.best_cut(terms) for terms in box.terms(box.corners(box.varying))]
        return (min(cuts) <= ledger.ranks) & (ledger.ranks < max(cuts))


def _regret(rule: Array, rivals: Rivals, terms: Array) -> float:
    return max(float((rule - rivals.best(terms)) @ terms), 0.0)

"""Draw a control group: rows that get the action under which a label shows the true class.

The draw comes first. The limits are then shared out among the other rows, and each control row is
recommended what it would have got at the same prices. So whether an action is recommended for a
row does not depend on its own draw, and the rows that got it are comparable with its controls.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sklearn.utils import check_random_state

from costspan.arrays import Array, Label, Seed
from costspan.exceptions import InputError, option, option_name
from costspan.io.history import observed_index
from costspan.policy.base import TINY, ControlRows, Policy, ScoredRows
from costspan.policy.fitting import with_prices_for_control
from costspan.policy.policy import DecisionPolicy
from costspan.validation import check_share

REASON = "control group"


class ControlGroup:
    """The draw for one call or file, whose rows may come in batches."""

    def __init__(
        self, policy: Policy, observed_under: Label | None, chance: float, random_state: Seed
    ) -> None:
        self.chance = check_share(chance, option_name("control"))
        if observed_under is None:
            raise InputError(
                "A control group gets the action after which a label shows the true class, such as "
                f"no call or an approved loan. Name it with the model's {option('observed_under')}."
            )
        self.action = observed_index(observed_under, policy.table)
        self.policy = policy
        if isinstance(policy, DecisionPolicy) and policy.prices:
            self.policy = with_prices_for_control(policy, self.action, self.chance)
        self.rows = 0
        """How many of the counted rows got the action in place of the one that was recommended."""
        self.cost = 0.0 if isinstance(policy, DecisionPolicy) else None
        """What that is expected to cost, if the model gives probabilities."""
        # NumPy's global generator, which None would stand for, may have been seeded.
        is_fresh = random_state is None
        self._random = np.random.RandomState() if is_fresh else check_random_state(random_state)

    def draw(self, rows: ScoredRows) -> ScoredRows:
        """Return the next rows, with those of the control group marked."""
        is_drawn = (self._random.random(len(rows)) < self.chance) & rows.may_have(self.action)
        control = ControlRows(self.action, is_drawn.astype(float))
        return replace(rows, policy=self.policy, control=control)

    def count(self, rows: ScoredRows, otherwise: Array) -> None:
        """Add decided rows to ``rows`` and ``cost``, given their actions without any draw."""
        self.rows += int(np.sum(rows.given_actions != rows.actions))
        if self.cost is not None:
            self.cost += float(rows.loss_by_control(otherwise).sum())

    def apply(self, rows: ScoredRows, recommended: Mapping[str, Array]) -> dict[str, Array]:
        """Turn ``decide``'s columns for the recommended actions into those for the real ones."""
        table, is_diverted = rows.policy.table, rows.given_actions != rows.actions
        changes: dict[str, object] = {
            "prediction": table.actions[[self.action]],
            "score": TINY if self.action == table.flag else -TINY,
            "rather_than": recommended["prediction"],
            **{name: None for name in recommended if name.startswith("reason_")},
            "reason_1": REASON,
        }
        if "gain" in recommended:
            costs = rows.action_costs.at(rows.policy.terms)
            changes["expected_cost"] = costs[self.action]
            changes["gain"] = np.delete(costs, self.action, axis=0).min(axis=0) - costs[self.action]
        columns = {
            name: np.where(is_diverted, changes[name], values) if name in changes else values  # type: ignore[call-overload]
            for name, values in recommended.items()
        }
        was_open = rows.may_have(self.action) & (rows.actions != self.action)
        chance = np.select([is_diverted, was_open], [self.chance, 1 - self.chance], 1.0)
        first = {"prediction": columns.pop("prediction"), "recommended": recommended["prediction"]}
        return first | {"chance": chance} | columns

"""Put an estimate's amounts, counts and alternatives into the words of its reader."""

from dataclasses import dataclass
from functools import cached_property

from costspan.arrays import Array
from costspan.evaluation.alternatives import NO_MODEL, UNNAMED, Alternative
from costspan.evaluation.basis import EstimateBasis
from costspan.evaluation.error_rates import ErrorRate, error_rates
from costspan.evaluation.figures import EstimateFigures
from costspan.metrics.realised_costs import WITHIN_RULES
from costspan.report.names import Names
from costspan.wording import Wording, in_turn, whole_rows


@dataclass(frozen=True)
class EstimateView:
    """An estimate with the user's words for it. Amounts and counts are for one period."""

    estimate: EstimateFigures
    wording: Wording

    @property
    def basis(self) -> EstimateBasis:
        return self.estimate.basis

    @cached_property
    def names(self) -> Names:
        return Names(self.basis.table, self.wording)

    @property
    def period(self) -> str:
        """The rows of one period, such as "6,000 customers"."""
        return self.wording.count(self.estimate.volume)

    def total(self, per_row: float) -> str:
        """Write an amount per row as the amount for a period."""
        return self.wording.amount(per_row * self.estimate.volume)

    def between(self, low: float, high: float) -> str:
        """Write an interval per row as the interval for a period."""
        return self.wording.between((low * self.estimate.volume, high * self.estimate.volume))

    @property
    def action_counts(self) -> dict[int, int]:
        """The number of rows that get each action, under its index."""
        shares, order = list(self.estimate.action_shares.values()), self.names.actions
        counts = whole_rows([shares[action] for action in order], self.estimate.volume)
        return dict(zip(order, counts, strict=True))

    @cached_property
    def errors(self) -> list[ErrorRate]:
        return error_rates(self.basis)

    def constant_rule(self, name: str) -> str:
        """Put the name of a constant rule, such as "flag-all", into words."""
        realised, row = self.basis.realised, self.wording.row
        action = next(own for own in self.names.actions if realised.rule_name(own) == name)
        is_rationed, word = realised.outcomes.is_rationed(action), self.names.actions[action]
        if not self.basis.table.only_flags:
            phrase = f"choosing '{word}' {'at random' if is_rationed else f'for every {row}'}"
        elif is_rationed:
            phrase = f"flagging {self.wording.rows} at random"
        else:
            phrase = f"flagging {'every' if word == 'flag' else 'no'} {row}"
        return phrase + " where the rules allow" * name.endswith(WITHIN_RULES)

    def alternative(self, other: Alternative) -> str:
        """Put an alternative to the model into words."""
        table, limits = self.basis.table, self.basis.limits
        if other.rule is not None:
            return self.constant_rule(other.rule)
        if other.name != NO_MODEL:
            return system_phrase(other.name)
        if table.varies_by_row:
            return f"deciding by {in_turn(table.stated.columns)} alone, with no model"
        if limits.promising and not limits.limits:
            return "keeping the promise by choosing at random"
        return "keeping to the limits with no model"

    @cached_property
    def allowed_rules(self) -> dict[str, Array]:
        """The coefficients of each rule that keeps to the limits, under its name in words.

        Beside the alternatives, these are the constant rules that are best only at other costs.
        """
        basis, realised = self.basis, self.basis.realised
        found = {self.alternative(other): other.coefficients for other in basis.advice.allowed}
        for action in self.names.actions:
            if basis.constants_keep_limits[action]:
                name = self.constant_rule(realised.rule_name(action))
                found.setdefault(name, realised.outcomes.constants[action])
        return found


def system_phrase(name: str) -> str:
    """Name another system. A name of one word, such as a column's, gets "the system" in front."""
    if name == UNNAMED:
        return "the other system"
    return name if " " in name else f"the system '{name}'"

"""Sum up an estimate for the person who decides, in words that the terminal and the page share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from costspan.evaluation.basis import ColumnImportance, changed_shares
from costspan.evaluation.figures import EstimateFigures
from costspan.report.words import action_names, promised, rule_phrase, unknown_phrase
from costspan.wording import Wording, in_turn, percent, whole_rows

_WORTH_FINDING_OUT = 0.05  # As a share of the avoidable cost.
_MOST_DRIVERS = 4


class Share(NamedTuple):
    """An action or a column, with the number and the share of a period's rows that it concerns."""

    name: str
    rows: int
    share: float


class Saving(NamedTuple):
    """What the model saves in a period against one alternative, with its 95% interval."""

    against: str
    amount: float
    ci: tuple[float, float]


@dataclass(frozen=True)
class Summary:
    """The sentences and figures that sum up an estimate. Amounts are for one period."""

    estimate: EstimateFigures
    wording: Wording
    importances: Sequence[ColumnImportance] = ()

    def sentences(self) -> list[str]:
        """Return all the sentences, with the most important first."""
        return [
            f"{self.advice} {self.grounds}",
            self.plan,
            *map(self._saving_sentence, self.savings),
            self.cost,
            *self.across_the_range,
            *self.limits,
            *self.finding_out,
            *self._drivers_sentence(),
        ]

    @property
    def period(self) -> str:
        return self.wording.count(self.estimate.volume)

    def total(self, per_row: float) -> str:
        """Write an amount per row as the amount for a period."""
        return self.wording.amount(per_row * self.estimate.volume)

    @property
    def recommends(self) -> bool:
        """Whether the estimate supports using the model."""
        estimate = self.estimate
        is_fair = not estimate.rows_seen_in_training
        return is_fair and (estimate.beats_constant or self._constant_breaks_promise)

    @property
    def advice(self) -> str:
        if self.recommends:
            return "Use the model."
        if self.estimate.rows_seen_in_training:
            return f"Test the model on new {self.wording.rows} first."
        if self.estimate.central.saving_per_row > 0:
            return "Do not rely on the model yet."
        return "Do not use the model."

    @property
    def grounds(self) -> str:
        """The reason for the advice."""
        estimate, rule = self.estimate, f"the best constant rule, {self._constant}"
        saving = estimate.central.saving_per_row
        if (seen := estimate.basis.overlap) and seen.rows:
            return seen.sentence(estimate.profile.rows, self.wording.rows)
        if estimate.beats_constant:
            return f"It beats {rule}, by more than chance would explain."
        if self._constant_breaks_promise:
            compares = "costs more than" if saving < 0 else "does not clearly beat"
            return f"It {compares} {rule}, but that would not keep the promise."
        if saving > 0:
            return f"It does not clearly beat {rule}: the gap may be chance. More data would tell."
        return f"It does not beat {rule}."

    @property
    def shares(self) -> list[Share]:
        estimate, names = self.estimate, action_names(self.estimate.basis.table)
        shares = [estimate.action_shares[action] for action in names]
        return list(map(Share, names.values(), whole_rows(shares, estimate.volume), shares))

    @property
    def plan(self) -> str:
        counts = "; ".join(f"{share.name}, {share.rows:,}" for share in self.shares)
        return f"What it does with {self.period}: {counts}."

    @property
    def savings(self) -> list[Saving]:
        """The saving against doing nothing, and against the best constant rule if that differs."""
        estimate, totals = self.estimate, self.estimate.totals
        idle = estimate.basis.realised.rule_name(estimate.basis.realised.idle_action)
        nothing = f"doing nothing ({rule_phrase(idle, estimate.basis.table, self.wording)})"
        if idle == estimate.central.constant_rule:
            against = f"{nothing}, which is the best constant rule"
            return [Saving(against, totals.saving, totals.saving_ci)]
        return [
            Saving(nothing, totals.saving_against_nothing, totals.saving_against_nothing_ci),
            Saving(f"the best constant rule ({self._constant})", totals.saving, totals.saving_ci),
        ]

    @property
    def cost(self) -> str:
        estimate, wording, at = self.estimate, self.wording, self.estimate.central
        own = f"{wording.per_row(at.cost)} (95% interval {wording.between(at.ci)})"
        against = f"{wording.amount(at.constant_cost)} for {self._constant}"
        # Once some costs are gains, zero is no floor, and a percentage would mean nothing.
        terms = estimate.basis.table.uncertainty.central_terms
        has_gains = estimate.basis.realised.outcomes.at(terms).min() < 0
        if estimate.beats_constant and not has_gains:
            against += f": a saving of {percent(at.saving_per_row / at.constant_cost)}"
        return f"At the central costs it costs {own}, against {against}."

    @property
    def across_the_range(self) -> list[str]:
        """How the saving holds up at the least favourable costs, as a list of sentences."""
        estimate = self.estimate
        if estimate.basis.table.uncertainty.is_exact or estimate.central.saving_per_row <= 0:
            return []
        least = estimate.totals.least_saving
        amount = self.wording.amount(abs(least))
        worst = "At the least favourable costs in the range"
        if least >= 0:
            return [f"{worst}, it still beats any constant rule by {amount}."]
        return [f"{worst}, a constant rule would be cheaper by {amount}."]

    @property
    def limits(self) -> list[str]:
        return [*self._capacity(), *self._promises()]

    @property
    def finding_out(self) -> list[str]:
        """What knowing the exact costs would be worth, as a list of sentences."""
        estimate = self.estimate
        if estimate.basis.table.uncertainty.is_exact:
            remedy = "Give a range to test that."
            return [f"The costs are exact, so no decision depends on them. {remedy}"]
        if (price := estimate.price_of_uncertainty) is None:
            cause = "The model gives no calibrated probabilities"
            return [f"{cause}, so the unknowns cannot be priced."]
        return [*self._most_valuable_unknown(), self._price(price), *self._depending()]

    @property
    def drivers(self) -> list[Share]:
        """The columns without which most decisions would change."""
        changes = list((changed_shares(self.importances) or {}).items())[:_MOST_DRIVERS]
        volume = self.estimate.volume
        return [Share(name, round(share * volume), share) for name, share in changes if share]

    @property
    def best_column(self) -> str:
        if (best := self.importances[0]).worth <= 0:
            return "No one column saves anything alone."
        doubt = "" if best.low > 0 else ", though that may be chance"
        return f"{best.column} saves most: {self.total(best.worth)}{doubt}."

    @property
    def _constant(self) -> str:
        rule = self.estimate.central.constant_rule
        return rule_phrase(rule, self.estimate.basis.table, self.wording)

    @property
    def _constant_breaks_promise(self) -> bool:
        realised, limits = self.estimate.basis.realised, self.estimate.basis.limits
        if not limits.promises:
            return False
        constant = realised.best_constant(realised.table.uncertainty.central_terms)
        flagged = realised.outcomes.constant_shares[constant, realised.table.flag]
        return not limits.allows_flagging(float(flagged))

    def _saving_sentence(self, saving: Saving) -> str:
        amount, ci = self.wording.amount(saving.amount), self.wording.between(saving.ci)
        return f"Saving against {saving.against}: {amount} (95% interval {ci})."

    def _capacity(self) -> list[str]:
        if (value := self.estimate.value_of_one_more) is None:
            return []
        if not value:
            enough = f"The capacity is enough for every {self.wording.row} that gains"
            return [f"{enough}, so one more place saves nothing."]
        amount = self.wording.amount(value)
        return [f"The capacity is used in full. One more place would save about {amount}."]

    def _promises(self) -> list[str]:
        estimate, limits = self.estimate, self.estimate.basis.limits
        price, counts = estimate.price_of_promise, estimate.counts
        if price is None or counts is None:
            return []
        reached = {"min_recall": counts.recall, "max_false_alarm_rate": counts.false_alarm_rate}
        found = in_turn([f"{reached[name] or 0:.1%}" for name in limits.promises])
        cost = f"costs {self.total(price)}" if price > 0 else "cost nothing here"
        sentence = f"The promise of {promised(limits)} {cost}; the test gave {found}."
        if estimate.beats_constant and self._constant_breaks_promise:
            sentence += f" The constant rule, {self._constant}, would not keep it."
        return [sentence]

    def _most_valuable_unknown(self) -> list[str]:
        table, prices = self.estimate.basis.table, self.estimate.price_by_unknown
        if len(prices) < 2 or not max(prices.values()):
            return []
        name = next(iter(prices))
        cost = table.unknowns[name]
        return [
            f"The unknown most worth finding out is {unknown_phrase(name, table.stated)} "
            f"({cost.low:,.6g} to {cost.high:,.6g}): that alone could save up to "
            f"{self.total(prices[name])}."
        ]

    def _price(self, price: float) -> str:
        estimate, table = self.estimate, self.estimate.basis.table
        avoidable, amount = estimate.basis.realised.avoidable, self.total(price)
        if avoidable:
            amount += f", or {percent(price / avoidable)} of what errors cost"
        first, *others = table.uncertainty.varying_names
        knowing = "Knowing " + ("every cost" if others else unknown_phrase(first, table.stated))
        saves = "could save at least" if estimate.price_is_lower_bound else "would save at most"
        if estimate.basis.realised.expectations is None:
            return (
                f"{knowing} exactly, and moving this model's threshold, {saves} {amount}. "
                "Training for that cost might save more."
            )
        if not price and not estimate.price_is_lower_bound:
            return f"{knowing} exactly would save nothing."
        is_much = price > _WORTH_FINDING_OUT * avoidable
        advice = "may be worthwhile" if is_much else "would gain little"
        return f"{knowing} exactly {saves} {amount}. Finding out {advice}."

    def _depending(self) -> list[str]:
        if not (share := self.estimate.share_depending_on_cost):
            return []
        some = f"For {percent(share)} of {self.wording.rows}"
        if self.estimate.basis.limits.capacity is None:
            return [f"{some} the best decision changes within the range."]
        return [f"{some}, or more, the decision changes within the range."]

    def _drivers_sentence(self) -> list[str]:
        if not (drivers := [f"{line.name} ({line.rows:,})" for line in self.drivers]):
            return []
        lead = "What drives the decisions, by how many would change without it"
        return [f"{lead}: {in_turn(drivers)}. {self.best_column}"]

"""Sum up an estimate for the person who decides, in words that the terminal and the page share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costspan.evaluation.alternatives import BUILT_IN, Advice, Alternative
from costspan.evaluation.basis import ColumnImportance, changed_shares
from costspan.evaluation.figures import EstimateFigures
from costspan.report.effects import EffectsSummary
from costspan.report.limits import LimitsSummary
from costspan.report.tables import against_sentences
from costspan.report.words import action_names, alternative_phrase, unknown_phrase
from costspan.wording import Wording, in_turn, percent, whole_rows

_WORTH_FINDING_OUT = 0.01  # The mean saving, as a share of the avoidable cost.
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
            *self.other_systems,
            *self.effects,
            *self.limits,
            *self.finding_out,
            *self._drivers_sentence(),
            *self.assumption,
        ]

    @property
    def period(self) -> str:
        return self.wording.count(self.estimate.volume)

    def total(self, per_row: float) -> str:
        """Write an amount per row as the amount for a period."""
        return self.wording.amount(per_row * self.estimate.volume)

    @property
    def advice(self) -> str:
        """The verdict, as something to do."""
        basis, obstacle = self.estimate.basis, self._advice.obstacle
        if self.estimate.verdict == "suspect" and (basis.leaks or self._advice.doubt):
            return "Check the data before you trust these figures."
        if self.estimate.verdict == "suspect":
            return f"Test the model on new {self.wording.rows} first."
        if self.estimate.verdict == "promise_broken":
            return "The model breaks its promise."
        if self._advice.doubt:
            return "Do not rely on the model yet."
        if obstacle is None:
            return "Use the model."
        if obstacle.name not in BUILT_IN:
            return f"Keep {self._named(obstacle)}{' for now' * (obstacle.high >= 0)}."
        return "Do not rely on the model yet." if obstacle.saving > 0 else "Do not use the model."

    @property
    def grounds(self) -> str:
        """The reason for the advice, and any measured effect that undermines it."""
        return " ".join([self._reason, *self.estimate.basis.contradictions])

    @property
    def _reason(self) -> str:
        basis, advice = self.estimate.basis, self._advice
        if advice.doubt:
            return advice.doubt.sentence
        if advice.verdict == "suspect":
            found = [*basis.leaks.values()][:1]
            if (seen := basis.overlap) and seen.rows:
                found.append(seen.sentence(len(basis.size), self.wording.rows))
            return " ".join(found)
        if advice.verdict == "promise_broken":
            broken = [self._limits.rate_sentence(rate) for rate in advice.rates if rate.is_broken]
            return f"{' '.join(broken)} Train it again on recent {self.wording.rows}."
        if advice.best is None:
            return "No alternative can keep to the limits."
        if (obstacle := advice.obstacle) is None:
            which = " that keeps to the limits" * (len(advice.allowed) < len(advice.alternatives))
            return f"It beats every alternative{which}, by more than chance would explain."
        other = self._named(obstacle)
        # A cautious criterion may do better elsewhere in the range.
        model = "The model" if basis.criterion == "expected" else "At the central costs, the model"
        if obstacle.high < 0:
            return f"{model} costs more than {other}, by more than chance would explain."
        if obstacle.saving > 0:
            return f"{model} does not clearly beat {other}: the gap may be chance."
        return f"{model} does not beat {other}."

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
        """The saving against the best alternative. The list is empty if there is none."""
        if (best := self._advice.best) is None:
            return []
        amount, low, high = (self.estimate.volume * x for x in (best.saving, best.low, best.high))
        return [Saving(f"the best alternative, {self._named(best)}", amount, (low, high))]

    @property
    def cost(self) -> str:
        estimate, wording, at = self.estimate, self.wording, self.estimate.central
        own = f"{wording.per_row(at.cost)} (95% interval {wording.between(at.ci)})"
        if (best := self._advice.best) is None or best.rows:
            return f"At the central costs it costs {own}."
        against = f"{wording.amount(best.cost)} for that alternative"
        # Once some costs are gains, zero is no floor, and a percentage would mean nothing.
        terms = estimate.basis.table.uncertainty.central_terms
        has_gains = estimate.basis.realised.outcomes.at(terms).min() < 0
        if estimate.verdict == "use" and not has_gains:
            against += f": a saving of {percent(best.saving / best.cost)}"
        return f"At the central costs it costs {own}, against {against}."

    @property
    def across_the_range(self) -> list[str]:
        """How the saving holds up at the least favourable costs, as a list of sentences."""
        estimate, allowed = self.estimate, self._advice.allowed
        uncertainty, own = estimate.basis.table.uncertainty, estimate.basis.realised.own
        if uncertainty.is_exact or not allowed or estimate.verdict != "use":
            return []
        savings = uncertainty.lowest(np.transpose([other.coefficients - own for other in allowed]))
        least, rival = float(savings.min()), self._named(allowed[savings.argmin()])
        constant = estimate.totals.least_saving / estimate.volume
        if estimate.basis.constants_keep_limits.any() and constant < least - 1e-9 * abs(least):
            least, rival = constant, "a constant rule"
        worst = "At the least favourable costs in the range"
        if least >= 0:
            return [f"{worst}, it would still be cheapest, by {self.total(least)}."]
        return [f"{worst}, {rival} would be cheaper by {self.total(-least)}."]

    @property
    def other_systems(self) -> list[str]:
        systems = self.estimate.basis.other_systems.items()
        return [
            against_sentences(*system, self.estimate.volume, self.wording) for system in systems
        ]

    @property
    def effects(self) -> list[str]:
        return self._effects.sentences()

    @property
    def assumption(self) -> list[str]:
        return self._effects.assumption

    @property
    def limits(self) -> list[str]:
        return self._limits.sentences()

    @property
    def finding_out(self) -> list[str]:
        """What knowing the exact costs would be worth, as a list of sentences."""
        estimate = self.estimate
        if estimate.basis.table.uncertainty.is_exact:
            return ["No cost was given as a range. Give one to see what depends on it."]
        if (evpi := estimate.evpi) is None:
            cause = "The model gives no calibrated probabilities"
            return [f"{cause}, so the unknowns cannot be priced.", *self._moving_saving()]
        return [
            *self._most_valuable_unknown(),
            self._knowing_all(evpi),
            *self._depending(),
            *self._moving_saving(),
            *self._criterion(),
        ]

    @property
    def drivers(self) -> list[Share]:
        """The columns without which most decisions would change."""
        changes = list((changed_shares(self.importances) or {}).items())[:_MOST_DRIVERS]
        volume = self.estimate.volume
        return [Share(name, round(share * volume), share) for name, share in changes if share]

    @property
    def best_column(self) -> str:
        if (best := self.importances[0]).worth <= 0:
            return "The cost does not rest on any one column."
        doubt = "" if best.low > 0 else ", though that may be chance"
        return (
            f"The cost relies most on {best.column}, and would be {self.total(best.worth)} higher "
            f"if that were hidden from the model{doubt}. A model trained without it may "
            "lose far less."
        )

    @property
    def _advice(self) -> Advice:
        return self.estimate.basis.advice

    @property
    def _limits(self) -> LimitsSummary:
        return LimitsSummary(self.estimate, self.wording)

    @property
    def _effects(self) -> EffectsSummary:
        return EffectsSummary(self.estimate, self.wording)

    def _named(self, other: Alternative) -> str:
        basis = self.estimate.basis
        return alternative_phrase(other, basis.table, basis.limits, self.wording)

    def _saving_sentence(self, saving: Saving) -> str:
        amount, ci = self.wording.amount(saving.amount), self.wording.between(saving.ci)
        return f"Saving against {saving.against}: {amount} (95% interval {ci})."

    def _unknown(self, name: str) -> str:
        return unknown_phrase(name, self.estimate.basis.table.stated)

    def _most_valuable_unknown(self) -> list[str]:
        first, *others = self.estimate.basis.unknowns
        if not others or not first.expected:
            return []
        cost = self.estimate.basis.table.unknowns[first.unknown]
        return [
            f"The unknown most worth finding out is {self._unknown(first.unknown)} "
            f"({cost.low:,.6g} to {cost.high:,.6g}): that alone is expected to save "
            f"{self.total(first.expected)}."
        ]

    def _knowing_all(self, evpi: float) -> str:
        estimate, (first, *others) = self.estimate, self.estimate.basis.unknowns
        knowing = f"Knowing {'every cost' if others else self._unknown(first.unknown)} exactly"
        avoidable, amount = estimate.basis.realised.avoidable, self.total(evpi)
        if avoidable and evpi:
            amount += f", or {percent(evpi / avoidable)} of what errors cost"
        if estimate.basis.realised.expectations is None:
            return (
                f"{knowing}, and moving this model's threshold, is expected to save {amount}. "
                "Training for that cost might save more."
            )
        if not evpi and not estimate.share_depending_on_cost:
            return f"{knowing} would change no decision."
        is_much = evpi > _WORTH_FINDING_OUT * avoidable
        advice = "may be worthwhile" if is_much else "would improve the decisions little"
        return f"{knowing} is expected to save {amount}. Finding out {advice}."

    def _depending(self) -> list[str]:
        if not (share := self.estimate.share_depending_on_cost):
            return []
        some = f"For {percent(share)} of {self.wording.rows}"
        if self.estimate.basis.realised.allocator is None:
            return [f"{some} the best decision changes within the range."]
        return [f"{some}, or more, the decision changes within the range."]

    def _moving_saving(self) -> list[str]:
        """Say how the saving moves with the unknown that moves it most."""
        ends = {
            own.unknown: (own.saving_low, own.saving_high)
            for own in self.estimate.basis.unknowns
            if own.saving_low is not None and own.saving_high is not None
        }
        name = max(ends, key=lambda name: np.ptp(ends[name]), default=None)
        if name is None or len(set(amounts := list(map(self.total, ends[name])))) == 1:
            return []
        cost = self.estimate.basis.table.unknowns[name]
        return [
            f"The saving itself depends on {self._unknown(name)}: it is {amounts[0]} at "
            f"{cost.low:,.6g}, and {amounts[1]} at {cost.high:,.6g}."
        ]

    def _criterion(self) -> list[str]:
        if not (price := self.estimate.price_of_criterion):
            return []
        return [
            f"Deciding by the criterion {self.estimate.basis.criterion!r} is expected to cost "
            f"{self.total(price)} more than deciding for the central costs. That is not part of "
            "what finding out would save."
        ]

    def _drivers_sentence(self) -> list[str]:
        if not (drivers := [f"{line.name} ({line.rows:,})" for line in self.drivers]):
            return []
        lead = "What drives the decisions, by how many would change without it"
        return [f"{lead}: {in_turn(drivers)}. {self.best_column}"]

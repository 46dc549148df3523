"""Say what an estimate's decisions use of their limits, and what the limits cost."""

from dataclasses import dataclass

from costspan.evaluation.figures import EstimateFigures
from costspan.evaluation.limit_usage import LimitFigures, LimitUsage
from costspan.evaluation.limits import PromisedRate
from costspan.policy.limits.base import Limit, LinearLimit
from costspan.policy.limits.ceiling import Ceiling
from costspan.policy.limits.promise import Promise, promise_clause
from costspan.report.tables import Grid
from costspan.report.words import promise_phrase
from costspan.wording import Wording, capitalised


@dataclass(frozen=True)
class LimitsSummary:
    """The sentences and the table on the limits. Amounts are for one period."""

    estimate: EstimateFigures
    wording: Wording

    def sentences(self) -> list[str]:
        if (figures := self.estimate.basis.limit_figures) is None:
            return []
        others = [
            k for k in range(len(figures.applied.limits)) if k not in figures.applied.promises
        ]
        return [*(self._sentences_on(figures, index) for index in others), *self._promises()]

    def table(self) -> Grid:
        """Tabulate ``limit_usage``. It is empty unless the limits were given as a list."""
        basis = self.estimate.basis
        if not basis.limits.limits or (figures := basis.limit_figures) is None:
            return []
        price = f"Price for {self.wording.count(self.estimate.volume)}"
        lines = map(self._line, figures.applied.limits, figures.usage)
        return [["Limit", "Used", "Bound", "One more saves", price], *lines]

    def rate_sentence(self, found: PromisedRate) -> str:
        (rate, low, high), share = found.rate, found.promise.at_most
        if found.keyword == "min_recall":
            rate, low, high, share = 1 - rate, 1 - high, 1 - low, 1 - share
        promised = f"that {promise_clause(found.promise)}"
        if found.keyword:
            promised = promise_phrase(found.keyword, share)
        return (
            f"It promises {promised}, and the tested {self.wording.rows} give {rate:.1%} "
            f"(95% interval {low:.1%} to {high:.1%})."
        )

    def _line(self, limit: Limit, usage: LimitUsage) -> list[str]:
        def write(figure: float | None) -> str:
            if figure is None:
                return ""
            if isinstance(limit, LinearLimit):
                return limit.format_figure(figure)
            return (
                f"{figure:.1%}"
                if isinstance(limit, Promise)
                else f"{round(figure, 1):,.12g} {self.wording.rows}"
            )

        value = (
            "" if usage.value_of_one_more is None else self.wording.amount(usage.value_of_one_more)
        )
        return [usage.limit, write(usage.used), write(usage.bound), value, self._total(usage.price)]

    def _sentences_on(self, figures: LimitFigures, index: int) -> str:
        limit, params = figures.applied.limits[index], figures.applied.params
        is_only_capacity = not params.limits and len(params.capacities) == 1
        name = "The capacity" if is_only_capacity else f"The {limit}"
        if index in figures.exceeded:
            said = (
                f"{name} is exceeded on the tested {self.wording.rows}: "
                f"{figures.counted.describe_excess(index)}. The savings count on that much room. "
                "A limit that does not hold on average is never exceeded."
            )
        elif isinstance(limit, Ceiling):
            said = self._room(name, limit, figures.value_of_one_more(index))
        elif index not in figures.scored.binding:
            said = f"{name} changes no decision."
        else:
            price = figures.usage[index].price
            cost = self._total(price) if price > 0 else f"nothing on the tested {self.wording.rows}"
            said = f"{name} costs {cost}."
        return f"{said} {limit.caveat}".strip()

    def _room(self, name: str, limit: Ceiling, value: float | None) -> str:
        if not value:
            enough = f"{name} is enough for every {self.wording.row} that gains"
            return f"{enough}, so {limit.one_more} saves nothing."
        amount = self.wording.amount(value)
        if (criterion := self.estimate.basis.criterion) != "expected":
            amount += f", at the costs that the criterion {criterion!r} decides by"
        if limit.per_columns or self.estimate.basis.applied_limits.periods.are_blocks_for(limit):
            return f"{name} binds. On average, {limit.one_more} would save about {amount}."
        return f"{name} is used in full. {capitalised(limit.one_more)} would save about {amount}."

    def _promises(self) -> list[str]:
        if (price := self.estimate.price_of_promise) is None:
            return []
        rates = self.estimate.basis.advice.rates
        is_headline = self.estimate.verdict == "promise_broken"
        sentences = [self.rate_sentence(r) for r in rates if not (is_headline and r.is_broken)]
        if any(rate.is_broken for rate in rates):  # A promise that is not kept has no price.
            return sentences
        cost = f"costs {self._total(price)}" if price > 0 else "cost nothing on them"
        promises = "those promises" if len(rates) > 1 else "that promise"
        return [" ".join([*sentences, f"Making {promises} {cost}."])]

    def _total(self, per_row: float) -> str:
        return self.wording.amount(per_row * self.estimate.volume)

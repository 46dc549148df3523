"""The flags that give the costs of decisions."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from costspan.catalogue import CRITERIA
from costspan.cli.console import tell
from costspan.cli.flags import flag
from costspan.exceptions import InputError, notify, option
from costspan.wording import in_turn

if TYPE_CHECKING:
    from costspan.arrays import Array, Label
    from costspan.costs import CostArguments, CostForm, StatedCosts, TableForm
    from costspan.model_selection.rows import Prevalence
    from costspan.policy.params import LimitParams


@dataclass(frozen=True)
class CostFlags:
    """The flags that say what decisions cost."""

    fn_cost: str | None = flag(
        "COST",
        "Of missing a positive: 5, 5:15, uniform:5:15, normal:10:2, triangular:5:8:15, "
        "samples:FILE, or a formula such as 'loss*amount'.",
    )
    fp_cost: str | None = flag("COST", "Of a false alarm, in the same forms. Both default to 1.")
    tp_cost: str | None = flag("COST", "Of catching a positive; negative for a gain.")
    tn_cost: str | None = flag("COST", "Of passing a negative; negative for a gain.")
    cost_table: Path | None = flag(
        "FILE", "CSV or a workbook of each action's cost under each class, in place of those four."
    )
    unknown: list[str] | None = flag(
        "NAME=RANGE", "An unknown of the formulas: loss=0.4:0.75. Repeatable."
    )
    criterion: str | None = flag("NAME", f"{in_turn(CRITERIA, 'or')}; the first by default.")
    prevalence: list[str] | None = flag(
        "SHARE", "The share of positives in use, if not the data's; or LABEL=SHARE for each."
    )
    written_table: "TableForm | None" = field(default=None, metadata={"has_no_flag": True})
    """The cost table that a job file holds. No flag gives it."""

    @property
    def files(self) -> list[str | Path]:
        ranges = [pair.rpartition("=")[2] for pair in self.unknown or []]
        texts = [cost.partition(":") for cost in (*self._four.values(), *ranges)]
        samples = [name for kind, _, name in texts if kind.lower() == "samples"]
        return [self.cost_table, *samples] if self.cost_table else [*samples]

    def given(self) -> "CostArguments":
        """Return the costs that were given, as the library takes them."""
        from costspan.costs.arguments import given_costs
        from costspan.io.cost_file import read_cost_table
        from costspan.io.cost_text import is_formula, parse_cell

        has_formula = any(map(is_formula, self._four.values()))
        four = {
            name: parse_cell(text, option(name), has_formula or name in ("tp_cost", "tn_cost"))
            for name, text in self._four.items()
        }
        table = read_cost_table(self.cost_table) if self.cost_table else self.written_table
        return given_costs(**four, cost_table=table, unknowns=self._unknowns() or None)

    def params(self, classes: "Array | None" = None) -> dict[str, Any]:
        """Return the criterion and the prevalence, if given, with shares matched to ``classes``."""
        from costspan.validation import check_choice

        check_choice(self.criterion or "expected", "--criterion", CRITERIA)
        params = {"criterion": self.criterion, "prevalence": self._shares(classes)}
        return {name: value for name, value in params.items() if value is not None}

    def for_training(self, given: "CostArguments", limits: "LimitParams") -> "StatedCosts":
        """Check the ``given`` costs, say what they and the limits mean, and return them."""
        from costspan.costs import StatedCosts
        from costspan.costs.arguments import no_costs_notice

        costs = StatedCosts(given).check_unknowns_used(limits.formulas)
        self.announce(costs, self.params().get("prevalence"), limits)
        if not (self.fn_cost or self.fp_cost or costs.is_table):
            notify(no_costs_notice())
        return costs

    def announce(
        self, costs: "StatedCosts", prevalence: "Prevalence | None", limits: "LimitParams"
    ) -> None:
        """Say in words which costs, prevalence and limits apply, and query a likely slip."""
        from costspan.costs.arguments import own_name
        from costspan.report.words import costs_sentences, limits_sentences

        tell(*costs_sentences(costs, prevalence), *limits_sentences(limits))
        miss, alarm = (costs.unknowns.get(own_name(name)) for name in ("fn_cost", "fp_cost"))
        fp_is_default = not self.fp_cost and alarm is not None and alarm.low == alarm.high == 1
        if self.fn_cost and fp_is_default and miss is not None and miss.low < 1:
            notify(
                "--fn-cost is below 1 and --fp-cost is at its default of 1, so a miss can be the "
                "cheaper error. If that is not meant, give --fp-cost in the same unit."
            )

    @property
    def _four(self) -> dict[str, str]:
        from costspan.costs import COST_NAMES

        return {name: text for name in COST_NAMES if (text := getattr(self, name)) is not None}

    def _unknowns(self) -> "dict[str, CostForm]":
        from costspan.io.cost_text import parse_cost

        pairs = named_values(self.unknown or [], "--unknown", example="loss=0.4:0.75")
        return {k: parse_cost(text, f"--unknown {k}:", any_sign=True) for k, text in pairs.items()}

    def _shares(self, classes: "Array | None") -> "Prevalence | None":
        from costspan.model_selection.rows import check_prevalence
        from costspan.preprocessing.labels import matching

        if not self.prevalence:
            return None
        if not any("=" in text for text in self.prevalence):
            return _prevalence(self.prevalence[-1])
        # A comma after a share starts the next pair.
        texts = [part for text in self.prevalence for part in re.split(r"(?<=\d),(?=.*=)", text)]
        pairs = named_values(texts, "--prevalence", example="normal=0.9")
        labels: list[Label] = list(pairs)
        if classes is not None:
            known = classes.tolist()
            found = zip(labels, matching(labels, known), strict=True)
            labels = [name if at is None else known[at] for name, at in found]
        shares = dict(zip(labels, map(_prevalence, pairs.values()), strict=True))
        check_prevalence(shares, "--prevalence")
        return shares


def named_values(texts: list[str], flag_name: str, example: str) -> dict[str, str]:
    """Parse the values of a repeated flag that are written NAME=VALUE."""
    pairs = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise InputError(
                f"{flag_name} {text!r} lacks a name or a value. Write it like {example}."
            )
        if name in pairs:
            raise InputError(f"{flag_name} gives {name!r} twice. Keep one.")
        pairs[name] = value
    return pairs


def _prevalence(text: str) -> float:
    from costspan.validation import check_share

    try:
        value: float | str = float(text)
    except ValueError:
        value = text
    return check_share(value, "--prevalence")

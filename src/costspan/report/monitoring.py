"""Put what monitoring found into the words and tables that the terminal and the page share."""

import os
from dataclasses import dataclass

from costspan.costs import CostTable
from costspan.monitoring.findings import Findings
from costspan.report.html import write_page
from costspan.report.words import action_names
from costspan.wording import Wording, first_rows, in_turn

_MOST_NAMED, _MOST_ROWS = 3, 30
_TELLS_NOTHING = 0.5  # The width of an interval for a share.


@dataclass(frozen=True)
class MonitoringSummary:
    """The sentences and tables that sum up the findings."""

    found: Findings
    table: CostTable
    wording: Wording

    @property
    def headline(self) -> str:
        names = self.found.shifted
        if not names:
            return "No column has shifted."
        rest = [f"{len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
        return f"{in_turn(names[:_MOST_NAMED] + rest)} {'have' if names[1:] else 'has'} shifted."

    @property
    def advice(self) -> str:
        found = self.found
        compared = f"{self.wording.count(found.rows)} were compared with training"
        if not found.shifts:
            moved = " But the classes' shares seem to have changed." * self._shares_have_moved
            return f"{compared}, and no column's change is both large and beyond chance.{moved}"
        if self._is_explained:
            return (
                f"{compared}. A change in the classes' shares would account for it. If those have "
                "changed, give the model the new prevalence."
            )
        return (
            f"{compared}. Check the source and the units of what has shifted. If the change is "
            f"real, train again on recent {self.wording.rows}."
        )

    @property
    def shifts(self) -> list[list[str]]:
        shifts = self.found.shifts
        rows = [[s.column, s.what, f"{s.training:.1%}", f"{s.now:.1%}"] for s in shifts]
        header = ["Column", "Values that are", "Training", "Now"]
        return [header, *first_rows(rows, _MOST_ROWS)] if rows else []

    @property
    def figures(self) -> list[list[str]]:
        now, then, wording = self.found, self.found.training, self.wording
        rows = []
        for action, name in action_names(self.table).items() if now.action_shares else ():
            shares = (figures.action_shares for figures in (then, now))
            rows.append([f"Action: {name}", *(f"{s[action]:.1%}" if s else "" for s in shares)])
        if now.class_shares and now.class_shares_ci and then.class_shares:
            for label, (low, high) in now.class_shares_ci.items():
                estimate = f"{now.class_shares[label]:.1%} ({100 * low:.1f} to {100 * high:.1f})"
                rows.append([f"Class: {label}", f"{then.class_shares[label]:.1%}", estimate])
        if now.expected_cost is not None:
            costs = (figures.expected_cost for figures in (then, now))
            amounts = ("" if cost is None else wording.amount(cost) for cost in costs)
            rows.append([f"Expected cost per {wording.row}", *amounts])
        return [["", "Training", "Now"], *rows] if rows else []

    @property
    def caveats(self) -> list[str]:
        found = self.found
        if found.action_shares is None:
            rows = self.wording.rows
            return [f"The model refuses these {rows}, so it has no decisions to count."]
        if found.class_shares_ci is None:
            return ["The model is not calibrated, so the classes' shares cannot be estimated."]
        caveats = [
            "The classes' shares (with 95% intervals) and the cost are estimated without labels. "
            "They assume that each class still looks as it did in training, and that only the "
            "shares have changed. Only labels can show that the same values now lead to other "
            "outcomes."
        ]
        if found.shifts and not self._is_explained:
            caveats.append("The shift above goes against that assumption, so do not rely on them.")
        if any(high - low > _TELLS_NOTHING for low, high in found.class_shares_ci.values()):
            caveats.append("The intervals are so wide that the estimates tell almost nothing.")
        return caveats

    @property
    def _shares_have_moved(self) -> bool:
        before, intervals = self.found.training.class_shares, self.found.class_shares_ci
        if before is None or intervals is None:
            return False
        return any(not low <= before[label] <= high for label, (low, high) in intervals.items())

    @property
    def _is_explained(self) -> bool:
        return all(shift.follows_class_shares for shift in self.found.shifts)


def write_findings(
    path: str | os.PathLike[str],
    found: Findings,
    table: CostTable,
    title: str | None,
    wording: Wording,
) -> None:
    title = title or f"New {wording.rows} against training"
    summary = MonitoringSummary(found, table, wording)
    write_page(path, "monitoring.html", title=title, summary=summary)

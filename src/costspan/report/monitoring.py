"""Put what monitoring found into the words and tables that the terminal and the page share."""

import os
from collections import defaultdict
from dataclasses import dataclass

from costspan.costs import CostTable
from costspan.monitoring.findings import Findings
from costspan.report.html import rendered, write_page
from costspan.report.words import action_names
from costspan.wording import Wording, figure, first_rows, in_turn

_MOST_NAMED, _MOST_ROWS, _MOST_PSI = 3, 30, 5
_FEW_ROWS = 200
_TELLS_NOTHING = 0.5  # The width of an interval for a share.


@dataclass(frozen=True)
class MonitoringSummary:
    """The sentences and tables that sum up the findings."""

    found: Findings
    table: CostTable
    wording: Wording

    @property
    def headline(self) -> str:
        names, have_moved = self.found.shifted, bool(self.found.prediction_shifts)
        if names:
            rest = [f"{len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
            shifted = f"{in_turn(names[:_MOST_NAMED] + rest)} {'have' if names[1:] else 'has'}"
            return f"{shifted} shifted.{' So have the predictions.' * have_moved}"
        if self.found.action_shares is None:
            return f"No column has shifted, but the model refuses these {self.wording.rows}."
        if have_moved:
            return "No column has shifted by much, but the predictions have."
        if self.found.training.action_shares is None:
            return "No column has shifted."
        return "No column has shifted, and nor have the predictions."

    @property
    def compared(self) -> str:
        found = self.found
        were = "was" if found.rows == 1 else "were"
        compared = f"{self.wording.count(found.rows)} {were} compared with training"
        if found.status == "shifted":
            return f"{compared}."
        doubt = " With so few, only a very large change could show." * (found.rows < _FEW_ROWS)
        return f"{compared}, and no change is both large and beyond chance.{doubt}"

    @property
    def estimate(self) -> list[str]:
        """The leading estimate, and the other where that is credible and differs, as sentences."""
        found, wording, before = self.found, self.wording, self.found.training.class_shares
        if not found.by_assumption or before is None:
            return []
        _, shares, cost = found.by_assumption[0]
        label = self.table.pos_label
        if len(shares) > 2:
            label = max(shares, key=lambda label: abs(shares[label].value - before[label]))
        share, low, high = shares[label]
        sentences = [
            f"If the same values still lead to the same outcomes, {share:.1%} of them have the "
            f"class {label!r} (95% interval {low:.1%} to {high:.1%}), against {before[label]:.1%} "
            f"in training. The decisions then cost {wording.per_row(cost.value)} "
            f"({wording.between((cost.low, cost.high))})."
        ]
        other, least, most = found.by_assumption[1].shares[label]
        if found.status == "shifted" and self._suits_class_shares and not least <= share <= most:
            sentences.append(
                f"If instead only the classes' shares have changed, {other:.1%} have it "
                f"({least:.1%} to {most:.1%})."
            )
        return sentences

    @property
    def shifts(self) -> list[list[str]]:
        columns, predictions = (
            [[s.column, s.what, f"{s.training:.1%}", f"{s.now:.1%}"] for s in shifts]
            for shifts in (self.found.shifts, self.found.prediction_shifts)
        )
        rows = [*first_rows(columns, _MOST_ROWS), *predictions]
        return [["Column", "What has moved", "Training", "Now"], *rows] if rows else []

    @property
    def next_steps(self) -> list[str]:
        """What to do about each finding. Columns that call for the same step are named together."""
        found, by_step = self.found, defaultdict(list)
        for shift in found.shifts[:_MOST_ROWS]:
            by_step[shift.next_step].append(shift.column)
        steps = [f"{in_turn(names)}: {step}" for step, names in by_step.items()]
        steps += [f"The predictions: {shift.next_step}" for shift in found.prediction_shifts[:1]]
        if found.action_shares is None:
            steps.append(f"Predict for these {self.wording.rows}, and mend what the error names.")
        if found.shifts or found.prediction_shifts:
            steps.append(
                "If the change is real, only labels can show whether the model still holds. If it "
                f"does not, train it again on recent {self.wording.rows}."
            )
        return steps

    @property
    def figures(self) -> list[list[str]]:
        now, then, wording = self.found, self.found.training, self.wording
        estimates, rows = now.by_assumption, []
        for action, name in action_names(self.table).items() if now.action_shares else ():
            shares = [then.action_shares, *[now.action_shares] * max(len(estimates), 1)]
            rows.append([f"Action: {name}", *(f"{s[action]:.1%}" if s else "" for s in shares)])
        if not estimates or then.class_shares is None:
            return [["", "Training", "Now"], *rows] if rows else []
        for label, share in then.class_shares.items():
            found = (own.shares[label] for own in estimates)
            cells = (
                f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})" for value, low, high in found
            )
            rows.append([f"Class: {label}", f"{share:.1%}", *cells])
        costs = (own.cost for own in estimates)
        cells = (f"{wording.amount(x)} ({figure(low)} to {figure(high)})" for x, low, high in costs)
        before = "" if then.expected_cost is None else wording.amount(then.expected_cost)
        rows.append([f"Expected cost per {wording.row}", before, *cells])
        return [["", "Training", "Now, if the columns moved", "Now, if the classes moved"], *rows]

    @property
    def caveats(self) -> list[str]:
        found = self.found
        if found.action_shares is None:
            rows = self.wording.rows
            return [f"The model refuses these {rows}, so it has no decisions to count."]
        if found.class_shares_ci is None:
            return [
                "The model is not calibrated, so the classes' shares cannot be estimated. Only "
                "labels can show whether the same values still lead to the same outcomes."
            ]
        caveats = [
            "The classes' shares and the cost are estimated without labels, with 95% intervals in "
            "brackets. The first estimate assumes that the same values still lead to the same "
            "outcomes. The second assumes that each class still looks as it did in training, and "
            "that only their shares have changed. Only labels can show whether either holds, so do "
            "not change the model's prevalence on these figures."
        ]
        if not self._suits_class_shares:
            caveats.append(
                "A shift above goes against the second assumption, so do not rely on that "
                "estimate. If the shift is a fault in the data, neither estimate holds."
            )
        elif any(high - low > _TELLS_NOTHING for low, high in found.class_shares_ci.values()):
            caveats.append("The second estimate is so unsure that it tells almost nothing.")
        return caveats

    @property
    def psi(self) -> list[list[str]]:
        """The columns with the largest population stability index."""
        rows = [[name, f"{psi:.3f}"] for name, psi in self.found.psi_by_column.items()]
        return [["Column", "Population stability index"], *first_rows(rows, _MOST_PSI)]

    @property
    def _suits_class_shares(self) -> bool:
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


def findings_html(found: Findings, table: CostTable, wording: Wording) -> str:
    """Return the findings as a notebook shows them, without the page's heading and styles."""
    return rendered("findings.html", summary=MonitoringSummary(found, table, wording))

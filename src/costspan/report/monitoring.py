"""Write the report on new rows whose outcomes are not known yet."""

import os
from collections import defaultdict
from collections.abc import Iterator

from costspan.costs import CostTable
from costspan.monitoring.findings import Findings, mean_probability_of
from costspan.report.document import Document, Section, TextTable
from costspan.report.html import rendered, write_page
from costspan.report.names import Names
from costspan.wording import Wording, first_few, first_rows, in_turn

_MOST_NAMED, _MOST_ROWS, _MOST_PSI = 3, 30, 5
_FEW_ROWS = 200
_TELLS_NOTHING = 0.5  # The width of an interval for a share.


def write_findings(
    path: str | os.PathLike[str],
    found: Findings,
    table: CostTable,
    title: str | None,
    wording: Wording,
) -> None:
    document = monitoring_document(found, Names(table, wording))
    title = title or f"New {wording.rows} against training"
    write_page(path, title=title, document=document, charts={}, sliders=None)


def findings_html(found: Findings, table: CostTable, wording: Wording) -> str:
    """Return the findings as a notebook shows them."""
    return rendered("notebook.html", document=monitoring_document(found, Names(table, wording)))


def monitoring_document(found: Findings, names: Names) -> Document:
    rows = names.wording.rows
    if found.action_shares is None:
        advice = f"The model refuses these {rows}."
    elif found.status == "shifted":
        advice = f"Check these {rows} before you rely on the model."
    else:
        advice = f"These {rows} look like those of training."
    summary = [
        Section("changes", "What has changed", list(_changes(found, names))),
        Section("expected", "What to expect", list(_expectations(found, names))),
        Section("next", "What to do next", list(_next_steps(found, rows))),
    ]
    psi = [[name, f"{psi:.3f}"] for name, psi in found.psi_by_column.items()]
    details = [
        Section("shifts", "All that has shifted", tables=[_shifts_table(found, names)]),
        Section(
            "figures",
            "Actions, outcomes and cost",
            list(_caveats(found, rows)),
            [_figures_table(found, names)],
        ),
        Section(
            "psi",
            "The columns that differ most",
            tables=[[["Column", "Population stability index"], *first_rows(psi, _MOST_PSI)]],
            note="The index is 0 for no change, and is often called large from 0.25. It makes no "
            f"allowance for chance, so with few {rows} it can be high when nothing has shifted.",
        ),
    ]
    return Document(advice, _headline(found), found.status == "shifted", summary, details)


def _headline(found: Findings) -> str:
    columns, have_moved = found.shifted, bool(found.prediction_shifts)
    if columns:
        which = first_few([f"'{name}'" for name in columns], _MOST_NAMED)
        shifted = f"The columns {which} have" if columns[1:] else f"The column {which} has"
        return f"{shifted} shifted since training.{' So have the predictions.' * have_moved}"
    if have_moved:
        return "No column has shifted by much, but the predictions have."
    if found.action_shares is None or found.training.action_shares is None:
        return "No column has shifted."
    return "No column has shifted, and nor have the predictions."


def _changes(found: Findings, names: Names) -> Iterator[str]:
    were = "was" if found.rows == 1 else "were"
    compared = f"{names.wording.count(found.rows)} {were} compared with those of training"
    if found.status == "shifted":
        yield f"{compared}."
    else:
        yield f"{compared}, and no change is both large and beyond chance."
        if found.rows < _FEW_ROWS:
            yield "With so few, only a very large change could show."
    for shift in found.shifts[:_MOST_NAMED]:
        yield (
            f"In '{shift.column}', {shift.now:.1%} of the values are now {shift.what}, against "
            f"{shift.training:.1%} in training."
        )
    for shift in found.prediction_shifts[:_MOST_NAMED]:
        what = _renamed(shift.what, names)
        verb = "rose" if shift.now > shift.training else "fell"
        yield f"The {what} {verb} from {shift.training:.1%} to {shift.now:.1%}."


def _renamed(what: str, names: Names) -> str:
    """Call the class in the description of a shift by the user's name for it."""
    for label, name in names.classes.items():
        if what == mean_probability_of(label):
            return mean_probability_of(name)
    return what


def _expectations(found: Findings, names: Names) -> Iterator[str]:
    """Give the leading estimate, and the other one where that is credible and differs."""
    wording, before = names.wording, found.training.class_shares
    if not found.by_assumption or before is None:
        yield f"Nothing can be estimated until the outcomes of these {wording.rows} are known."
        return
    _, shares, cost = found.by_assumption[0]
    label = names.table.pos_label
    if len(shares) > 2:
        label = max(shares, key=lambda label: abs(shares[label].value - before[label]))
    share, low, high = shares[label]
    yield (
        f"If the same values still lead to the same outcomes, {share:.1%} of them will have "
        f"{names.outcome(label)} (95% interval {low:.1%} to {high:.1%}), against "
        f"{before[label]:.1%} in training."
    )
    then = found.training.expected_cost
    yield (
        f"The decisions then cost {wording.per_row(cost.value)} "
        f"({wording.between((cost.low, cost.high))})"
        f"{'' if then is None else f', against {wording.amount(then)} in training'}."
    )
    other, least, most = found.by_assumption[1].shares[label]
    if found.status == "shifted" and _suits_class_shares(found) and not least <= share <= most:
        yield (
            f"If instead only the mix of outcomes has changed, {other:.1%} will have it "
            f"({least:.1%} to {most:.1%})."
        )


def _next_steps(found: Findings, rows: str) -> Iterator[str]:
    """Say what to do about each finding. Columns that call for the same step are named together."""
    by_step = defaultdict(list)
    for shift in found.shifts[:_MOST_ROWS]:
        by_step[shift.next_step].append(f"'{shift.column}'")
    for step, columns in by_step.items():
        yield f"For {in_turn(columns)}: {step}"
    for shift in found.prediction_shifts[:1]:
        yield f"For the predictions: {shift.next_step}"
    if found.action_shares is None:
        yield f"Predict for these {rows}, and fix the fault that the error names."
    if found.shifts or found.prediction_shifts:
        yield (
            "If the change is real, only the true outcomes can show whether the model still holds. "
            f"If it does not, train it again on recent {rows}."
        )
    elif found.status == "steady":
        yield (
            "Nothing needs fixing now. Test the model again once the outcomes are known, since "
            "this check cannot see a change in what leads to them."
        )


def _shifts_table(found: Findings, names: Names) -> TextTable:
    columns, predictions = (
        [[s.column, _renamed(s.what, names), f"{s.training:.1%}", f"{s.now:.1%}"] for s in shifts]
        for shifts in (found.shifts, found.prediction_shifts)
    )
    rows = [*first_rows(columns, _MOST_ROWS), *predictions]
    return [["Column", "What has moved", "Training", "Now"], *rows] if rows else []


def _figures_table(found: Findings, names: Names) -> TextTable:
    then, estimates, wording, rows = found.training, found.by_assumption, names.wording, []
    for index, name in names.actions.items() if found.action_shares else ():
        action = names.table.actions.tolist()[index]
        shares = [then.action_shares, *[found.action_shares] * max(len(estimates), 1)]
        rows.append([f"Action '{name}'", *(f"{own[action]:.1%}" if own else "" for own in shares)])
    if not estimates or then.class_shares is None:
        return [["Figure", "Training", "Now"], *rows] if rows else []
    for label, share in then.class_shares.items():
        estimated = (own.shares[label] for own in estimates)
        cells = (f"{value:.1%} ({low:.1%} to {high:.1%})" for value, low, high in estimated)
        rows.append([f"Outcome '{names.classes[label]}'", f"{share:.1%}", *cells])
    costs = (own.cost for own in estimates)
    cells = (
        f"{wording.amount(cost)} ({wording.between((low, high))})" for cost, low, high in costs
    )
    before = "" if then.expected_cost is None else wording.amount(then.expected_cost)
    rows.append([f"Expected cost per {wording.row}", before, *cells])
    return [["Figure", "Training", "Now, by the first assumption", "Now, by the second"], *rows]


def _caveats(found: Findings, rows: str) -> Iterator[str]:
    if found.action_shares is None:
        yield f"The model refuses these {rows}, so it has no decisions to count."
    elif found.class_shares_ci is None:
        yield "The model is not calibrated, so the shares of the outcomes cannot be estimated."
    else:
        yield "The outcomes and the cost are estimates, with 95% intervals in brackets."
        yield "The first assumption is that the same values still lead to the same outcomes."
        yield (
            f"The second is that {rows} with each outcome still look as they did in training, and "
            "that only the mix of outcomes has changed."
        )
        yield (
            "Only the true outcomes can show whether either holds, so do not change the model's "
            "prevalence on these figures."
        )
        if not _suits_class_shares(found):
            yield (
                "A shift above goes against the second assumption, so do not rely on that "
                "estimate. If the shift is a fault in the data, neither estimate holds."
            )
        elif any(high - low > _TELLS_NOTHING for low, high in found.class_shares_ci.values()):
            yield "The second estimate is so unsure that it tells almost nothing."


def _suits_class_shares(found: Findings) -> bool:
    return all(shift.follows_class_shares for shift in found.shifts)

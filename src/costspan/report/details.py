"""Assemble an estimate's report, and write the sections of evidence that follow its summary."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from costspan.evaluation.alternatives import Against
from costspan.evaluation.basis import ColumnImportance
from costspan.report import effects, limits, segments, summary, unknowns
from costspan.report.document import Document, Section
from costspan.report.view import EstimateView, system_phrase
from costspan.report.words import limits_sentences, unknowns_sentences
from costspan.wording import figure, first_few, first_rows, percent, rows_figure

_MOST_COLUMNS = 60


def estimate_document(
    view: EstimateView,
    by_column: Mapping[str, Sequence[segments.Segment]],
    importances: Sequence[ColumnImportance],
) -> Document:
    """Write the report. ``by_column`` has the segments to show, under what divides them."""
    unequal = {name: segments.unequal_errors(view, name, own) for name, own in by_column.items()}
    is_warning = view.estimate.verdict != "use"
    if_used = summary.worth_more(view) if is_warning else []
    details = [
        _alternatives(view),
        Section("if-used", "If the model is used all the same", if_used),
        _outcomes(view),
        *(
            segments.section(view, index, name, own, unequal[name])
            for index, (name, own) in enumerate(by_column.items())
        ),
        effects.section(view),
        limits.section(view),
        unknowns.section(view),
        _columns(view, importances),
        Section("test", "How the model was tested", list(_test(view))),
    ]
    first = summary.sections(view, [*chain.from_iterable(unequal.values())])
    notices = Section("notices", "Notices", view.estimate.notices)
    return Document(summary.advice(view), summary.reason(view), is_warning, first, details, notices)


def inputs(view: EstimateView) -> Section:
    """Say which data, costs and limits went in, so that the reader can check them."""
    basis, wording = view.basis, view.wording
    sentences = [
        " ".join(basis.facts or [f"{basis.rows.describe(wording.rows, view.names.classes)}."]),
        *unknowns_sentences(basis.table.stated, basis.prevalence, wording),
        *limits_sentences(basis.limits, wording),
    ]
    named = [
        f"{label} is '{name}'" for label, name in view.names.classes.items() if name != str(label)
    ]
    left_out = [f"{name} ({why})" for name, why in basis.ignored.items()]
    lists = {
        "Among the labels, ": named,
        "Columns used: ": basis.features,
        "Columns left out: ": left_out,
    }
    sentences += [f"{lead}{first_few(own, _MOST_COLUMNS)}." for lead, own in lists.items() if own]
    header = ["Action", *(f"Cost if '{name}'" for name in view.names.classes.values())]
    cells = basis.table.cells
    rows = [[name, *(own.text for own in cells[k])] for k, name in view.names.actions.items()]
    return Section("inputs", "What went in", sentences, [[header, *rows]])


def _alternatives(view: EstimateView) -> Section:
    """Tabulate what the model saves against each alternative. Equal ones are listed once."""
    rows: dict[str, list[str]] = {}
    for other in view.basis.advice.alternatives:
        name = view.alternative(other) + " (breaks a limit)" * (not other.keeps_limits)
        name += f" (tested on the {other.rows:,} new to both)" if other.rows else ""
        amounts = view.total(other.cost), view.total(other.saving)
        rows.setdefault(name, [name, *amounts, view.between(other.low, other.high)])
    header = ["Alternative", f"Cost on {view.period}", "The model saves", "95% interval"]
    return Section(
        "alternatives",
        "What else could be done",
        [_against(view, *system) for system in view.basis.other_systems.items()],
        [[header, *rows.values()]],
        f"Each alternative is tested on the same {view.wording.rows} as the model, at the assumed "
        "costs. A negative saving means that it is cheaper than the model.",
    )


def _against(view: EstimateView, name: str, other: Against) -> str:
    """Say how the model compares with another system."""
    (low, high), name, rows = other.ci, system_phrase(name), view.wording.rows
    doubt = ", though that may be chance" * (low <= 0 <= high)
    effect = (
        f"{'save' if other.difference >= 0 else 'lose'} about {view.total(abs(other.difference))}"
    )
    sentences = [f"Switching from {name} to the model would {effect}{doubt}."]
    if other.rows:
        sentences.append(f"That was tested on the {other.rows:,} that are new to both models.")
    if other.read_as == "scores":
        sentences.append(f"Its scores were turned into decisions by a rule made on other {rows}.")
    if other.read_as == "model":
        sentences.append(f"It would change {percent(other.changed)} of the decisions.")
    if not other.keeps_limits:
        sentences.append("That system breaks a limit, so it does not count in the advice.")
    if other.implied_ratio is not None:
        sentences.append(
            f"The model would flag as many {rows} if a miss cost {figure(other.implied_ratio)} "
            "times a false alarm."
        )
    return " ".join(sentences)


def _outcomes(view: EstimateView) -> Section:
    """Tabulate the rows of each class that get each action."""
    names, counts = view.names, view.action_counts
    by_action = list(view.estimate.outcomes.values())
    scale = view.estimate.volume / view.basis.size.sum()
    rows = [
        [name, f"{counts[action]:,}", *(rows_figure(n * scale) for n in by_action[action].values())]
        for action, name in names.actions.items()
    ]
    header = [
        "Action",
        f"Of {view.period}",
        *(f"Outcome '{own}'" for own in names.classes.values()),
    ]
    return Section("outcomes", "Who gets which action", tables=[[header, *rows]])


def _columns(view: EstimateView, importances: Sequence[ColumnImportance]) -> Section:
    """Say which columns the decisions and their cost rely on."""
    if not importances:
        return Section("columns", "")
    best, volume = importances[0], view.estimate.volume
    sentence = "The cost does not rest on any one column."
    if best.worth > 0:
        doubt = "" if best.low > 0 else ", though that may be chance"
        sentence = (
            f"The model relies most on '{best.column}'. With that column hidden, its decisions "
            f"would cost {view.total(best.worth)} more{doubt}. A model trained without it may "
            "lose far less."
        )
    rows = [
        [name, view.total(worth), view.between(low, high), rows_figure(changes * volume)]
        for name, worth, low, high, changes in importances
    ]
    header = ["Column", "Extra cost if hidden", "95% interval", "Decisions that would change"]
    note = (
        f"The amounts are for {view.period}, and do not add up. They are not what collecting a "
        "column is worth, since other columns may tell a new model much the same."
    )
    table = [header, *first_rows(rows)]
    return Section("columns", "What the model relies on", [sentence], [table], note)


def _test(view: EstimateView) -> Iterator[str]:
    """Say which rows the figures rest on, and give the figures that a validator asks for."""
    estimate, wording, at = view.estimate, view.wording, view.estimate.central
    unseen = " that it had not seen" * (estimate.rows_seen_in_training == 0)
    yield f"It was tested on {wording.count(estimate.profile.rows)}{unseen} ({estimate.scheme})."
    if history := estimate.held_out.rows.history:
        yield (
            f"Costs are counted on the {history.has_true_label.sum():,} that got "
            f"{history.observed_under!r}, since only their labels show the true class."
        )
    yield f"Its decisions cost {wording.per_row(at.cost)} (95% interval {wording.between(at.ci)})."
    yield from _recall_and_precision(view)
    if found := estimate.calibration:
        sentence = (
            f"The probabilities have a Brier score of {figure(found.brier)} (lower is better)"
        )
        if found.slope is not None:
            sentence += f", a calibration slope of {found.slope:.2f} (ideally 1)"
        if found.intercept is not None:
            sentence += f", and a calibration intercept of {found.intercept:z.2f} (ideally 0)"
        yield f"{sentence}."


def _recall_and_precision(view: EstimateView) -> Iterator[str]:
    estimate, table = view.estimate, view.basis.table
    if (counts := estimate.counts) is None:
        return
    label, action = view.names.classes[table.pos_label], view.names.actions[table.preference[1]]
    get = "are flagged" if table.only_flags else f"get '{action}'"
    recall = f"Recall, the share of '{label}' that {get}"
    precision = f"Precision, the share of '{label}' among those that {get}"
    for name, share, ci in (
        (recall, counts.recall, estimate.recall_ci),
        (precision, counts.precision, estimate.precision_ci),
    ):
        if share is not None and ci is not None:
            yield f"{name}, is {share:.1%} (95% interval {ci[0]:.1%} to {ci[1]:.1%})."

"""Write the first screen of an estimate's report, for a reader who knows no statistics."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from costspan.arrays import Label
from costspan.evaluation.alternatives import BUILT_IN
from costspan.evaluation.error_rates import ErrorRate
from costspan.report import effects, limits, unknowns
from costspan.report.document import Bar, Section
from costspan.report.view import EstimateView
from costspan.wording import in_turn, percent, percents, rows_figure

_MOST_ERRORS, _MOST_ACTIONS = 4, 6


def advice(view: EstimateView) -> str:
    """Write the verdict as something to do."""
    basis, verdict = view.basis, view.estimate.verdict
    doubt, obstacle = basis.advice.doubt, basis.advice.obstacle
    if verdict == "suspect" and (basis.leaks or doubt):
        return "Check the data before you trust these figures."
    if verdict == "suspect":
        return f"Test the model on new {view.wording.rows} first."
    if verdict == "promise_broken":
        return "The model breaks its promise."
    if doubt:
        return "Do not rely on the model yet."
    if obstacle is None:
        return "Use the model."
    if obstacle.name not in BUILT_IN:
        return f"Keep {view.alternative(obstacle)}{' for now' * (obstacle.high >= 0)}."
    return "Do not rely on the model yet." if obstacle.saving > 0 else "Do not use the model."


def reason(view: EstimateView) -> str:
    """Give the reason for the advice, and any measured effect that undermines it."""
    return " ".join([*_grounds(view), *view.basis.contradictions])


def sections(view: EstimateView, unequal_errors: Sequence[str]) -> list[Section]:
    """Answer the questions of the person who decides. ``unequal_errors`` are about segments."""
    is_worth_using = view.estimate.verdict == "use"
    return [
        _plan(view),
        _saving(view),
        Section("certainty", "How sure that is", list(_certainty(view))),
        _errors(view, unequal_errors[:1]),
        Section("next", "What to do next", [_next_step(view)]),
        Section("effect", "What the actions did", effects.headlines(view)),
        Section("more", "What would be worth more", worth_more(view) if is_worth_using else []),
        Section("assumptions", "What was assumed", list(_assumptions(view))),
    ]


def worth_more(view: EstimateView) -> list[str]:
    """Say what more room under the limits would save, and what finding out a cost would."""
    return [*limits.more_room(view), *unknowns.finding_out(view)]


def _grounds(view: EstimateView) -> Iterator[str]:
    basis, found = view.basis, view.basis.advice
    if found.doubt:
        yield found.doubt.sentence
    elif found.verdict == "suspect":
        for name in list(basis.leaks)[:1]:
            yield (
                f"The column '{name}' alone all but gives the outcome away, which usually means "
                "that it is filled in after the outcome is known."
            )
        if basis.overlap and basis.overlap.rows:
            yield basis.overlap.sentence(len(basis.size), view.wording.rows)
    elif found.verdict == "promise_broken":
        yield from (limits.tested_promise(view, rate) for rate in found.rates if rate.is_broken)
    elif found.best is None:
        yield "No alternative can keep to the limits."
    elif (obstacle := found.obstacle) is None:
        which = " that keeps to the limits" * (len(found.allowed) < len(found.alternatives))
        yield f"It costs less than every alternative{which}, by more than chance would explain."
    else:
        other = view.alternative(obstacle)
        # A cautious criterion may do better elsewhere in the range.
        model = "The model" if basis.criterion == "expected" else "At the assumed costs, the model"
        if obstacle.high < 0:
            yield f"{model} costs more than {other}, by more than chance would explain."
        elif obstacle.saving > 0:
            yield f"{model} costs less than {other}, but the difference may be chance."
        else:
            yield f"{model} costs no less than {other}."


def _plan(view: EstimateView) -> Section:
    names, counts, volume = view.names, view.action_counts, view.estimate.volume
    commonest = sorted(counts, key=lambda action: -counts[action])[:_MOST_ACTIONS]
    shown = {names.actions[action]: counts[action] for action in counts if action in commonest}
    if names.table.only_flags:
        positive = names.classes[names.table.pos_label]
        plan = f"flag {shown['flag']:,} as possibly '{positive}', and pass {shown['pass']:,}"
    else:
        parts = [f"'{name}' for {count:,}" for name, count in shown.items()]
        if rest := volume - sum(shown.values()):
            parts.append(f"other actions for {rest:,}")
        plan = f"choose {in_turn(parts)}"
    bars = [Bar(name, count / volume, percent(count / volume)) for name, count in shown.items()]
    sentence = f"Of {view.period}, it would {plan}."
    return Section("plan", "What the model does", [sentence], bars=bars)


def _saving(view: EstimateView) -> Section:
    estimate, best = view.estimate, view.basis.advice.best
    own = f"Its decisions cost {view.total(estimate.central.cost)}"
    if best is None:
        sentence = "No alternative keeps to the limits, so there is no saving to state."
        return Section("saving", "What it saves", [sentence, f"{own} on {view.period}."])
    amount = view.total(abs(best.saving))
    verb = "saves" if estimate.verdict == "use" else "loses" if best.saving < 0 else "seems to save"
    against = f"against the best alternative, which is {view.alternative(best)}"
    sentences = [f"It {verb} {amount} on {view.period}, {against}."]
    if not best.rows:  # A model that was compared on fewer rows has a cost for those alone.
        # Once some costs are gains, zero is no floor, and a percentage would mean nothing.
        terms = view.basis.table.uncertainty.central_terms
        has_percentage = (
            estimate.verdict == "use" and view.basis.realised.outcomes.at(terms).min() >= 0
        )
        less = f", which is {percent(best.saving / best.cost)} less" if has_percentage else ""
        sentences.append(f"{own} instead of {view.total(best.cost)}{less}.")
    return Section("saving", "What it saves", sentences, key_phrases=[amount])


def _certainty(view: EstimateView) -> Iterator[str]:
    """Say how far chance may move the saving, and how far the unknowns may."""
    best, verdict = view.basis.advice.best, view.estimate.verdict
    if verdict == "suspect":
        yield "The real saving may be far smaller, since the test may have been too easy."
    if best is None:
        result = f"the cost is {view.between(*view.estimate.central.ci)}"
    elif best.low >= 0:
        result = f"the saving is {view.between(best.low, best.high)}"
    elif best.high <= 0:
        result = f"the loss is {view.between(-best.high, -best.low)}"
    else:
        ends = f"a loss of {view.total(-best.low)} to a saving of {view.total(best.high)}"
        result = f"the result may be anything from {ends}"
    yield f"Allowing for chance, {result} (a 95% interval)."
    yield from unknowns.moving_saving(view)
    uncertainty = view.basis.table.uncertainty
    if verdict == "use" and view.allowed_rules and not uncertainty.is_exact:
        differences = np.array(list(view.allowed_rules.values())) - view.basis.realised.own
        savings = uncertainty.lowest(differences.T)
        least, other = float(savings.min()), list(view.allowed_rules)[savings.argmin()]
        worst = "At the least favourable costs in your ranges"
        if least >= 0:
            yield f"{worst}, the model still saves {view.total(least)}."
        else:
            yield f"{worst}, {other} would be cheaper by {view.total(-least)}."


def _errors(view: EstimateView, unequal_errors: Sequence[str]) -> Section:
    """Count the gravest error, with its interval, and the others that cost most in all."""
    errors, names = view.errors, view.names
    shown = errors[:1] + sorted(errors[1:], key=lambda error: -error.cost)[: _MOST_ERRORS - 1]
    by_class: dict[Label, list[ErrorRate]] = defaultdict(list)
    for error in filter(shown.__contains__, errors):
        by_class[error.label].append(error)

    def count(error: ErrorRate) -> str:
        return (
            f"{names.verb([names.index_of(error.action)], error.label)} {rows_figure(error.rows)}"
        )

    def count_and_rate(error: ErrorRate) -> str:
        if error is not errors[0]:
            return f"{count(error)} ({percent(error.rate)})"
        rate, low, high = percents(error.rate, error.low, error.high)
        return f"{count(error)} ({rate}; 95% interval {low} to {high})"

    sentences = [
        f"Of {view.wording.count(own[0].class_rows)} with {names.outcome(label)}, it would "
        f"{in_turn(map(count_and_rate, own))}."
        for label, own in by_class.items()
    ]
    if any(error.rows and error not in shown for error in errors):
        sentences.append("It makes other kinds of error too, which the tables below count.")
    counts = [count(error) for own in by_class.values() for error in own]
    rates = view.basis.advice.rates
    sentences += [f"{limits.promise(view, rate)}." for rate in rates if not rate.is_broken]
    sentences += unequal_errors
    sentences = sentences or ["On average no action costs more than another, so none is an error."]
    return Section("errors", "What goes wrong", sentences, key_phrases=counts)


def _next_step(view: EstimateView) -> str:
    basis, rows = view.basis, view.wording.rows
    verdict, obstacle = basis.advice.verdict, basis.advice.obstacle
    if basis.contradictions and verdict != "suspect":
        return "Put the measured range into the costs, and test the model again."
    if basis.advice.doubt:
        return "Have an analyst settle the doubt at the top, and then test the model again."
    if verdict == "suspect" and basis.leaks:
        columns = in_turn(f"'{name}'" for name in basis.leaks)
        return (
            f"Find out whether you know {columns} at the moment of deciding. Leave out what you "
            "do not know then, and train the model again."
        )
    if verdict == "suspect":
        return f"Test the model again on {rows} that were not used to train it."
    if verdict == "promise_broken":
        return f"Do not rely on the promise. Train the model again on recent {rows}."
    if obstacle is None:
        later = f"once the outcomes of new {rows} are known"
        return f"Decide with the model, and test it again {later}."
    more = f"more {rows}, or more" if obstacle.high > 0 else "more"
    verb = "go by the alternative, which is" if obstacle.name in BUILT_IN else "stay with"
    return (
        f"For now, {verb} {view.alternative(obstacle)}. Train again when you have {more} facts "
        f"about each {view.wording.row}."
    )


def _assumptions(view: EstimateView) -> Iterator[str]:
    estimate, names, rows = view.estimate, view.names, view.wording.rows
    yield from unknowns.assumed_costs(view)
    alike = f"New {rows} are like the {estimate.profile.rows:,} that were tested"
    if estimate.prevalence is not None and len(names.classes) == 2:
        share = np.average(view.basis.realised.rows.positive, weights=view.basis.size)
        alike += f", except that {percent(share)} have {names.outcome(names.table.pos_label)}"
    elif estimate.prevalence is not None:
        alike += ", except that the outcomes have the shares that you gave"
    yield f"{alike}."
    if not estimate.refitted and not view.basis.rows.history:
        yield "No past action changed an outcome, or kept one from being known."
    if count := len(estimate.notices):
        yield f"See the {'notice' if count == 1 else f'{count} notices'} on these figures too."

"""Say which values the uncertain costs were given, and what finding them out would be worth."""

from collections.abc import Iterator

import numpy as np

from costspan.costs.arguments import own_name
from costspan.costs.stated import FOUR_CELLS
from costspan.report.document import Section, TextTable
from costspan.report.view import EstimateView
from costspan.wording import first_rows, in_turn, percent

_WORTH_FINDING_OUT = 0.01  # The mean saving, as a share of what the errors cost.
_MOST_NAMED = 4


def assumed_costs(view: EstimateView) -> Iterator[str]:
    """State the costs of two plain errors, and the value that each unknown was given."""
    table, names = view.basis.table, view.names

    def assumed(name: str) -> str:
        cost = table.unknowns[name]
        within = f" (range {_range(view, name)})" if cost.low < cost.high else ""
        return names.value(name, cost.centre) + within

    shown = list(table.shown(table.uncertainty.centre))
    if table.only_flags:
        cells = {
            own_name(cell): table.stated.cell(*FOUR_CELLS[cell]) for cell in ("fn_cost", "fp_cost")
        }
        miss, alarm = (assumed(k) if k in table.unknowns else own.text for k, own in cells.items())
        shown = [name for name in shown if name not in cells]
        yield f"A miss costs {miss}, and a false alarm costs {alarm}."
    if len(shown) > _MOST_NAMED:
        yield f"Each of the {len(shown)} uncertain figures in the costs has its average value."
    elif shown:
        values = in_turn(f"{names.unknown(name)} as {assumed(name)}" for name in shown)
        yield f"The figures take {values}."
    elif not table.only_flags:
        yield "Each action costs exactly what was given for it."


def moving_saving(view: EstimateView) -> Iterator[str]:
    """Say how the saving moves with the unknown that moves it most."""
    ends = {
        own.unknown: (own.saving_low, own.saving_high)
        for own in view.basis.unknowns
        if own.saving_low is not None and own.saving_high is not None
    }
    name = max(ends, key=lambda name: np.ptp(ends[name]), default=None)
    if name is None:
        return
    results = [f"{'loses' if own < 0 else 'saves'} {view.total(abs(own))}" for own in ends[name]]
    if results[0] != results[1]:
        (low, high), phrase = _ends(view, name), view.names.unknown(name)
        yield f"It {results[0]} if {phrase} is {low}, and {results[1]} if that is {high}."


def finding_out(view: EstimateView) -> Iterator[str]:
    """Say whether it would pay to find out an unknown, and which."""
    estimate, realised = view.estimate, view.basis.realised
    if view.basis.table.uncertainty.is_exact or (evpi := estimate.evpi) is None:
        return
    first, *others = view.basis.unknowns
    name = view.names.unknown(first.unknown)
    knowing = f"Knowing {'every cost' if others else name} exactly"
    if realised.expectations is None:
        yield (
            f"{knowing}, and moving this model's threshold, is expected to save "
            f"{view.total(evpi)} more. Training for that cost might save more still."
        )
    elif not evpi and not estimate.share_depending_on_cost:
        yield f"{knowing} would change no decision."
    elif evpi <= _WORTH_FINDING_OUT * realised.avoidable:
        yield f"{knowing} would save only about {view.total(evpi)} more."
    elif others and first.expected:
        yield (
            f"The figure most worth finding out is {name}, which is expected to save "
            f"{view.total(first.expected)} more."
        )
    else:
        yield f"{knowing} may be worthwhile, since it is expected to save {view.total(evpi)} more."


def section(view: EstimateView) -> Section:
    note = (
        '"Worth finding out" is what adjusting the decisions to the true value is expected to '
        "save, on average over its range. The savings at the two ends are those of the present "
        "decisions, against the best alternative."
    )
    table = _table(view)
    heading = "What depends on the uncertain costs"
    return Section("unknowns", heading, list(_details(view)), [table], note if table else "")


def _details(view: EstimateView) -> Iterator[str]:
    estimate = view.estimate
    if view.basis.table.uncertainty.is_exact:
        yield "No cost was given as a range. Give one to see what depends on it."
        return
    if estimate.evpi is None:
        yield (
            "The model gives no calibrated probabilities, so what finding out the costs would save "
            "cannot be estimated."
        )
    elif len(view.basis.unknowns) > 1 and estimate.evpi:
        yield f"Knowing all of them is expected to save {view.total(estimate.evpi)} more."
    if share := estimate.share_depending_on_cost:
        some = f"{'' if view.basis.realised.allocator is None else 'at least '}{percent(share)}"
        yield f"For {some} of the {view.wording.rows}, the best action changes within your ranges."
    low, high = (view.total(at.cost) for at in (estimate.low, estimate.high))
    if low != high:
        yield f"Within your ranges, the present decisions cost from {low} to {high}."
    if price := estimate.price_of_criterion:
        yield (
            f"Deciding cautiously, by the criterion '{view.basis.criterion}', is expected to cost "
            f"{view.total(price)} more than deciding for the assumed costs. That is not part of "
            "what finding out would save."
        )


def _table(view: EstimateView) -> TextTable:
    rows = [
        [
            view.names.unknown(name, in_sentence=False),
            _range(view, name),
            *("" if amount is None else view.total(amount) for amount in (mean, low, high)),
        ]
        for name, mean, _, low, high in view.basis.unknowns
    ]
    header = [
        "Uncertain figure",
        "Range",
        "Worth finding out",
        "Saving at low end",
        "Saving at high end",
    ]
    return [header, *first_rows(rows)] if rows else []


def _ends(view: EstimateView, name: str) -> tuple[str, str]:
    cost = view.basis.table.unknowns[name]
    return view.names.value(name, cost.low), view.names.value(name, cost.high)


def _range(view: EstimateView, name: str) -> str:
    return " to ".join(_ends(view, name))

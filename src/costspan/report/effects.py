"""Put into words what past actions did to the outcomes, and what the control group cost."""

from collections.abc import Iterator

from costspan.evaluation.effects import Effect
from costspan.exceptions import by_interface
from costspan.io.history import labels_assumption
from costspan.report.document import Section
from costspan.report.view import EstimateView
from costspan.wording import Wording, percent, percents, range_ends


def headlines(view: EstimateView) -> list[str]:
    """Say by how much each action changes the outcome that it is meant to change."""
    return [_prevented(view, effect) for effect in _worth_stating(view)]


def section(view: EstimateView) -> Section:
    return Section("effects", "What past actions did", list(_details(view)))


def control_sentence(rows: int, cost: float | None, action: object, wording: Wording) -> str:
    """Say how large a control group is and, if that is known, what it is expected to cost."""
    size = f"Control group: {wording.count(rows)} got {action!r} by a random draw."
    if cost is None:
        return size
    return f"{size} In all, that is expected to cost {wording.amount(cost)} in lost savings."


def _worth_stating(view: EstimateView) -> list[Effect]:
    """List each action's effects that an unknown stands for, or else its clearest gain."""
    by_action = dict[object, list[Effect]]()
    for effect in view.basis.effects:
        if effect.low is not None:
            by_action.setdefault(effect.action, []).append(effect)
    return [
        effect
        for own in by_action.values()
        for effect in [e for e in own if e.unknown]
        or [e for e in own if e.low and e.low > 0]
        or [e for e in own if e.label == view.basis.table.pos_label]
    ]


def _action(view: EstimateView, effect: Effect) -> str:
    return f"'{view.names.actions[view.names.index_of(effect.action)]}'"


def _prevented(view: EstimateView, effect: Effect) -> str:
    assert effect.prevented is not None and effect.low is not None and effect.high is not None
    doubt = ", which may be chance" * (effect.low <= 0 <= effect.high)
    way, shares = "less", (effect.prevented, effect.low, effect.high)
    if effect.prevented < 0:
        way, shares = "more", (-effect.prevented, -effect.high, -effect.low)
    share, low, high = percents(*shares)
    return (
        f"The action {_action(view, effect)} makes {view.names.outcome(effect.label)} {share} "
        f"{way} frequent (95% interval {low} to {high}){doubt}."
    )


def _details(view: EstimateView) -> Iterator[str]:
    estimate, history = view.estimate, view.basis.rows.history
    for effect in _worth_stating(view):
        yield (
            f"Among comparable {view.wording.rows}, {percent(effect.share_without)} had "
            f"{view.names.outcome(effect.label)} without {_action(view, effect)}, and "
            f"{percent(effect.share_with)} with it. {_as_unknown(effect)}"
        )
        yield _in_each_half(view, effect)
    if (saving := view.basis.saving_as_measured) is not None:
        yield (
            "At the middle of what was measured, these decisions "
            f"{'lose' if saving < 0 else 'save'} {view.total(abs(saving))} on {view.period}, "
            "against doing nothing."
        )
    if history and estimate.control_group:
        yield control_sentence(*estimate.control_group, history.observed_under, view.wording)
    if not (estimate.refitted or history or labels_assumption() in estimate.notices):
        yield labels_assumption()


def _in_each_half(view: EstimateView, effect: Effect) -> str:
    halves = f"{view.wording.rows} that are more and less likely to have that outcome"
    if effect.likelier is None or effect.less_likely is None:
        return f"There are too few to tell whether the effect differs between {halves}."
    shares = f"{percent(effect.likelier)} against {percent(effect.less_likely)}"
    if effect.differs:
        return (
            f"The effect clearly differs between {halves} ({shares}). The costs assume that "
            "it does not, so the decisions may favour the wrong ones."
        )
    return f"The effect does not clearly differ between {halves} ({shares})."


def _as_unknown(effect: Effect) -> str:
    """Write the measured range as the user would pass it on."""
    assert effect.range is not None
    (low, high), name = range_ends(*effect.range), effect.unknown or "NAME"
    given = by_interface(
        python=f"unknowns={{{name!r}: ({low}, {high})}}",
        command_line=f"--unknown {name}={low}:{high}",
    )
    if effect.unknown:
        return f"To decide for that, give {given} from now on."
    return f"If an unknown of the costs stands for the share prevented, give {given} from now on."

"""Put into words what past actions did to the labels, and what the control group cost."""

from dataclasses import dataclass

from costspan.evaluation.effects import Effect
from costspan.evaluation.figures import EstimateFigures
from costspan.exceptions import by_interface
from costspan.io.history import labels_assumption
from costspan.wording import Wording, percent, range_ends


@dataclass(frozen=True)
class EffectsSummary:
    """The sentences about the actions that the rows really got."""

    estimate: EstimateFigures
    wording: Wording

    def sentences(self) -> list[str]:
        """Return a paragraph for each effect that is worth stating, and one for a control group."""
        return [*map(self._paragraph, self._stated), *self._as_measured(), *self._control_group()]

    @property
    def assumption(self) -> list[str]:
        """What an evaluation without ``taken`` assumes, unless a notice says that already."""
        estimate, sentence = self.estimate, labels_assumption()
        is_silent = estimate.refitted or estimate.basis.rows.history or sentence in estimate.notices
        return [] if is_silent else [sentence]

    @property
    def _stated(self) -> list[Effect]:
        """For each action, its effects that an unknown stands for, or else its clearest gain."""
        table, by_action = self.estimate.basis.table, dict[object, list[Effect]]()
        for effect in self.estimate.basis.effects:
            if effect.low is not None:
                by_action.setdefault(effect.action, []).append(effect)
        return [
            effect
            for own in by_action.values()
            for effect in [e for e in own if e.unknown]
            or [e for e in own if e.low and e.low > 0]
            or [e for e in own if e.label == table.pos_label]
        ]

    def _paragraph(self, effect: Effect) -> str:
        assert effect.prevented is not None and effect.low is not None and effect.high is not None
        interval = f"95% interval {percent(effect.low)} to {percent(effect.high)}"
        doubt = ", which may be chance" * (effect.low <= 0 <= effect.high)
        return (
            f"Measured effect of {effect.action!r}: among comparable {self.wording.rows}, "
            f"{percent(effect.share_without)} had the label {effect.label!r} without it, and "
            f"{percent(effect.share_with)} with it. The share that it prevents is "
            f"{percent(effect.prevented)} ({interval}){doubt}. {_as_unknown(effect)} "
            f"{self._in_each_half(effect)}"
        ).rstrip()

    def _in_each_half(self, effect: Effect) -> str:
        halves = f"{self.wording.rows} that are more and less likely to have that label"
        if effect.likelier is None or effect.less_likely is None:
            return f"There are too few to tell whether the effect differs between {halves}."
        shares = f"{percent(effect.likelier)} against {percent(effect.less_likely)}"
        if effect.differs:
            return (
                f"The effect clearly differs between {halves} ({shares}). The costs assume that "
                "it does not, so the decisions may favour the wrong ones."
            )
        return f"The effect does not clearly differ between {halves} ({shares})."

    def _as_measured(self) -> list[str]:
        """Say what the same decisions save if their unknowns are as they were measured."""
        basis = self.estimate.basis
        if (saving := basis.saving_as_measured) is None:
            return []
        amount = self.wording.amount(abs(saving) * basis.volume)
        return [
            "At the middle of what was measured, these decisions "
            f"{'lose' if saving < 0 else 'save'} {amount} on {self.wording.count(basis.volume)}, "
            "against doing nothing."
        ]

    def _control_group(self) -> list[str]:
        group, history = self.estimate.control_group, self.estimate.basis.rows.history
        if group is None or history is None:
            return []
        return [control_sentence(*group, history.observed_under, self.wording)]


def control_sentence(rows: int, cost: float | None, action: object, wording: Wording) -> str:
    """Say how large a control group is and, if that is known, what it is expected to cost."""
    size = f"Control group: {wording.count(rows)} got {action!r} by a random draw."
    if cost is None:
        return size
    return f"{size} In all, that is expected to cost {wording.amount(cost)} in lost savings."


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
    return f"If an unknown of the costs stands for that share, give {given} from now on."

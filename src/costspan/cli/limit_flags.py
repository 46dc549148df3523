"""The flags that put limits on decisions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from costspan.cli.console import tell
from costspan.cli.flags import flag
from costspan.exceptions import InputError, option

if TYPE_CHECKING:
    from costspan.costs.limits import CapacityForm, Limits


@dataclass(frozen=True)
class LimitFlags:
    capacity: Annotated[
        list[str] | None,
        flag("ROOM", "The most rows to flag, as 150 or 5%, or to give an action, as call=150."),
    ] = None
    volume: Annotated[
        int | None, flag("ROWS", "The rows in one period of use; by default, as many as in DATA.")
    ] = None
    min_recall: Annotated[
        str | None, flag("SHARE", "Promise to flag at least this share of new positives.")
    ] = None
    max_false_alarm_rate: Annotated[
        str | None, flag("SHARE", "Promise to flag at most this share of new negatives.")
    ] = None
    confidence: Annotated[
        str | None, flag("SHARE", "The chance that the promises hold; 0.95 by default.")
    ] = None

    def given(self) -> dict[str, Any]:
        """The limits that were given, as the library takes them."""
        from costspan.costs.limits import given_limits

        names = "min_recall", "max_false_alarm_rate", "confidence"
        shares = [_share(getattr(self, name), name) for name in names]
        return given_limits(_capacity(self.capacity), self.volume, *shares)


def announce(limits: "Limits") -> None:
    from costspan.report.words import limits_sentences

    tell(*limits_sentences(limits))


def _capacity(texts: list[str] | None) -> "CapacityForm | None":
    if not texts:
        return None
    if len(texts) > 1:
        raise InputError(
            f"--capacity is given as {' and as '.join(texts)}, and just one action can be limited. "
            "Keep the scarcest, and raise the cost of any other."
        )
    action, _, amount = (part.strip() for part in texts[0].rpartition("="))
    room = int(amount) if amount.isdecimal() else _number(amount)
    # Neither 1.0 nor 1.000 may pass for all of the rows.
    if room is None or (isinstance(room, float) and room >= 1 and not amount.endswith("%")):
        raise InputError(
            f"--capacity {texts[0]!r} is no count or share. Write it like 1500, 5% or call=150."
        )
    return {action: room} if action else room


def _share(text: str | None, name: str) -> float | None:
    if text is None:
        return None
    if (share := _number(text)) is None:
        raise InputError(f"{option(name)} {text!r} is not a share. Write it like 0.95 or 95%.")
    return share


def _number(text: str) -> float | None:
    try:
        return float(text[:-1].strip() + "e-2") if text.endswith("%") else float(text)
    except ValueError:
        return None

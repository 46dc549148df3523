"""The flags that put limits on decisions."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from costspan.cli.cost_flags import named_values
from costspan.cli.flags import flag
from costspan.exceptions import InputError, option
from costspan.wording import parse_number

if TYPE_CHECKING:
    from costspan.costs import CostArguments
    from costspan.policy.base import Policy
    from costspan.policy.limits.base import Limit
    from costspan.policy.limits.budget import Budget

_ON_AVERAGE = re.compile(r"\s+on[ _]average\b", re.IGNORECASE)
_PER = re.compile(r"\s+per\s+", re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_EXAMPLES = {
    "capacity": "1500, 5%, call=150 or 'review=12 per day,team'",
    "budget": "5000, '800 per region' or '5000 on average'",
    "require": "'refer:amount > 50000'",
    "forbid": "'call:missing(phone)'",
    "at_most": "discharge:sick=5%",
    "parity": "approve:sex=0.8",
}


@dataclass(frozen=True)
class LimitFlags:
    """The flags that put limits on decisions."""

    capacity: list[str] | None = flag(
        "ROOM",
        "The most rows to flag, as 150 or 5%, or to give an action, as call=150. 'per COL,COL' or "
        "'on average' may follow. Repeatable.",
    )
    budget: list[str] | None = flag(
        "AMOUNT", "The most to spend. 'per COL,COL' or 'on average' may follow. Repeatable."
    )
    spend: list[str] | None = flag(
        "ACTION=AMOUNT", "What an action takes of the budget: a number or a formula. Repeatable."
    )
    require: list[str] | None = flag(
        "ACTION:CONDITION", "Every row that meets the condition gets the action. Repeatable."
    )
    forbid: list[str] | None = flag(
        "ACTION:CONDITION", "No row that meets the condition gets the action. Repeatable."
    )
    at_most: list[str] | None = flag(
        "ACTION:LABEL=SHARE", "Promise the action to at most this share of a class. Repeatable."
    )
    parity: list[str] | None = flag(
        "ACTION:COL=RATIO",
        "Each group's share of the action is at least this part of any other's. 'on average' may "
        "follow. Repeatable.",
    )
    volume: int | None = flag(
        "ROWS", "The rows in one period of use; by default, as many as in DATA."
    )
    min_recall: str | None = flag("SHARE", "Promise to flag at least this share of new positives.")
    max_false_alarm_rate: str | None = flag(
        "SHARE", "Promise to flag at most this share of new negatives."
    )
    confidence: str | None = flag("SHARE", "The chance that the promises hold; 0.95 by default.")

    def given(self, costs: "CostArguments", saved: "Policy | None" = None) -> dict[str, Any]:
        """Return the limits that were given, as the library takes them.

        With the policy of a ``saved`` model, each replaces only those of its kind and action.
        """
        from costspan.policy.params import given_limits

        table = None if saved is None or "cost_table" in costs else saved.table
        actions = list(map(str, costs.get("cost_table", ()) if table is None else table.actions))
        parser = _Parser(actions)
        plain, capacities = parser.capacities(self.capacity or [])
        limits = [*capacities, *self._budgets(saved), *self._others(parser)]
        names = "min_recall", "max_false_alarm_rate", "confidence"
        shares = [
            None if (text := getattr(self, n)) is None else parse_share(text, n) for n in names
        ]
        given = given_limits(plain, self.volume, *shares, limits or None)
        if saved is None or not limits:
            return given
        joined = saved.limit_params.changed(given, table, keep_others=True).as_keywords()
        return {name: value for name, value in joined.items() if value is not None}

    def _budgets(self, saved: "Policy | None") -> "list[Budget]":
        """Join each bound with the spending. Either may be left to a saved model's budget."""
        from costspan.policy.limits.budget import Budget

        listed = saved.limit_params.listed if saved else []
        known = [limit for limit in listed if isinstance(limit, Budget)]
        texts = named_values(self.spend or [], "--spend", example="mail=2 or call=offer")
        spend: dict[Any, Any] = {action: _amount(text) for action, text in texts.items()}
        if spend and not self.budget and len(known) != 1:
            raise InputError("--spend needs the budget that it comes out of. Give --budget too.")
        if not self.budget:
            return [replace(known[0], spend=spend)] if spend else []
        if not spend and len(known) != 1:
            raise InputError(
                "--budget needs to know what the actions spend. Give --spend ACTION=AMOUNT for "
                "each that does."
            )
        found = []
        for text in self.budget:
            bound, scope = _scoped(text)
            if bound.endswith("%") or _MAY_BE_THOUSANDS.fullmatch(bound):
                raise _malformed("budget", text)
            found.append(Budget(_bound(bound, text, "budget"), spend or known[0].spend, **scope))
        return found

    def _others(self, parser: "_Parser") -> "Iterator[Limit]":
        from costspan.policy.limits.parity import Parity
        from costspan.policy.limits.promise import Promise
        from costspan.policy.limits.rules import Forbid, Require

        for kind, name in ((Require, "require"), (Forbid, "forbid")):
            for text in getattr(self, name) or []:
                action, condition = parser.action_and_rest(text, name)
                yield kind(action, when=condition)
        for text in self.at_most or []:
            action, label, share = parser.action_name_and_figure(text, text, "at_most")
            yield Promise(action, label=label, at_most=share)
        for text in self.parity or []:
            stated, on_average = _ON_AVERAGE.subn("", text)
            action, columns, ratio = parser.action_name_and_figure(stated, text, "parity")
            yield Parity(action, _one_or_list(columns), ratio, on_average=bool(on_average))


@dataclass(frozen=True)
class _Parser:
    """Parses the parts of the flags that name actions, whose names may hold commas or colons."""

    known: Collection[str]

    def actions(self, text: str) -> str | list[str]:
        return text.strip() if text.strip() in self.known else _one_or_list(text)

    def action_and_rest(self, text: str, name: str) -> tuple[str | list[str], str | None]:
        """Split at the colon. The rest is None if there is no colon."""
        named = [own for own in self.known if f"{text}:".startswith(f"{own}:")]
        action = max(named, key=len, default=text.partition(":")[0])
        colon, rest = text[len(action) : len(action) + 1], text[len(action) + 1 :].strip()
        if not action.strip() or (colon and not rest):
            raise _malformed(name, text)
        return self.actions(action), rest or None

    def action_name_and_figure(
        self, stated: str, text: str, name: str
    ) -> tuple[str | list[str], str, float]:
        action, rest = self.action_and_rest(stated, name)
        subject, _, figure = (part.strip() for part in (rest or "").rpartition("="))
        if not subject or (share := parse_number(figure)) is None or not 0 < share < 1:
            raise _malformed(name, text, ", with a figure between 0 and 1")
        return action, subject, share

    def capacities(self, texts: list[str]) -> "tuple[Any, list[Limit]]":
        """Return the value of the keyword ``capacity``, and the capacities that it cannot state."""
        from costspan.policy.limits.capacity import Capacity

        plain: dict[str, int | float] = {}
        others: list[Limit] = []
        for text in texts:
            action, _, amount = (part.strip() for part in text.rpartition("="))
            written, scope = _scoped(amount)
            bound = _bound(written, text, "capacity")
            # Neither 1.0 nor 1.000 may pass for all of the rows.
            if isinstance(bound, float) and bound >= 1 and not written.endswith("%"):
                raise _malformed("capacity", text)
            named = self.actions(action) if action else None
            if scope or isinstance(bound, str) or isinstance(named, list):
                if named is None and not scope:
                    raise _malformed("capacity", text)
                if named is None:
                    raise InputError(
                        f"--capacity {text!r} names no action. Write it like 'review={text}'. "
                        "With no cost table, the action is the label that is flagged."
                    )
                others.append(Capacity(named, bound, **scope))
            elif action in plain or (plain and not (action and all(plain))):
                raise InputError(
                    f"--capacity is given as {' and as '.join(texts)}. Name each one's action, as "
                    "in call=150, and give an action just one such bound."
                )
            else:
                plain[action] = bound
        return plain.get("", plain or None), others


def _scoped(text: str) -> tuple[str, dict[str, Any]]:
    """Split a bound from the words that follow it, which become ``per`` and ``on_average``."""
    rest, on_average = _ON_AVERAGE.subn("", text)
    bound, *per = _PER.split(rest.strip(), maxsplit=1)
    scope: dict[str, Any] = {"per": _one_or_list(per[0])} if per else {}
    return bound, scope | ({"on_average": True} if on_average else {})


def _bound(written: str, text: str, name: str) -> int | float | str:
    """Parse a number, or else take a column's name. One cannot start as a number does."""
    if not isinstance(number := _amount(written), str):
        return number
    if not re.match(r"[^\W\d]|`", written):
        raise _malformed(name, text)
    return written.strip("`")


def _amount(text: str) -> int | float | str:
    """Parse a number, and return any other text as it is."""
    number = int(text) if text.isdecimal() else parse_number(text)
    return text if number is None else number


def _one_or_list(text: str) -> str | list[str]:
    """Split names at their commas, except within backticks."""
    names = [own.strip().strip("`") for own in re.findall(r"(?:`[^`]*`|[^,])+", text)]
    return names[0] if len(names) == 1 else names


def _malformed(name: str, text: str, more: str = "") -> InputError:
    fault = "is no count or share" if name == "capacity" else "cannot be read"
    return InputError(f"{option(name)} {text!r} {fault}. Write it like {_EXAMPLES[name]}{more}.")


def parse_share(text: str, name: str) -> float:
    """Parse the value of the flag ``name``, which is written like 0.95 or 95%."""
    if (share := parse_number(text)) is None:
        raise InputError(f"{option(name)} {text!r} is not a share. Write it like 0.95 or 95%.")
    return share

"""Read a job file: the flags of any command, written as TOML."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from costspan.exceptions import InputError, closest
from costspan.wording import in_turn

if TYPE_CHECKING:
    from costspan.costs import Cell, TableForm

_ALIASES = {"type": "types", "unknowns": "unknown", "label_name": "label_names"}
_COSTS = ("fn_cost", "fp_cost", "tp_cost", "tn_cost", "unknown")
_BY_NAME = ("unknown", "spend", "capacity", "types", "monotone", "label_names")
"""The flags whose values are NAME=VALUE, and replace only the job's value of the same name."""
_SEPARATORS = dict.fromkeys([*_BY_NAME, "prevalence", "score", "at_most", "parity"], "=")
_SEPARATORS |= {"require": ":", "forbid": ":"}
"""For each flag that may be written as a table, what stands between a key and its value."""
_HAS_OWN_DATA = "demo"
"""The command that takes only the keys in its own table."""
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number"}


class FlagType(NamedTuple):
    """The type of a flag's value, and whether the flag may be repeated."""

    kind: type
    repeats: bool


Commands = Mapping[str, Mapping[str, FlagType]]
"""The flags of each command, under the names of their parameters."""


@dataclass(frozen=True)
class Job:
    """The settings of a job file for one command, as its flags would have given them."""

    path: Path
    values: dict[str, Any] = field(default_factory=dict)
    cost_table: "TableForm | None" = None
    """A cost table that is written out in the file."""

    def joined(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        """Return the parsed flags, with the job's cost table and its values of other names."""
        found = dict(flags)
        for name in (name for name in _BY_NAME if name in self.values):
            given = {_name_in(text) for text in flags[name]}
            if "" not in given:
                kept = [text for text in self.values[name] if _name_in(text) not in {"", *given}]
                found[name] = [*kept, *flags[name]]
        return found | ({} if self.cost_table is None else {"written_table": self.cost_table})


@dataclass(frozen=True)
class JobFile:
    """The entries of a job file, whose keys have all been checked."""

    path: Path
    commands: Commands
    shared: "dict[str, _Entry]"
    by_command: "dict[str, dict[str, _Entry]]"

    @classmethod
    def read(cls, path: Path, commands: Commands) -> Self:
        try:
            content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        except (tomllib.TOMLDecodeError, UnicodeError) as error:
            raise InputError(
                f"{path} is not valid TOML: {error}. Save it as UTF-8, with lines such as "
                'target = "churned", and with text in quotes.'
            ) from None
        sections = {
            name: content.pop(name) for name in commands if isinstance(content.get(name), dict)
        }
        shared = _entries(content, "", path, commands, commands.keys() - {_HAS_OWN_DATA})
        by_command = {
            name: _entries(table, f"{name}.", path, commands, [name])
            for name, table in sections.items()
        }
        return cls(path, commands, shared, by_command)

    def job_for(self, command: str) -> Job:
        """Take the values that apply to a command.

        Those are the command's own table, and the keys outside any command's table for which it has
        a flag.
        """
        shared = {} if command == _HAS_OWN_DATA else self.shared
        entries = shared | self.by_command.get(command, {})
        flags, values, cost_table = self.commands[command], {}, None
        for name, entry in ((name, entries[name]) for name in flags if name in entries):
            if name == "cost_table" and isinstance(entry.value, dict):
                cost_table = entry.as_cost_table()
            else:
                values[name] = entry.as_flag(name, flags[name])
        return Job(self.path, values, cost_table)


def _name_in(pair: str) -> str:
    return pair.rpartition("=")[0].strip()


class _Entry(NamedTuple):
    """A value in the file, with its key as the user wrote it."""

    path: Path
    key: str
    value: Any

    def fault(self, problem: str) -> InputError:
        return InputError(f"In {self.path}, the key {self.key!r} {problem}")

    def inner(self) -> Iterator[tuple[str, "_Entry"]]:
        """Yield the entries of a table, each with its own key."""
        for key, value in self.value.items():
            yield key, _Entry(self.path, f"{self.key}.{key}", value)

    def as_flag(self, name: str, flag: FlagType) -> Any:
        """Convert the value to what the flag's parameter takes."""
        if flag.repeats and isinstance(self.value, dict) and name in _SEPARATORS:
            return [
                f"{key}{_SEPARATORS[name]}{own.single(name, str)}"
                for key, entry in self.inner()
                for own in ([entry] if name == "unknown" else entry.items())
            ]
        if flag.repeats:
            return [entry.single(name, flag.kind) for entry in self.items()]
        return self.single(name, flag.kind)

    def items(self) -> list["_Entry"]:
        """Return an entry for each item of a list, or else just this one."""
        values = self.value if isinstance(self.value, list) else [self.value]
        return [self._replace(value=value) for value in values]

    def single(self, name: str, kind: type) -> Any:
        """Convert one value. A range may be a list, and paths start from the job's folder."""
        value, folder = self.value, self.path.parent
        if kind in _EXPECTED:
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise self.fault(f"is {value!r}. Give {_EXPECTED[kind]}, without quotes.")
            return value
        if name in _COSTS and isinstance(value, list) and len(value) == 2:
            return ":".join(map(str, value))
        if isinstance(value, list | dict):
            raise self.fault(f"is {value!r}. Give one value, as you would after its flag.")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if kind is Path or name == "data":
            return kind(text if text == "-" else folder / Path(text).expanduser())
        if name in _COSTS:
            return re.sub(r"(?i)(?<=samples:).+", lambda file: str(folder / file[0]), text)
        return text

    def as_cost_table(self) -> "TableForm":
        """Convert a table of actions, each with a table of classes or with one cost for all."""
        from costspan.io.cost_text import parse_cell
        from costspan.preprocessing.labels import as_label

        def cell(entry: _Entry) -> "Cell":
            return parse_cell(entry.single("fn_cost", str), f"In {self.path}, under {entry.key!r},")

        return {
            as_label(action): (
                {as_label(label): cell(own) for label, own in entry.inner()}
                if isinstance(entry.value, dict)
                else cell(entry)
            )
            for action, entry in self.inner()
        }


def _entries(
    table: dict[str, Any], prefix: str, path: Path, commands: Commands, users: Collection[str]
) -> dict[str, _Entry]:
    """Return a table's entries under their parameters' names, if the ``users`` have such flags."""
    known = {name for command in users for name in commands[command]}
    entries = [(key, _Entry(path, prefix + key, value)) for key, value in table.items()]
    found: dict[str, _Entry] = {}
    for key, entry in entries:
        name = _ALIASES.get(key, key.replace("-", "_"))
        if name == "limits" and isinstance(entry.value, dict):
            entries += entry.inner()  # It only groups the flags for limits.
        elif name == "limits":
            raise entry.fault(
                'is not a table. Write [limits], and then lines like capacity = "call=150".'
            )
        elif name not in known:
            owners = [command for command, flags in commands.items() if name in flags]
            if owners:
                raise entry.fault(f"is a setting of {in_turn(owners)} only. Move it, or remove it.")
            names = {*known, "unknowns", "limits", *(() if prefix else commands)} - {"unknown"}
            raise entry.fault(f"is not known. {closest(key, sorted(names))}")
        elif name in found:
            raise entry.fault(f"gives the same setting as {found[name].key!r}. Keep one.")
        else:
            found[name] = entry
    return found

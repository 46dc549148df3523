"""costspan inspect"""

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from costspan.cli.console import show, show_json
from costspan.cli.flags import Data, Features, Json, Reading, text
from costspan.exceptions import InputError

if TYPE_CHECKING:
    from costspan.io.readers import Table

_LABEL_NAMES = ("class", "target", "label", "outcome", "y")


def inspect(
    data: Data,
    features: Features,
    reading: Reading,
    target: Annotated[
        str | None, text("COL", "The label's column, for the suggested command.")
    ] = None,
    json: Json = False,
) -> None:
    """Show how a file is read, and suggest a fit command."""
    from costspan.cli.dataset import given_types
    from costspan.io.readers import read_table
    from costspan.report.words import aligned

    table = read_table(data, reading.options([target]))
    given = given_types(table, features)
    columns = [_describe(table, name, given.get(name)) for name in table.frame.columns]
    target = table.column(target, "--target") if target else _likely_target(columns)
    command = shlex.join(
        [
            "costspan",
            "fit",
            data,
            *_label_flags(table, target),
            "--fn-cost",
            "5:15",
            *_repeated(reading, features),
        ]
    )
    guesses = table.source.guesses | (
        {} if table.sparse is None else {"sparse features": str(len(set(table.sparse.indices)))}
    )
    if json:
        show_json(
            {
                "rows": len(table.lines),
                "read_with": guesses,
                "columns": columns,
                "suggestion": command,
            }
        )
        return
    header = ["#", "Column", "Read as", "Gaps", "Distinct", "Examples"]
    lines = [
        [
            k,
            c["name"],
            c["type"] + f" ({c['detail']})" * bool(c["detail"] and c["type"] != "unreadable"),
            c["gaps"],
            c["distinct"],
            ", ".join(map(repr, c["examples"])),
        ]
        for k, c in enumerate(columns, 1)
    ]
    show(
        f"{table.source.name}: {len(table.lines):,} rows\n"
        + aligned([[k, repr(v) if k == "separator" else v] for k, v in guesses.items()]),
        aligned([header, *lines]),
        "\n".join(c["detail"] for c in columns if c["type"] == "unreadable"),
        f"To train, with your own costs in place of 5:15:\n  {command}",
    )


def _describe(table: "Table", name: str, wish: Any) -> dict[str, Any]:
    """A column that cannot be read is described too: finding such faults is the point."""
    from costspan.io.cells.guessing import guess_type
    from costspan.io.cells.text import categories

    raw = table.frame[name]
    cells = categories(raw) if not raw.dtype.is_nested() else raw
    try:
        type_ = guess_type(table.cells, name, wish)
        kind, detail = type_.kind, type_.detail
        cells = cells if kind == "ignore" else table.cells.read(name, type_)
    except InputError as error:
        kind, detail = "unreadable", str(error)
    examples = raw.filter(cells.is_not_null()).unique(maintain_order=True).head(3)
    return {
        "name": name,
        "type": kind,
        "detail": detail,
        "gaps": cells.null_count(),
        "distinct": cells.drop_nulls().n_unique(),
        "examples": [str(cell)[:24] for cell in examples],
    }


def _likely_target(columns: list[dict[str, Any]]) -> str:
    def likelihood(column: dict[str, Any]) -> tuple[bool, bool]:
        return column["name"].lower() in _LABEL_NAMES, column["distinct"] == 2

    return max(reversed(columns), key=likelihood)["name"]


def _label_flags(table: "Table", target: str) -> list[str]:
    """The rarer label is the usual one to flag."""
    from costspan.io.cells.text import categories
    from costspan.io.labels import spellings

    column = table.frame[target]
    labels = sorted(
        spellings(column.filter(categories(column).is_not_null())).values(),
        key=lambda label: label[1],
    )
    return [
        "--target",
        target,
        "--positive",
        labels[0][0] if labels else "LABEL",
        *["--one-vs-rest"] * (len(labels) > 2),
    ]


def _repeated(reading: Reading, features: Features) -> list[str]:
    """The flags that were given here, which fit will need too."""
    words = []
    for name, value in (asdict(reading) | asdict(features)).items():
        flag = "--type" if name == "types" else "--" + name.replace("_", "-")
        if isinstance(value, bool):
            words.append(flag if value else "--no-header")
        elif value is not None:
            words += [
                word
                for item in (value if isinstance(value, list) else [value])
                for word in (flag, str(item))
            ]
    return words

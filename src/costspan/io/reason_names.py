"""Read the file that gives the words for reasons."""

import json
from pathlib import Path

from costspan.exceptions import InputError
from costspan.io.readers import ReadOptions, read_rows
from costspan.io.readers.opening import open_source

_EXAMPLE = '{"age": "Your age", "zip": null}'


def read_reason_names(path: Path) -> dict[str, str | None]:
    """Return the words for each column in the file, with None where they are left empty."""
    if path.suffix.lower() == ".json":
        with open_source(str(path), ReadOptions()) as source:
            return _from_json("".join(source.lines(0)), path)
    rows, _ = read_rows(str(path), expected=["column"])
    lines = [(number, [str(cell).strip() for cell in row]) for number, row in rows]
    has_header = bool(lines) and lines[0][1][0].casefold() == "column"
    names: dict[str, str | None] = {}
    for number, (column, *cells) in lines[has_header:]:
        if any(cells[1:]):
            raise InputError(
                f"Line {number} of {path} has more than two cells. Quote words that hold the "
                "separator."
            )
        if column in names:
            raise InputError(f"Line {number} of {path} names {column!r} again. Keep one line.")
        names[column] = "".join(cells) or None
    return names


def _from_json(text: str, path: Path) -> dict[str, str | None]:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}. Write it like {_EXAMPLE}.") from None

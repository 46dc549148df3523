"""Write a job file to start from, which runs as it is and asks the user for the rest."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from costspan.cli.console import tell
from costspan.exceptions import InputError
from costspan.io.data_files import file_names
from costspan.io.output import atomic, check_outputs

if TYPE_CHECKING:
    from costspan.io.readers import Table
    from costspan.io.typed_table import ColumnSummary


def check_job_is_new(path: Path, data: list[str]) -> None:
    """Refuse to replace a job file, and a path that cannot be written."""
    check_outputs([path], file_names(data))
    if path.is_file():
        raise InputError(f"{path} exists, and may hold your edits. Remove it, or give a new name.")


def write_first_job(
    path: Path,
    data: list[str],
    table: "Table",
    target: str | None,
    columns: "Sequence[ColumnSummary]",
    flags: Mapping[str, object],
) -> None:
    """Write the job for a table, with those of the ``flags`` that are not None."""
    from jinja2 import Environment, PackageLoader

    *others, positive = _labels(table, target)
    names = [_from_folder(name, path) for name in data if name != "-"]
    settings = {
        "data": names[0] if len(names) == 1 else names or None,
        "model": f"{path.stem}.costspan",
        "target": target,
        "positive": target and positive,
        **flags,
    }
    environment = Environment(
        loader=PackageLoader("costspan.cli"), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["toml"] = _as_toml
    text = environment.get_template("job.toml.jinja").render(
        settings={key: value for key, value in settings.items() if value is not None},
        has_several=len(others) > 1,
        positive=positive,
        negative=others[0] if len(others) == 1 else f"not {positive}",
        columns=[column for column in columns if column.name != target],
    )
    with atomic(path) as stream:
        stream.write(text.encode())
    command = shlex.join(["costspan", "fit", "--job", str(path)])
    to_do = "Answer its questions" if target else "Fill in its target"
    tell(f"Job written to {path}. {to_do}, and then run: {command}")


def _labels(table: "Table", target: str | None) -> list[str]:
    """List the labels, ending in the one to flag: a yes if there is one, or else the rarest."""
    from costspan.preprocessing.labels import OBVIOUS_PAIRS, spellings

    found = spellings(table.frame[target]) if target else {}
    keys = sorted(found) if tuple(sorted(found)) in OBVIOUS_PAIRS else found
    return [found[key].text for key in keys] or ["OTHER LABEL", "LABEL"]


def _from_folder(data: str, job: Path) -> str:
    """Write a relative path from the job's folder, and leave an absolute one as it is."""
    path = Path(data)
    if not path.is_absolute():
        path = Path(os.path.relpath(path.parent.resolve(), job.parent.resolve()), path.name)
    return path.as_posix()


def _as_toml(value: object) -> str:
    """Write a value as JSON does, which differs from TOML only in one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")

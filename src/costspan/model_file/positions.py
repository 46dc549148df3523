"""Naming the columns of a file without a header, by their positions in the training file."""

from collections.abc import Callable

from costspan.arrays import Label
from costspan.exceptions import InputError
from costspan.io.cells.names import is_positional, positional_name
from costspan.io.cells.written import categories
from costspan.io.labels import keys_of
from costspan.io.limits import MAX_COLUMNS
from costspan.io.readers.table import Table, is_blank
from costspan.model_file.metadata import Metadata


def names_by_position(
    table: Table, trained: Metadata, classes: Callable[[], list[Label]]
) -> list[str]:
    """The file may lack the label, and either file may end in blank columns.

    ``classes`` is called only if the width leaves open whether the label is there.
    """
    columns, features = _every_position(trained.columns), set(trained.features)
    cells = table.frame.get_columns()

    def was_blank(name: str) -> bool:
        is_used = name in features or name == trained.target
        return not is_used and trained.ignored.get(name, "empty") == "empty"

    def fits(names: list[str]) -> bool:
        return all(map(was_blank, names[len(cells) :])) and all(map(is_blank, cells[len(names) :]))

    without_label = [name for name in columns if name != trained.target]
    fitting = list(filter(fits, (columns, without_label)))
    if not fitting:
        raise InputError(
            f"{table.source.name} has no header and {len(cells)} columns, but the training "
            f"file had {len(columns)} with its label. Add a header line, or give the same columns."
        )
    if len(fitting) == 1 or trained.target not in columns:
        return fitting[0]
    place = columns.index(trained.target)
    if features.isdisjoint(columns[place:]):
        return columns
    found, known = set(categories(cells[place]).drop_nulls().unique()), set(keys_of(classes()))
    if not (found & known if trained.one_vs_rest else found <= known):
        return without_label
    if any(name in features and is_blank(c) for name, c in zip(columns, cells, strict=False)):
        raise InputError(
            f"{table.source.name} has no header, and its column {place + 1} may be the label or a "
            "feature. Add a header line, or remove the empty column at its end."
        )
    return columns


def _every_position(columns: list[str]) -> list[str]:
    """A file of version 1 does not list blank columns, but the others' names show their places."""
    if not all(map(is_positional, columns)):
        return columns
    positions = [int(name.rpartition("_")[2]) for name in columns]
    # A header may have such names too, and need not count as we do.
    if positions != sorted(positions) or not 1 <= positions[0] <= positions[-1] <= MAX_COLUMNS:
        return columns
    return [positional_name(position) for position in range(1, positions[-1] + 1)]

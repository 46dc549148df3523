"""Finding columns by name."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from costspan.exceptions import InputError, listing


def positional_name(position: int) -> str:
    """The name of a column that has none, counting from 1."""
    return f"column_{position}"


def is_positional(name: str) -> bool:
    return re.fullmatch(r"column_\d+", name) is not None


def folded(name: str) -> str:
    """The same for ``Credit Amount`` and ``credit_amount``."""
    return re.sub(r"[\s_]+", " ", name.casefold()).strip()


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column of that name or, failing that, the only one that is the same when folded."""
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def find_columns(names: Sequence[str], columns: Sequence[str]) -> dict[str, str]:
    """The column for each name that a model needs."""
    present, alike = dict.fromkeys(columns), defaultdict(list)
    if all(map(present.__contains__, names)):
        return dict(zip(names, names, strict=True))
    for column in columns:
        alike[folded(column)].append(column)
    matches = {name: [name] if name in present else alike[folded(name)] for name in names}
    found = {name: match[0] for name, match in matches.items() if len(match) == 1}
    if missing := [name for name in names if name not in found]:
        spare = present.keys() - found.values()
        raise InputError(
            f"The model needs the column{'s' * (len(missing) > 1)} {listing(missing)}, which the "
            f"data lack. Add or rename it; unused columns: {listing(sorted(spare)) or 'none'}."
        )
    return found

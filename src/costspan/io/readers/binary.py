"""What the readers of binary formats share."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from costspan.exceptions import InputError
from costspan.io.readers.source import Source


@contextmanager
def refusing_damage(source: Source, kind: str, *errors: type[BaseException]) -> Iterator[None]:
    errors += (pl.exceptions.PolarsError, pl.exceptions.PanicException)
    try:
        yield
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{source.name} cannot be read as {kind} ({cause}). "
            "Export it again, or save it as CSV; if it is an archive, unpack it."
        ) from None

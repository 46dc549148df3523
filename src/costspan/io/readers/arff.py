"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from costspan.exceptions import InputError
from costspan.io.readers.source import Source
from costspan.io.readers.table import BATCH_CELLS, Format, Table, column_names

# The parser has no dates, and would cut the decimals off a column declared as integer.
_ARFF_TYPE = re.compile(
    r"""(?i)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(date|integer|real|numeric)\b.*"""
)


def read(source: Source) -> Iterator[Table]:
    import arff

    line = 0

    def lines() -> Iterator[str]:
        nonlocal line
        for text in stream:
            line += 1
            if text.lstrip().startswith("@"):
                text = _ARFF_TYPE.sub(
                    lambda m: m[1] + ("string" if m[2].lower() == "date" else "real"), text
                )
                text = re.sub(r"^\s*(@\w+)\s+", r"\1 ", text)
            yield text

    with source.text() as stream:
        try:
            content = arff.load(lines(), return_type=arff.DENSE_GEN)
            names = column_names([name for name, _ in content["attributes"]])
            kinds = [kind for _, kind in content["attributes"]]
            types = [
                pl.Float64 if k == "REAL" else pl.String if k == "STRING" else pl.Categorical
                for k in kinds
            ]
            rows = ((line, row) for row in content["data"])
            while batch := list(islice(rows, max(BATCH_CELLS // max(len(names), 1), 1))):
                numbers, cells = zip(*batch, strict=True)
                columns = zip(names, zip(*cells, strict=True), types, strict=True)
                frame = pl.DataFrame([pl.Series(*column) for column in columns])
                yield Table(frame, np.array(numbers), source, label_is_last=True)
        except InputError:
            raise
        except (arff.ArffException, ValueError, TypeError, IndexError) as error:
            cause = re.sub(r",? (at|in) line %d.?", "", getattr(error, "message", "") or str(error))
            raise InputError(
                f"Line {line} of {source.name} is not valid ARFF: {cause[:200]}. Mend that line."
            ) from None


def recognises(source: Source) -> bool:
    return source.first_lines[0].lower().startswith("@relation")


FORMAT = Format(recognises, read)

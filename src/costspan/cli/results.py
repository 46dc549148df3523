"""The flags that ask an estimate for evidence, and that print it or write it to files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from costspan.cli.console import paragraphs_of, show, show_json, tell
from costspan.cli.flags import Json, Report, flag
from costspan.exceptions import InputError

if TYPE_CHECKING:
    import polars as pl

    from costspan.arrays import Array
    from costspan.costs import StatedCosts
    from costspan.evaluation.basis import ColumnImportance
    from costspan.evaluation.other_models import OtherModel
    from costspan.evaluation.result import Estimate
    from costspan.io.dataset import Dataset
    from costspan.io.readers import Table
    from costspan.model_selection.rows import Rows
    from costspan.preprocessing.frames import Frame


@dataclass(frozen=True)
class Evidence:
    """The results that the evidence flags asked for, each under its column's name."""

    segments: "dict[str, Frame]" = field(default_factory=dict)
    importances: "Sequence[ColumnImportance]" = ()

    def as_json(self) -> dict[str, Any]:
        from costspan.evaluation.basis import changed_shares
        from costspan.evaluation.result import IMPORTANCE_COLUMNS
        from costspan.preprocessing.frames import to_records

        worth = [{key: getattr(row, key) for key in IMPORTANCE_COLUMNS} for row in self.importances]
        by_name = {name: to_records(table) for name, table in self.segments.items()}
        segments = [{"column": name, **line} for name, lines in by_name.items() for line in lines]
        return {
            "segments": segments or None,
            "importance": worth or None,
            "decisions_changed": changed_shares(self.importances),
        }


class EvidenceColumns(NamedTuple):
    """The columns that the flags name, read and checked before any training."""

    by: "dict[str, tuple[Frame, list[float] | None]]"
    """Under each heading, the values to make segments of, and any numbers to cut them at."""
    against: "dict[str, Array | OtherModel]"

    def check(self, rows: "Rows", costs: "StatedCosts") -> None:
        """Refuse another system's values that cannot be read, before any training."""
        import numpy as np

        from costspan.costs import CostTable
        from costspan.evaluation.other_systems import read_other_systems

        if columns := {k: own for k, own in self.against.items() if isinstance(own, np.ndarray)}:
            read_other_systems(columns, rows, CostTable.from_rows(costs, rows))

    def answer(self, estimate: "Estimate", with_importance: bool) -> Evidence:
        """Work out the evidence from an estimate, with the columns' importance if asked."""
        return Evidence(
            {name: estimate.by(*division) for name, division in self.by.items()},
            estimate.basis.importances if with_importance else (),
        )


@dataclass(frozen=True)
class EvidenceFlags:
    """The flags that ask for segments, or for a comparison with another system."""

    by: list[str] | None = flag(
        "COL",
        "Give the figures for each of its values, for ranges (AGE:25,40), or for columns crossed "
        "(SEX,AGE:40). Repeatable.",
    )
    against: list[str] | None = flag(
        "COL", "Compare with another system's decisions or scores in this column. Repeatable."
    )
    against_model: list[Path] | None = flag(
        "FILE", "Compare with a saved model, on rows that neither was trained on. Repeatable."
    )

    def read_columns(self, dataset: "Dataset") -> EvidenceColumns:
        import polars as pl

        from costspan.io.dataset import check_complete, plain_values

        table, found = dataset.table, EvidenceColumns({}, {})
        for text in self.by or []:
            names, cuts = _columns_and_cuts(text, table)
            columns = {name: _segment_values(table, name) for name in names[:-1]}
            last = names[-1]  # It is the one that any cuts follow.
            columns[last] = table.cells.numbers(last) if cuts else _segment_values(table, last)
            heading = " and ".join(names)
            found.by[text if heading in found.by else heading] = pl.DataFrame(columns), cuts
        for other in dataset.roles.against:
            found.against[other] = values = plain_values(table, other)
            check_complete(table, values, other, "against")
        for path in self.against_model or []:
            name = str(path) if path.name in found.against else path.name
            found.against[name] = _saved_model(path, name, dataset)
        return found


def _saved_model(path: Path, name: str, dataset: "Dataset") -> "OtherModel":
    """Let a saved model read the file's cells for itself, as it may use other columns."""
    from costspan.evaluation.other_systems import read_other_model
    from costspan.model_file.applying import SavedModel

    saved = SavedModel(path)
    try:
        (table,) = saved.named([dataset.table])
    except InputError as error:
        raise InputError(f"--against-model {path} cannot read these rows. {error}") from None
    return read_other_model(saved.model, saved.input_from(table), dataset.rows, name)


def _segment_values(table: "Table", name: str) -> "pl.Series":
    """Read a column to make segments of. A few dates stay as they are written."""
    import polars as pl

    from costspan.evaluation.segments import MOST_CODES
    from costspan.io.dataset import date_values, plain_values

    column = table.frame[name]
    if column.n_unique() > MOST_CODES and (dates := date_values(table, name)) is not None:
        return pl.Series(dates)
    if (values := plain_values(table, name)).dtype != object:
        return pl.Series(values)
    # Where the file declares the categories, they keep its order.
    return column if isinstance(column.dtype, pl.Enum) else pl.Series(values.tolist())


def _columns_and_cuts(text: str, table: "Table") -> tuple[list[str], list[float] | None]:
    from costspan.preprocessing.cells.text import find_column

    def columns(names: str) -> list[str]:
        is_one = find_column(names, table.frame.columns) is not None
        return [
            table.column(name.strip(), "by") for name in ([names] if is_one else names.split(","))
        ]

    name, _, listed = text.rpartition(":")
    if not name or text in table.frame.columns:
        return columns(text), None
    try:
        cuts = [float(cut) for cut in listed.split(",")]
    except ValueError:
        cuts = [math.nan]
    if not all(map(math.isfinite, cuts)):
        raise InputError(
            f"--by {text!r} is neither a column, nor one with numbers to cut it at. Write it like "
            "--by AGE:25,40."
        )
    return columns(name), cuts


@dataclass(frozen=True)
class OutputFlags:
    """The flags that say where an estimate goes."""

    report: Report = None
    predictions: Path | None = flag(
        "FILE", "Write each held-out row's result: CSV, or .parquet or .xlsx by its name."
    )
    json: Json = False

    def __post_init__(self) -> None:
        if self.predictions:
            from costspan.io.writers import check_table_name

            check_table_name(self.predictions)

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.report, self.predictions) if path]

    def write(
        self, estimate: "Estimate", evidence: Evidence, dataset: "Dataset", title: str
    ) -> None:
        """Write the report and the held-out predictions, if they were asked for."""
        import polars as pl

        from costspan.io.writers import write_batches

        if self.report:
            estimate.to_html(self.report, title=title, segments=evidence.segments)
            tell(f"Report written to {self.report}")
        if self.predictions:
            table = pl.DataFrame(estimate.predictions)
            # The library counted the labelled rows. The file may have others between them.
            in_file = dataset.rows.numbers[estimate.held_out.row]
            write_batches([table.with_columns(row=in_file)], self.predictions)
            tell(f"Held-out predictions written to {self.predictions}")

    def show(
        self, estimate: "Estimate | None", evidence: Evidence, data: dict[str, Any], *texts: str
    ) -> None:
        """Print ``data`` and the estimate as JSON, or else the estimate and the texts."""
        if self.json:
            show_json(data | {"estimate": estimate and estimate.as_dict() | evidence.as_json()})
        else:
            show(*_in_words(estimate, evidence) if estimate else [], *texts)


def _in_words(estimate: "Estimate", evidence: Evidence) -> list[str]:
    from costspan.preprocessing.frames import to_records
    from costspan.report.details import estimate_document
    from costspan.report.view import EstimateView

    view = EstimateView(estimate, estimate.basis.wording)
    by_column = {name: to_records(table) for name, table in evidence.segments.items()}
    return paragraphs_of(estimate_document(view, by_column, evidence.importances))

"""Printing an estimate, and writing its report and its rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from costspan.cli.console import show, show_json, tell
from costspan.cli.flags import Json, flag

if TYPE_CHECKING:
    from costspan.evaluation.result import Estimate, Origin
    from costspan.io.dataset import Dataset


@dataclass(frozen=True)
class Outputs:
    """The flags that say where an estimate goes."""

    report: Annotated[Path | None, flag("FILE.html", "Write a self-contained report.")] = None
    predictions: Annotated[
        Path | None, flag("FILE", "Write each held-out row's result: CSV, or Parquet by its name.")
    ] = None
    json: Json = False

    def __post_init__(self) -> None:
        if self.predictions:
            from costspan.io.writers import check_table_name

            check_table_name(self.predictions)

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.report, self.predictions) if path]

    def write(self, estimate: "Estimate", dataset: "Dataset", title: str, origin: "Origin") -> None:
        import polars as pl

        from costspan.io.writers import write_batches

        if self.report:
            replace(estimate, _origin=origin).to_html(self.report, title=title)
            tell(f"Report written to {self.report}")
        if self.predictions:
            table = pl.DataFrame(estimate.predictions)
            # The library counted the labelled rows. The file may have others between them.
            in_file = dataset.rows.numbers[estimate.held_out.row]
            write_batches([table.with_columns(row=in_file)], self.predictions)
            tell(f"Held-out predictions written to {self.predictions}")

    def show(self, estimate: "Estimate | None", data: dict[str, Any], *paragraphs: str) -> None:
        from costspan.report import words

        if self.json:
            show_json(data | {"estimate": estimate and estimate.as_dict()})
        elif estimate:
            basis = f"From {estimate.profile.rows:,} rows: {estimate.scheme}."
            table = words.aligned(words.cost_table(estimate))
            extras = [words.aligned(rows) for rows in words.further_tables(estimate).values()]
            show("\n".join(words.findings(estimate)), f"{table}\n{basis}", *extras, *paragraphs)
        else:
            show(*paragraphs)

"""Printing an estimate, and writing its report and its rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from costspan.cli.console import show, show_json, tell
from costspan.cli.evidence import Evidence
from costspan.cli.flags import Json, Report, flag

if TYPE_CHECKING:
    from costspan.evaluation.result import Estimate
    from costspan.io.dataset import Dataset

NO_EVIDENCE = Evidence()


@dataclass(frozen=True)
class OutputFlags:
    """The flags that say where an estimate goes."""

    report: Report = None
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

    def write(
        self,
        estimate: "Estimate",
        dataset: "Dataset",
        title: str,
        evidence: Evidence = NO_EVIDENCE,
    ) -> None:
        import polars as pl

        from costspan.io.writers import write_batches

        if self.report:
            estimate.to_html(
                self.report, title=title, segments=evidence.segments, against=evidence.against
            )
            tell(f"Report written to {self.report}")
        if self.predictions:
            table = pl.DataFrame(estimate.predictions)
            # The library counted the labelled rows. The file may have others between them.
            in_file = dataset.rows.numbers[estimate.held_out.row]
            write_batches([table.with_columns(row=in_file)], self.predictions)
            tell(f"Held-out predictions written to {self.predictions}")

    def show(
        self,
        estimate: "Estimate | None",
        data: dict[str, Any],
        *paragraphs: str,
        evidence: Evidence = NO_EVIDENCE,
    ) -> None:
        if self.json:
            show_json(data | {"estimate": estimate and estimate.as_dict() | evidence.as_json()})
        else:
            show(*_in_words(estimate, evidence) if estimate else [], *paragraphs)


def _in_words(estimate: "Estimate", evidence: Evidence) -> list[str]:
    from costspan.preprocessing.frames import to_records
    from costspan.report import tables
    from costspan.report.brief import Summary
    from costspan.report.tables import against_sentence, segment_table
    from costspan.report.words import aligned

    wording, table = estimate.basis.wording, estimate.basis.table
    alternatives = [against_sentence(*rival, wording) for rival in evidence.against.items()]
    further = [tables.price_table(estimate, wording)]
    if not table.only_flags:
        further.append(tables.outcome_table(estimate, wording))
    further.append(tables.worth_table(evidence.worths, estimate.volume, wording))
    for name, segments in evidence.segments.items():
        further.append(segment_table(name, to_records(segments), table, wording))
    return [
        "\n".join([*Summary(estimate, wording, evidence.worths).sentences(), *alternatives]),
        f"{aligned(tables.cost_table(estimate, wording))}\n{tables.basis(estimate, wording)}",
        *map(aligned, further),
    ]

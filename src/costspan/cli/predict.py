"""costspan predict"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

from costspan.cli.console import tell
from costspan.cli.flags import CostFlags, Data, Jobs, ModelFile, Reading, check_jobs, flag
from costspan.exceptions import InputError


def predict(
    model: ModelFile,
    data: Data,
    costs: CostFlags,
    reading: Reading,
    out: Annotated[
        Path | None, flag("FILE", "CSV, or Parquet by its name; standard output by default.")
    ] = None,
    keep: Annotated[
        list[str] | None, flag("COL", "Copy this column to the output. Repeatable.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Decide for each row of a file of any size, in order."""
    import polars as pl

    from costspan.io.inspection import unusual_guesses
    from costspan.io.output import check_outputs
    from costspan.io.readers import open_table
    from costspan.io.writers import write_batches
    from costspan.model_file.applying import SavedModel

    check_jobs(jobs)
    out, changes = None if str(out) == "-" else out, costs.given()
    check_outputs([out], [model, data, *costs.files])
    saved = SavedModel(model)
    with open_table(data, reading.options([*saved.metadata.columns, *(keep or [])])) as tables:
        first = saved.named(next(tables))
        tell(*unusual_guesses(first))
        kept = list(dict.fromkeys(first.column(name, "keep") for name in keep or []))
        costs.announce(saved.terms | changes)
        if changes and not hasattr(saved.model, "with_costs"):
            raise InputError(
                f"A {type(saved.classifier).__name__} model is trained for its costs, so they "
                "cannot be changed here. Fit again with the new costs, or use --method auto."
            )
        saved.classifier.set_params(n_jobs=jobs)
        decider = saved.model.with_costs(**saved.terms | changes) if changes else saved.model
        rows = flagged = 0

        def batches() -> Iterator[pl.DataFrame]:
            nonlocal rows, flagged
            for table in chain([first], map(saved.named, tables)):
                decided = decider.decide(saved.input_from(table))
                rows, flagged = rows + len(decided), flagged + int((decided["score"] > 0).sum())
                copies = [table.frame[n].alias(f"{n}_input" if n in decided else n) for n in kept]
                yield decided.select(*copies, *decided.columns)

        write_batches(batches(), out)

    from costspan.io.encoder import report_unseen

    report_unseen(first.source.unseen)
    written = f" Predictions written to {out}" if out else ""
    tell(f"Flagged {flagged:,} of {rows:,} rows.{written}")

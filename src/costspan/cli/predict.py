"""costspan predict"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from costspan.cli.console import tell
from costspan.cli.flags import CostFlags, Data, ModelFile, Reading, check_jobs, text
from costspan.exceptions import InputError

if TYPE_CHECKING:
    import polars as pl


def predict(
    model: ModelFile,
    data: Data,
    costs: CostFlags,
    reading: Reading,
    out: Annotated[
        Path | None, text("FILE", "CSV, or Parquet by its name; standard output by default.")
    ] = None,
    keep: Annotated[
        list[str] | None, text("COL", "Copy this column to the output. Repeatable.")
    ] = None,
    jobs: Annotated[int | None, text("N", "Threads to use; all cores by default.")] = None,
) -> None:
    """Decide for each row of a file of any size, in order."""
    from costspan.cli.dataset import show_guesses
    from costspan.cli.saved import SavedModel
    from costspan.io.output import check_outputs
    from costspan.io.readers import open_table
    from costspan.io.writers import write_batches

    check_jobs(jobs)
    out, overridden = None if str(out) == "-" else out, costs.given()
    check_outputs([out], [model, data, *costs.files])
    saved = SavedModel(model)
    with open_table(data, reading.options([*saved.metadata["columns"], *(keep or [])])) as tables:
        first = saved.named(next(tables))
        show_guesses(first)
        kept = list(dict.fromkeys(first.column(name, "--keep") for name in keep or []))
        classifier, _, _ = saved.deciding_for(costs, jobs)
        if overridden and not hasattr(classifier, "with_costs"):
            raise InputError(
                f"A {type(classifier).__name__} model is trained for its costs, so they cannot be "
                "changed here. Fit again with the new costs, or use --method auto."
            )
        rows = flagged = 0

        def batches() -> Iterator["pl.DataFrame"]:
            nonlocal rows, flagged
            for table in chain([first], map(saved.named, tables)):
                decided = _decide(classifier, saved.encode(table))
                rows, flagged = rows + len(decided), flagged + int((decided["score"] > 0).sum())
                copies = [table.frame[n].alias(f"{n}_input" if n in decided else n) for n in kept]
                yield decided.select(*copies, *decided.columns)

        write_batches(batches(), out)
    saved.report_unseen()
    tell(
        f"Flagged {flagged:,} of {rows:,} rows." + (f" Predictions written to {out}" if out else "")
    )


def _decide(model: Any, X: Any) -> "pl.DataFrame":
    import numpy as np
    import polars as pl

    scores = model.flag_score(X)
    passed_label = next(label for label in model.classes_.tolist() if label != model.pos_label_)
    columns = {"prediction": np.where(scores > 0, model.pos_label_, passed_label), "score": scores}
    if hasattr(model, "with_costs"):
        ratios = model.break_even_of(scores)
        columns |= {
            "probability": model.probability_of(scores),
            "break_even_ratio": ratios,
            "depends_on_cost": model.span_.splits(ratios),
        }
    return pl.DataFrame(columns)

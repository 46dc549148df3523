"""The command ``costspan predict``, which streams a file through a saved model."""

import sys
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from costspan.cli.console import tell
from costspan.cli.cost_flags import CostFlags
from costspan.cli.flags import Data, Jobs, ModelFile, ReadingFlags, check_jobs
from costspan.cli.limit_flags import LimitFlags
from costspan.io.output import check_outputs

if TYPE_CHECKING:
    import polars as pl


def predict(
    model: ModelFile,
    data: Data,
    costs: CostFlags,
    limits: LimitFlags,
    reading: ReadingFlags,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="CSV, or Parquet by its name; standard output by default."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy this column to the output. Repeatable.")
    ] = None,
    reasons: Annotated[
        int,
        Option(min=0, metavar="N", help="Name so many columns that explain each action."),
    ] = 0,
    rather_than: Annotated[
        str | None,
        Option(metavar="ACTION", help="Explain against this action; by default the next best."),
    ] = None,
    reason_names: Annotated[
        Path | None,
        Option(metavar="FILE", help="Words for the reasons: CSV headed column,name, or .json."),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Decide for each row of a file of any size, in order."""
    import polars as pl

    from costspan.io.readers import open_table
    from costspan.io.reason_names import read_reason_names
    from costspan.io.typed_table import unusual_guesses
    from costspan.io.writers import check_table_name, write_batches
    from costspan.model_file.applying import SavedModel

    check_jobs(jobs)
    out, changes = None if str(out) == "-" else out, costs.given()
    costs.params()  # Checked before anything slow.
    check_table_name(out)
    check_outputs([out], [model, data, *costs.files, *filter(None, [reason_names])])
    names = read_reason_names(reason_names) if reason_names else None
    saved = SavedModel(model)
    to_terminal = out is None and sys.stdout.isatty()  # There, a bar would run through the rows.
    options = reading.options([*saved.metadata.columns, *(keep or [])], verbose=not to_terminal)
    with open_table(data, options) as unnamed:
        tables = saved.named(unnamed)
        first = next(tables)
        tell(*unusual_guesses(first))
        kept = list(dict.fromkeys(first.column(name, "keep") for name in keep or []))
        params = costs.params(saved.classifier.classes_)
        limited = limits.given(changes, saved.classifier.policy_)
        problem = saved.problem(changes, limited, params.get("prevalence"))
        for_file = replace(problem.limits, volume=None)  # A count is for the whole file.
        costs.announce(problem.costs, problem.prevalence, for_file)
        saved.classifier.set_params(n_jobs=jobs)
        decider = saved.with_costs({**changes, **params, **limited})
        counts = Counter(dict.fromkeys(map(str, decider.actions_.tolist()), 0))

        def batches() -> Generator[pl.DataFrame, None, None]:
            from costspan.estimators.fitted_model import FittedModel

            parts = chain([first], tables)
            inputs = ((saved.input_from(t), [t.frame[name] for name in kept]) for t in parts)
            fitted = FittedModel.from_estimator(decider)
            request = fitted.request_reasons(reasons, rather_than, names)
            for found, columns in fitted.decide_in_batches(inputs, request):
                decided = pl.DataFrame(found)
                counts.update({str(k): n for k, n in decided["prediction"].value_counts().rows()})
                yield pl.DataFrame([*_named_apart(columns, decided.columns), *decided])

        with closing(batches()) as decided:  # A failed write leaves no scored rows on disk.
            write_batches(decided, out)

    first.source.input_warnings.report()
    written = f" Predictions written to {out}" if out else ""
    if problem.costs.is_table or len(counts) > 2:
        shares = ", ".join(f"{action} {count:,}" for action, count in counts.items())
        tell(f"Decided {counts.total():,} rows: {shares}.{written}")
    else:
        tell(f"Flagged {counts[str(decider.pos_label_)]:,} of {counts.total():,} rows.{written}")


def _named_apart(kept: "list[pl.Series]", results: list[str]) -> "list[pl.Series]":
    """Rename the kept columns that have the name of a result, by adding ``_input``."""
    taken, renamed = {*results, *(column.name for column in kept)}, []
    for column in kept:
        name = column.name
        while column.name in results and name in taken:
            name += "_input"
        taken.add(name)
        renamed.append(column.alias(name))
    return renamed

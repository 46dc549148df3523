"""The command ``costspan predict``, which streams a file through a saved model."""

import secrets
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
from costspan.cli.flags import (
    MOST_SEED,
    Data,
    Jobs,
    ModelFile,
    ObservedUnder,
    ReadingFlags,
    check_jobs,
)
from costspan.cli.limit_flags import LimitFlags, parse_share
from costspan.cli.listing import ListFlags
from costspan.io.data_files import file_names
from costspan.io.output import check_outputs

if TYPE_CHECKING:
    import polars as pl
    from sklearn.base import BaseEstimator

    from costspan.costs import CostArguments
    from costspan.model_file.applying import SavedModel


def predict(
    model: ModelFile,
    data: Data,
    costs: CostFlags,
    limits: LimitFlags,
    reading: ReadingFlags,
    listed: ListFlags,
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
    control: Annotated[
        str | None,
        Option(metavar="SHARE", help="Give each row this chance of joining a control group."),
    ] = None,
    observed_under: ObservedUnder = None,
    seed: Annotated[
        int | None,
        Option(min=0, max=MOST_SEED, metavar="N", help="Repeat a control group's draw."),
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
    out, keep, changes = listed.path, listed.keep or [], costs.given()
    chance = parse_share(control, "control") if control else None
    seed = secrets.randbelow(MOST_SEED) if seed is None else seed
    costs.params()  # Checked before anything slow.
    check_table_name(out)
    check_outputs([out], [model, *file_names(data), *costs.files, *filter(None, [reason_names])])
    names = read_reason_names(reason_names) if reason_names else None
    saved = SavedModel(model)
    to_terminal = out is None and sys.stdout.isatty()  # There, a bar would run through the rows.
    options = reading.options([*saved.metadata.columns, *keep], verbose=not to_terminal)
    listed.check_room(data, options)
    with open_table(data, options) as unnamed:
        tables = saved.named(unnamed)
        first = next(tables)
        tell(*unusual_guesses(first))
        kept = list(dict.fromkeys(first.column(name, "keep") for name in keep))
        saved.classifier.set_params(n_jobs=jobs)
        if observed_under is not None:
            saved.classifier.set_params(observed_under=observed_under)
        decider = with_flags(saved, changes, costs, limits)
        counts = Counter(dict.fromkeys(map(str, decider.actions_.tolist()), 0))

        from costspan.estimators.fitted_model import FittedModel, saved_wording

        fitted, wanted = FittedModel.from_estimator(decider), listed.wanted(decider.actions_)
        request = fitted.request_reasons(reasons, rather_than, names)
        group, reader = fitted.control_group(chance, seed), fitted.reader

        def batches() -> Generator[pl.DataFrame, None, None]:
            inputs = (
                (saved.input_from(table), [listed.kept(table, name, reader) for name in kept])
                for table in chain([first], tables)
            )
            for found, columns in fitted.decide_in_batches(inputs, request, group):
                decided = pl.DataFrame(found)
                counts.update({str(k): n for k, n in decided["prediction"].value_counts().rows()})
                yield pl.DataFrame([*_named_apart(columns, decided.columns), *decided])

        with closing(batches()) as decided:  # A failed write leaves no scored rows on disk.
            write_batches(listed.arranged(decided, wanted, hasattr(decider, "predict_proba")), out)

    first.source.input_warnings.report()
    if group is not None:
        from costspan.report.effects import control_sentence

        action, wording = decider.actions_.tolist()[group.action], saved_wording(fitted.metadata)
        cost = None if saved.metadata.weight else group.cost  # The weights were not read.
        tell(control_sentence(group.rows, cost, action, wording))
        lacking = "The list lacks rows that evaluate will need. " * bool(wanted)
        tell(f"{lacking}To draw the same group from this file again, give --seed {seed}.")
    listed_rows = sum(counts[action] for action in set(wanted))
    which = f"The {listed_rows:,} listed rows are" if wanted else "Predictions"
    written = f" {which} written to {out}" if out else ""
    if fitted.policy.table.stated.is_table or len(counts) > 2:
        shares = ", ".join(f"{action} {count:,}" for action, count in counts.items())
        tell(f"Decided {counts.total():,} rows: {shares}.{written}")
    else:
        tell(f"Flagged {counts[str(decider.pos_label_)]:,} of {counts.total():,} rows.{written}")


def with_flags(
    saved: "SavedModel", changes: "CostArguments", costs: CostFlags, limits: LimitFlags
) -> "BaseEstimator":
    """Return the saved model with any costs and limits that flags give, and say which apply.

    ``changes`` are the costs as ``costs.given`` has parsed them.
    """
    params = costs.params(saved.classifier.classes_)
    limited = limits.given(changes, saved.classifier.policy_)
    problem = saved.problem(changes, limited, params.get("prevalence"))
    for_file = replace(problem.limits, volume=None)  # A count is for the whole file.
    costs.announce(problem.costs, problem.prevalence, for_file)
    return saved.with_costs({**changes, **params, **limited})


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

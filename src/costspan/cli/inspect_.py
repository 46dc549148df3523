"""The command ``costspan inspect``, which shows how a table is read, or what a model file holds."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from costspan.cli.console import aligned, show, show_json
from costspan.cli.flags import Data, FeatureFlags, Json, ReadingFlags
from costspan.cli.job_template import check_job_is_new, write_first_job
from costspan.exceptions import InputError, listing

if TYPE_CHECKING:
    from costspan.io.readers import Table
    from costspan.io.typed_table import ColumnSummary


def inspect(
    data: Data,
    features: FeatureFlags,
    reading: ReadingFlags,
    target: Annotated[
        str | None, Option(metavar="COL", help="The label's column, for the suggested command.")
    ] = None,
    write_job: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Write a job file to start from.")
    ] = None,
    json: Json = False,
) -> None:
    """Show how a table is read and suggest a fit command, or show what a model file holds."""
    from costspan.cli.loading import given_types
    from costspan.io.readers import read_file
    from costspan.io.typed_table import likely_target, summarise
    from costspan.model_file.archive import is_model_file

    if len(data) == 1 and is_model_file(data[0]):
        if write_job:
            raise InputError(f"--write-job needs a table, but {data[0]} is a model. Give its data.")
        _inspect_model(Path(data[0]), json)
        return
    if write_job:
        check_job_is_new(write_job, data)
    table = read_file(data, reading.options([target])).without_blanks()
    given = given_types(features, table.column)
    columns = [summarise(table, name, given.get(name)) for name in table.frame.columns]
    target = table.column(target, "target") if target else likely_target(table, columns)
    flags = [*_label_flags(table, target), "--fn-cost", "5:15", *_repeated(reading, features)]
    command = shlex.join(["costspan", "fit", *data, *flags])
    if write_job:
        write_first_job(write_job, data, table, target, columns, asdict(reading) | asdict(features))
    guesses = dict(table.source.guesses)
    if table.source.files:
        guesses["files"] = str(len(table.source.files))
    if table.sparse is not None:
        guesses["sparse features"] = str(len(set(table.sparse.indices)))
    if json:
        found = {"rows": len(table.lines), "read_with": guesses}
        show_json(found | {"columns": list(map(asdict, columns)), "suggestion": command})
        return
    to_fill = ", and the label to flag for LABEL" if "LABEL" in flags else ""
    to_fill = to_fill if target else ", and the label's column and value for COLUMN and LABEL"
    header = ["#", "Column", "Read as", "Missing values", "Distinct", "Examples"]
    show(
        f"{table.source.name}: {len(table.lines):,} rows\n"
        + aligned([[k, repr(v) if k == "separator" else v] for k, v in guesses.items()]),
        aligned([header, *([k, *_cells(column)] for k, column in enumerate(columns, 1))]),
        "\n".join(column.detail for column in columns if column.type == "unreadable"),
        f"To train, with your own costs in place of 5:15{to_fill}:\n  {command}",
    )


def _inspect_model(path: Path, as_json: bool) -> None:
    """Show where a model came from, what it decides for, and what its estimate said."""
    from costspan.model_file.applying import SavedModel
    from costspan.report.words import policy_sentences
    from costspan.wording import Wording

    saved = SavedModel(path)
    known, classifier = saved.metadata, saved.classifier
    costs, limits = policy_sentences(classifier.policy_, known.prevalence)
    facts = {
        "classifier": type(classifier).__name__,
        "classes": classifier.classes_.tolist(),
        "actions": classifier.actions_.tolist(),
        "observed_under": classifier.observed_under,
    }
    if as_json:
        show_json(facts | known.as_dict() | {"costs": costs, "limits": limits})
        return
    wording, estimate = Wording(known.unit, known.row_name), "none is saved with the model"
    if known.cost is not None and known.cost_ci:
        interval = wording.between((known.cost_ci[0], known.cost_ci[1]))
        estimate = (
            f"verdict {known.verdict!r}; {wording.per_row(known.cost)} (95% interval {interval})"
        )
    observed_under = classifier.observed_under
    lines = {
        "Classifier": facts["classifier"],
        "Data": known.data_rows and f"{known.data_name}, with {wording.count(known.data_rows)}",
        "SHA-256": known.data_hash,
        "Target": known.target,
        "Classes": listing(classifier.classes_.tolist()),
        "Actions": listing(classifier.actions_.tolist()),
        "True labels after": None if observed_under is None else repr(observed_under),
        "Columns": listing(known.features or getattr(classifier, "feature_names_in_", []), 20),
        "Left out": ", ".join(f"{name} ({why})" for name, why in known.ignored.items()),
        "Estimate": estimate,
        "Versions": ", ".join(f"{name} {number}" for name, number in known.versions.items()),
    }
    show(aligned([line for line in lines.items() if line[1]]), "\n".join([*costs, *limits]))


def _cells(column: "ColumnSummary") -> list[object]:
    has_short_detail = column.detail and column.type != "unreadable"
    kind = f"{column.type} ({column.detail})" if has_short_detail else column.type
    return [column.name, kind, column.gaps, column.distinct, ", ".join(map(repr, column.examples))]


def _label_flags(table: "Table", target: str | None) -> list[str]:
    """Suggest the flags for the label. The rarest is the usual one to flag, unless it is a no."""
    from costspan.preprocessing.cells.text import TRUTH_VALUES
    from costspan.preprocessing.labels import spellings

    if target is None:
        return ["--target", "COLUMN", "--positive", "LABEL"]
    labels = spellings(table.frame[target])
    rarest = min(labels, key=lambda key: labels[key].rows, default="0")
    is_a_no = rarest in ("-1", "negative") or TRUTH_VALUES.get(rarest) == 0
    flags = ["--target", target, "--positive", "LABEL" if is_a_no else labels[rarest].text]
    return [*flags, "--one-vs-rest"] if len(labels) > 2 else flags


def _repeated(reading: ReadingFlags, features: FeatureFlags) -> list[str]:
    """Write out the flags that were given here, which ``fit`` will need too."""
    words = []
    for name, value in (asdict(reading) | asdict(features)).items():
        option = "--type" if name == "types" else "--" + name.replace("_", "-")
        if name == "header" and value is not None:
            words.append("--header" if value else "--no-header")
        elif value is not None:
            for item in value if isinstance(value, list) else [value]:
                words += [option, str(item)]
    return words

"""The command ``costspan monitor``, which compares an unlabelled file with training."""

from itertools import chain
from typing import Annotated

from typer import Option

from costspan.cli import flags
from costspan.cli.console import paragraphs_of, show, show_json, tell
from costspan.cli.process import failing_afterwards
from costspan.io.data_files import file_names, name_of
from costspan.io.output import check_outputs


def monitor(
    model: flags.ModelFile,
    data: flags.Data,
    reading: flags.ReadingFlags,
    naming: flags.NamingFlags,
    group: Annotated[
        str | None,
        Option(metavar="COL", help="Rows with one value are not independent; fit's by default."),
    ] = None,
    report: flags.Report = None,
    json: flags.Json = False,
    jobs: flags.Jobs = None,
    fail_on_shift: Annotated[
        bool, Option("--fail-on-shift", help="Exit with status 3 if the rows have shifted.")
    ] = False,
) -> None:
    """Compare a file that has no labels yet with the model's training data."""
    from costspan.io.dataset import GROUP_COLUMN, group_keys
    from costspan.io.readers import open_table
    from costspan.io.typed_table import unusual_guesses
    from costspan.model_file.applying import SavedModel
    from costspan.preprocessing.cells.text import find_column

    flags.check_jobs(jobs)
    check_outputs([report], [model, *file_names(data)])
    saved = SavedModel(model)
    with open_table(data, reading.options([*saved.metadata.columns, group])) as unnamed:
        tables = saved.named(unnamed)
        first = next(tables)
        tell(*unusual_guesses(first))

        from costspan.estimators.fitted_model import FittedModel, saved_wording

        saved.classifier.set_params(n_jobs=jobs)
        trained_by = (name for name, why in saved.metadata.ignored.items() if why == GROUP_COLUMN)
        column = find_column(next(trained_by, ""), first.frame.columns)
        if group:
            column = first.column(group, "group")
        batches = (
            (saved.input_from(table), None, group_keys(table, column) if column else None)
            for table in chain([first], tables)
        )
        fitted = FittedModel.from_estimator(saved.model)
        found = fitted.monitor(batches)

    from costspan.report.monitoring import monitoring_document
    from costspan.report.names import Names

    wording = naming.wording(saved_wording(fitted.metadata))
    document = monitoring_document(found, Names(fitted.policy.table, wording))
    if report:
        title = naming.title or f"{name_of(data)} against the training of {model.name}"
        found.to_html(report, title=title, **vars(wording))
        tell(f"Report written to {report}")
    fails = fail_on_shift and found.status == "shifted"
    with failing_afterwards(f"The {wording.rows} have shifted since training." if fails else None):
        if json:
            show_json(found.as_dict())
        else:
            show(*paragraphs_of(document))

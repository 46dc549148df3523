"""The command ``costspan monitor``, which compares an unlabelled file with training."""

from itertools import chain
from pathlib import Path

from costspan.cli.console import show, show_json, tell
from costspan.cli.flags import (
    Data,
    Jobs,
    Json,
    ModelFile,
    NamingFlags,
    ReadingFlags,
    Report,
    check_jobs,
)


def monitor(
    model: ModelFile,
    data: Data,
    reading: ReadingFlags,
    naming: NamingFlags,
    report: Report = None,
    json: Json = False,
    jobs: Jobs = None,
) -> None:
    """Compare a file that has no labels yet with the model's training data."""
    from costspan.io.output import check_outputs
    from costspan.io.readers import open_table
    from costspan.io.typed_table import unusual_guesses
    from costspan.model_file.applying import SavedModel

    check_jobs(jobs)
    check_outputs([report], [model, data])
    saved = SavedModel(model)
    with open_table(data, reading.options(saved.metadata.columns)) as unnamed:
        tables = saved.named(unnamed)
        first = next(tables)
        tell(*unusual_guesses(first))

        from costspan.estimators.fitted_model import FittedModel, saved_wording

        saved.classifier.set_params(n_jobs=jobs)
        batches = ((saved.input_from(table), None) for table in chain([first], tables))
        fitted = FittedModel.from_estimator(saved.model)
        found = fitted.monitor(batches)

    from costspan.report.monitoring import MonitoringSummary
    from costspan.report.words import aligned

    if report:
        title = naming.title or f"{Path(data).name} against the training of {model.name}"
        found.to_html(report, title=title, unit=naming.unit, row_name=naming.row_name)
        tell(f"Report written to {report}")
    if json:
        show_json(found.as_dict())
        return
    bulletin = MonitoringSummary(
        found, fitted.policy.table, naming.wording(saved_wording(fitted.metadata))
    )
    show(
        f"{bulletin.headline} {bulletin.advice}",
        *map(aligned, (bulletin.shifts, bulletin.figures)),
        "\n".join(bulletin.caveats),
    )

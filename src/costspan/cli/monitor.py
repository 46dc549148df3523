"""The command ``costspan monitor``, which compares an unlabelled file with training."""

from itertools import chain
from pathlib import Path

from costspan.cli import flags
from costspan.cli.console import aligned, show, show_json, tell
from costspan.io.output import check_outputs


def monitor(
    model: flags.ModelFile,
    data: flags.Data,
    reading: flags.ReadingFlags,
    naming: flags.NamingFlags,
    report: flags.Report = None,
    json: flags.Json = False,
    jobs: flags.Jobs = None,
) -> None:
    """Compare a file that has no labels yet with the model's training data."""
    from costspan.io.readers import open_table
    from costspan.io.typed_table import unusual_guesses
    from costspan.model_file.applying import SavedModel

    flags.check_jobs(jobs)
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

    if report:
        title = naming.title or f"{Path(data).name} against the training of {model.name}"
        found.to_html(report, title=title, unit=naming.unit, row_name=naming.row_name)
        tell(f"Report written to {report}")
    if json:
        show_json(found.as_dict())
        return
    wording = naming.wording(saved_wording(fitted.metadata))
    summary = MonitoringSummary(found, fitted.policy.table, wording)
    grids = map(aligned, (summary.shifts, summary.figures))
    show(f"{summary.headline} {summary.advice}", *grids, "\n".join(summary.caveats))

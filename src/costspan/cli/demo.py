"""The command ``costspan demo``, which shows a whole job without any data of the user's."""

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from costspan.cli.console import aligned, show, tell
from costspan.cli.cost_flags import CostFlags
from costspan.cli.fit import MethodFlags, fit
from costspan.cli.flags import FeatureFlags, LabelFlags, NamingFlags, ReadingFlags, RunFlags
from costspan.cli.limit_flags import LimitFlags
from costspan.cli.results import EvidenceFlags, OutputFlags
from costspan.cli.saving import SavingFlags
from costspan.exceptions import InputError, closest
from costspan.io.output import atomic, check_outputs, scratch_folder
from costspan.wording import in_turn

if TYPE_CHECKING:
    import polars as pl
    from sklearn.pipeline import Pipeline

JOBS = ("churn", "credit", "screening", "campaign", "fraud")
_STORY = (
    "Wisconsin breast cancer data, with made-up costs. Each patient is discharged, treated, or "
    "sent for a second test that settles the matter."
)
_COSTS = """action,malignant,benign
discharge,missed_cancer,0
retest,second_test,second_test
treat,0,needless_treatment
"""
_MEASURES = ["radius", "texture", "smoothness", "concave points", "symmetry"]
_UNKNOWNS = ["missed_cancer=10000:40000", "needless_treatment=3000:9000", "second_test=300:900"]


def demo(
    context: Context,
    name: Annotated[
        str | None, Argument(metavar="[JOB]", help=f"{in_turn(JOBS, 'or')}.", show_default=False)
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Where to write the report.")
    ] = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="Save the model here.")] = None,
) -> None:
    """Write a generated table and a job file, and run that job. Without JOB, show a short demo."""
    if name is None:
        _show_breast_cancer(report or Path("costspan-demo.html"), model)
        return
    if name not in JOBS:
        raise InputError(f"There is no demo {name!r}. {closest(name, JOBS)}")
    labelled, new, job = _write_job(name)
    tell(
        f"Wrote the generated table {labelled}, new rows without labels in {new}, and the job "
        f"file {job}. The rows are made up, so the results say nothing about the real world.",
        f"Running: costspan fit --job {job}",
    )
    outputs = [f"--{key}={path}" for key, path in (("report", report), ("model", model)) if path]
    program = context.find_root().command
    if status := program.main(["fit", f"--job={job}", *outputs], standalone_mode=False):
        raise Exit(status)
    show(
        f"\nTo decide for new rows: costspan predict {model or f'--job {job}'} {new} --out list.csv"
    )


def job_files(name: str) -> dict[Path, bytes]:
    """Return the content of a demo's labelled table, of its new rows, and of its job file."""
    from costspan.cli.demo_tables import tables_for

    labelled, new = tables_for(name)
    job = files("costspan.cli") / "templates" / "demos" / f"{name}.toml"
    return {
        Path(f"{name}-generated.csv"): labelled.write_csv().encode(),
        Path(f"{name}-generated-new.csv"): new.write_csv().encode(),
        Path(f"{name}-demo.toml"): job.read_bytes(),
    }


def _write_job(name: str) -> list[Path]:
    """Write a demo's files to the current folder, unless that would undo the user's changes."""
    contents = job_files(name)
    check_outputs(contents, inputs=[])
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists, and differs from what the demo would write. To run the job with "
                f"your changes, use costspan fit --job {name}-demo.toml. To start again, remove "
                "that file or go to another folder."
            )
    for path, content in contents.items():
        with atomic(path) as stream:
            stream.write(content)
    return list(contents)


def _show_breast_cancer(report: Path, model: Path | None) -> None:
    """Train on scikit-learn's breast cancer data, write a report, and give some reasons."""
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    tell(_STORY)
    data = load_breast_cancer()
    patients = pl.DataFrame(data.data, schema=data.feature_names.tolist())
    # Most of the thirty columns repeat each other, and none of those would stand out as a reason.
    patients = patients.select(f"worst {measure}" for measure in _MEASURES)
    with scratch_folder() as folder:
        path, costs = folder / "breast-cancer.csv", folder / "costs.csv"
        patients.with_columns(diagnosis=pl.Series(data.target_names[data.target])).write_csv(path)
        costs.write_text(_COSTS)
        fitted = fit(
            data=[str(path)],
            labels=LabelFlags("diagnosis", "malignant"),
            costs=CostFlags(cost_table=costs, unknown=_UNKNOWNS),
            limits=LimitFlags(volume=1000),
            choice=MethodFlags(),
            features=FeatureFlags(),
            reading=ReadingFlags(),
            running=RunFlags(),
            asked=EvidenceFlags(),
            naming=NamingFlags("$", "patient", title="Discharge, retest or treat?"),
            outputs=OutputFlags(report),
            saving=SavingFlags(model),
        )
    show(
        "\n" + _examples(fitted, patients),
        f"Open {report} for the same summary, with sliders and charts.\n"
        f"For a job that you can change, add one of {in_turn(JOBS)} to this command.\n"
        "For your own file, start with: costspan inspect FILE",
    )


def _examples(fitted: "Pipeline", patients: "pl.DataFrame") -> str:
    """Show, for each action, the patient in the middle of those who get it, with two reasons."""
    import polars as pl

    from costspan.estimators.pipeline import DecisionPipeline

    model = DecisionPipeline(fitted.steps)
    ordered = pl.DataFrame(model.decide(patients)).with_row_index().sort("probability")
    middle = pl.col("index").get(pl.len() // 2)
    middles = ordered.group_by("prediction", maintain_order=True).agg(middle)
    decided = pl.DataFrame(model.decide(patients[middles["index"]], reasons=2))
    shown = decided.select("prediction", "probability", "rather_than", "^reason_.$").fill_null("")
    lines = [[action, f"{chance:.1%}", *reasons] for action, chance, *reasons in shown.rows()]
    header = ["Example", "Chance of cancer", "Rather than", "First reason", "Second reason"]
    return aligned([header, *lines])

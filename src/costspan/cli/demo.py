"""The command ``costspan demo``, which shows a whole job on data that scikit-learn ships."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from costspan.cli.console import aligned, show, tell
from costspan.cli.cost_flags import CostFlags
from costspan.cli.fit import MethodFlags, fit
from costspan.cli.flags import FeatureFlags, LabelFlags, NamingFlags, ReadingFlags, RunFlags
from costspan.cli.limit_flags import LimitFlags
from costspan.cli.results import EvidenceFlags, OutputFlags
from costspan.cli.saving import SavingFlags

if TYPE_CHECKING:
    import polars as pl
    from sklearn.pipeline import Pipeline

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
    report: Annotated[Path, Option(metavar="FILE.html", help="Where to write the report.")] = Path(
        "costspan-demo.html"
    ),
    model: Annotated[Path | None, Option(metavar="FILE", help="Save the model here.")] = None,
) -> None:
    """Train on scikit-learn's breast cancer data, write a report, and give some reasons."""
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    from costspan.io.output import scratch_folder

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
            naming=NamingFlags("$", "patient", "Discharge, retest or treat?"),
            outputs=OutputFlags(report),
            saving=SavingFlags(model),
        )
    show(
        "\n" + _examples(fitted, patients),
        f"Open {report} for the brief, the sliders and the charts.\n"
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

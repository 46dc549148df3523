"""costspan demo"""

from pathlib import Path
from typing import Annotated

from costspan.cli.console import show, tell
from costspan.cli.cost_flags import CostFlags
from costspan.cli.evidence import EvidenceFlags
from costspan.cli.fit import MethodFlags, fit
from costspan.cli.flags import Features, Labels, Reading, Running, flag
from costspan.cli.limit_flags import LimitFlags
from costspan.cli.results import Outputs


def demo(
    report: Annotated[Path, flag("FILE.html", "Where to write the report.")] = Path(
        "costspan-demo.html"
    ),
    model: Annotated[Path | None, flag("FILE", "Save the model here.")] = None,
) -> None:
    """Train on scikit-learn's breast cancer data, and write a report."""
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    from costspan.io.output import scratch_folder

    tell("Wisconsin breast cancer data: say that missing a tumour costs 5 to 15 needless biopsies.")
    data = load_breast_cancer()
    frame = pl.DataFrame(data.data, schema=data.feature_names.tolist())
    with scratch_folder() as folder:
        path = folder / "breast-cancer.csv"
        frame.with_columns(diagnosis=pl.Series(data.target_names[data.target])).write_csv(path)
        fit(
            data=str(path),
            labels=Labels("diagnosis", "malignant"),
            costs=CostFlags("5:15"),
            limits=LimitFlags(),
            choice=MethodFlags(),
            features=Features(),
            reading=Reading(),
            running=Running(),
            asked=EvidenceFlags(),
            outputs=Outputs(report),
            model=model,
        )
    show(
        f"\nOpen {report} for the charts and the cost slider.\nFor your own file, start with: "
        "costspan inspect FILE"
    )

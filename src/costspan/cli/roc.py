"""costspan roc"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from costspan.cli.console import show, show_json, tell
from costspan.cli.flags import Data, Features, Json, Labels, Reading, Running, text
from costspan.exceptions import InputError

if TYPE_CHECKING:
    from costspan.evaluation.asymmetry import AsymmetryRoc

_TESTING = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


def roc(
    data: Data,
    labels: Labels,
    features: Features,
    reading: Reading,
    running: Running,
    plot: Annotated[
        Path | None, text("FILE", "Draw the curves and the mismatch: .png, .svg or .pdf.")
    ] = None,
    kernel: Annotated[str, text("NAME", "linear, rbf or poly.")] = "linear",
    loss: Annotated[str, text("NAME", "hinge, square, erf or logistic.")] = "hinge",
    total: Annotated[float, text("NUMBER", "C+ plus C-, for a row of mean weight.")] = 2.0,
    json: Json = False,
) -> None:
    """Draw held-out ROC curves from varying the intercept, the training asymmetry, and both."""
    from costspan.cli.dataset import Dataset
    from costspan.io.output import check_outputs
    from costspan.report.words import aligned, figure
    from costspan.validation import check_choice, check_positive

    check_choice(kernel, "--kernel", ("linear", "rbf", "poly"))
    check_positive(total, "--total")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {plot} has no known ending. Use .png, .svg or .pdf.")
    check_outputs([plot], [data])
    dataset = Dataset.read(data, reading, labels, features)

    from costspan.assessment.roc import asymmetry_roc

    rows = dataset.rows
    sample = rows.sample(dataset.X, None, dataset.time)
    weight = sample.target.weight
    with running.backend():
        result = asymmetry_roc(
            dataset.X, rows.y, loss=loss, total=total, kernel=kernel,
            cv=sample.splits(5, running.seed), preprocessor=dataset.encoder(),
            pos_label=rows.labels.values[0], sample_weight=weight / weight.mean(),
            **running.settings,
        )  # fmt: skip
    if plot:
        _draw(result, plot)
    one = result.intercept_curve.envelope()
    areas = {
        "intercept": one.auc,
        "asymmetry": result.asymmetry_envelope.auc,
        "both": result.both.auc,
    }
    choices = [
        (beta, result.best_training(beta), one.best(beta, 1 - beta).cost) for beta in _TESTING
    ]
    if json:
        best = [
            {
                "testing_asymmetry": beta,
                "training_asymmetry": c.asymmetry,
                "shift": c.shift if abs(c.shift) < float("inf") else None,
                "cost": c.cost,
                "intercept_only_cost": cost,
            }
            for beta, c, cost in choices
        ]
        points = {
            "asymmetries": result.asymmetries,
            "fpr": result.asymmetry_curve.fpr,
            "tpr": result.asymmetry_curve.tpr,
            "consistent": result.consistent,
        }
        show_json(
            rows.as_dict()
            | {"auc": areas, "best": best}
            | {k: v.tolist() for k, v in points.items()}
        )
        return
    header = [
        "Testing asymmetry",
        "Best training asymmetry",
        "Intercept shift",
        "Cost",
        "Intercept only",
    ]
    show(
        "Area under each envelope: "
        + ", ".join(f"{name} {area:.3f}" for name, area in areas.items())
        + ".\n"
        "ROC-consistent training asymmetries: "
        f"{result.consistent.sum()} of {len(result.consistent)}.",
        aligned(
            [
                header,
                *(
                    [b, f"{c.asymmetry:.3f}", f"{c.shift + 0:+.3f}", figure(c.cost), figure(k)]
                    for b, c, k in choices
                ),
            ]
        ),
        "Asymmetry is fn / (fn + fp). "
        "The best rule is chosen on the rows that it is scored on, so its\n"
        "cost is optimistic; 'fit --method path' guards against that.",
    )


def _draw(result: "AsymmetryRoc", path: Path) -> None:
    from matplotlib.figure import Figure

    from costspan.io.output import atomic
    from costspan.plot import AsymmetryRocDisplay, MismatchDisplay

    figure = Figure(figsize=(11, 5), layout="constrained")
    left, right = figure.subplots(1, 2)
    AsymmetryRocDisplay(result).plot(left)
    MismatchDisplay(result).plot(right)
    with atomic(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=120)
    tell(f"Plot written to {path}")

"""The command ``costspan roc``, which draws the ROC curves of Bach, Heckerman and Horvitz."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from costspan.catalogue import FEATURE_KERNELS, LOSSES
from costspan.cli.console import aligned, show, show_json, tell
from costspan.cli.flags import (
    Data,
    FeatureFlags,
    Json,
    LabelFlags,
    ReadingFlags,
    RunFlags,
)
from costspan.exceptions import InputError
from costspan.io.data_files import file_names
from costspan.io.output import check_outputs
from costspan.wording import figure, in_turn

if TYPE_CHECKING:
    from costspan.metrics.roc import AsymmetryRoc

_TESTING = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


def roc(
    data: Data,
    labels: LabelFlags,
    features: FeatureFlags,
    reading: ReadingFlags,
    running: RunFlags,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw the curves and the mismatch: .png, .svg or .pdf."),
    ] = None,
    kernel: Annotated[
        str, Option(metavar="NAME", help=f"{in_turn(FEATURE_KERNELS, 'or')}.")
    ] = "linear",
    loss: Annotated[str, Option(metavar="NAME", help=f"{in_turn(LOSSES, 'or')}.")] = "hinge",
    total: Annotated[
        float, Option(metavar="NUMBER", help="C+ plus C-, for a row of mean weight.")
    ] = 2.0,
    json: Json = False,
) -> None:
    """Draw held-out ROC curves from varying the intercept, the training asymmetry, and both."""
    from costspan.cli.loading import read_dataset, rows_json
    from costspan.validation import check_choice, check_positive

    check_choice(kernel, "--kernel", FEATURE_KERNELS)
    check_positive(total, "--total")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {plot} has no known ending. Use .png, .svg or .pdf.")
    check_outputs([plot], file_names(data))
    dataset = read_dataset(data, reading, labels, features)

    from costspan.evaluation.roc import asymmetry_roc

    rows = dataset.rows.without_history()
    rows = rows.with_weight(rows.weight / rows.weight.mean())
    with running.backend():
        keywords = {"preprocessor": dataset.encoder(), **rows.keywords(), **running.params}
        result = asymmetry_roc(rows.X, rows.y, loss=loss, total=total, kernel=kernel, **keywords)
    if plot:
        _draw(result, plot)
    if json:
        show_json(rows_json(dataset) | _as_json(result))
    else:
        show(*_describe(result))


def _areas(result: "AsymmetryRoc") -> dict[str, float]:
    intercept, asymmetry = result.intercept_curve.envelope(), result.asymmetry_envelope
    return {"intercept": intercept.auc, "asymmetry": asymmetry.auc, "both": result.both.auc}


def _intercept_only_cost(result: "AsymmetryRoc", testing: float) -> float:
    return result.intercept_curve.best(testing, 1 - testing).cost


def _as_json(result: "AsymmetryRoc") -> dict[str, Any]:
    choices = {testing: result.best_training(testing) for testing in _TESTING}
    return {
        "auc": _areas(result),
        "best": [
            {
                "testing_asymmetry": testing,
                "training_asymmetry": choice.asymmetry,
                "shift": choice.shift if math.isfinite(choice.shift) else None,
                "cost": choice.cost,
                "intercept_only_cost": _intercept_only_cost(result, testing),
            }
            for testing, choice in choices.items()
        ],
        "asymmetries": result.asymmetries.tolist(),
        "fpr": result.asymmetry_curve.fpr.tolist(),
        "tpr": result.asymmetry_curve.tpr.tolist(),
        "consistent": result.consistent.tolist(),
    }


def _describe(result: "AsymmetryRoc") -> list[str]:
    areas = ", ".join(f"{name} {area:.3f}" for name, area in _areas(result).items())
    best = "Best training asymmetry", "Intercept shift", "Cost"
    lines = [["Testing asymmetry", *best, "Intercept only"]]
    for testing in _TESTING:
        asymmetry, shift, cost = result.best_training(testing)
        costs = figure(cost), figure(_intercept_only_cost(result, testing))
        lines.append([str(testing), f"{asymmetry:.3f}", f"{shift:+z.3f}", *costs])
    return [
        f"Area under each envelope: {areas}.\nROC-consistent training asymmetries: "
        f"{result.consistent.sum()} of {len(result.consistent)}.",
        aligned(lines),
        "Asymmetry is fn / (fn + fp). The best rule is chosen on the rows that it is scored on, so "
        "its\ncost is optimistic; 'fit --method path' guards against that.",
    ]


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

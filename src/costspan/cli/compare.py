"""costspan compare"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from costspan.cli.console import show, show_json
from costspan.cli.flags import (
    METHODS,
    CostFlags,
    Data,
    Features,
    Json,
    Labels,
    Reading,
    Running,
    text,
)

if TYPE_CHECKING:
    from costspan.assessment.comparison import Comparison


def compare(
    data: Data,
    labels: Labels,
    costs: CostFlags,
    features: Features,
    reading: Reading,
    running: Running,
    method: Annotated[
        list[str] | None, text("NAME", "Repeatable; by default auto, cisvm, cssvm, codis and path.")
    ] = None,
    splits: Annotated[int, Option(min=2, metavar="N", help="How many hold-outs.")] = 10,
    json: Json = False,
) -> None:
    """Test the methods on the same splits, beside a cost-blind SVM and the constant rules."""
    from costspan.cli.dataset import Dataset
    from costspan.validation import check_choice

    methods = [check_choice(name, "--method", METHODS) for name in method or METHODS]
    settings, _ = costs.echoed()
    dataset = Dataset.read(data, reading, labels, features)

    from costspan.assessment import comparison

    rows = dataset.rows
    with running.backend():
        result = comparison.compare(
            methods, dataset.X, rows.y, pos_label=rows.labels.values[0], sample_weight=rows.weight,
            groups=rows.groups, time=dataset.time, n_splits=splits, preprocessor=dataset.encoder(),
            **settings, **running.settings,
        )  # fmt: skip
    if json:
        show_json(rows.as_dict() | result.as_dict())
    else:
        show(*_describe(result), "\n".join(dataset.describe()))


def _describe(result: "Comparison") -> list[str]:
    from costspan.report.words import aligned, figure

    best, equals = result.ranking[0], result.significantly_best()
    rivals = [name for name in result.ranking[1:] if name in equals]
    if constants := [name for name in equals if name.startswith("flag-")]:
        verdict = f"No method clearly beats {constants[0]} at the middle costs."
    else:
        doubt = (
            f"but not significantly cheaper than {', '.join(rivals)}"
            if rivals
            else "significantly so"
        )
        verdict = f"{best} is the cheapest at the middle costs, {doubt}."
    rows = [["Method", "Low", "Middle", "High", "p", "Won/tied/lost", "Sign test", "Among best"]]
    for name, entry in result.as_dict()["methods"].items():
        tally = result.split_tally(name, best)
        tests = [f"{result.p_value(name, best):.3f}", str(tally), f"{tally.sign_test:.3f}"]
        costs = map(figure, entry["cost_by_point"][::2])
        rows.append(
            [
                name,
                *costs,
                *(["-"] * 3 if name == best else tests),
                f"{entry['significantly_best']} of 5",
            ]
        )
    key = (
        f"Cost per row over {result.scheme}. Tests are against {best} at the middle costs.\n"
        "p is from a t-test corrected for overlapping splits; "
        "the sign test over splits is not corrected.\n"
        "The last column counts the five costs at which no method is significantly cheaper."
    )
    return [verdict, aligned(rows), key]

"""The command ``costspan compare``, which tests several methods on the same splits."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from costspan.catalogue import METHODS
from costspan.cli.console import aligned, show, show_json
from costspan.cli.cost_flags import CostFlags
from costspan.cli.flags import (
    Data,
    FeatureFlags,
    Json,
    LabelFlags,
    ReadingFlags,
    RunFlags,
)
from costspan.cli.limit_flags import LimitFlags
from costspan.wording import figure, in_turn

if TYPE_CHECKING:
    from costspan.metrics.comparison import Comparison


def compare(
    data: Data,
    labels: LabelFlags,
    costs: CostFlags,
    limits: LimitFlags,
    features: FeatureFlags,
    reading: ReadingFlags,
    running: RunFlags,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help=f"{in_turn(METHODS, 'or')}. Repeatable; by default all that take the costs and "
            "limits.",
        ),
    ] = None,
    splits: Annotated[int, Option(min=2, metavar="N", help="How many hold-outs.")] = 10,
    json: Json = False,
) -> None:
    """Test the methods on the same splits, beside a cost-blind SVM and the constant rules."""
    from costspan.cli.loading import columns_sentence, read_dataset, rows_json, rows_sentence
    from costspan.policy.params import LimitParams
    from costspan.validation import check_choice

    methods = [check_choice(name, "--method", METHODS) for name in method] if method else None
    given_costs = costs.given()
    limited = limits.given(given_costs)
    stated = costs.for_training(given_costs, limit_params := LimitParams(**limited))
    dataset = read_dataset(
        data, reading, labels, features, stated, limit_params, methods=methods or ["auto"]
    )
    params = {**stated.arguments, **costs.params(dataset.rows.classes), **running.params}

    from costspan.evaluation import comparison

    rows = dataset.rows
    params |= {**limited, "n_splits": splits, "preprocessor": dataset.encoder()}
    with running.backend():
        result = comparison.compare(
            methods, rows.X, rows.recorded_labels, **rows.keywords(), **params
        )
    if json:
        show_json(rows_json(dataset) | result.as_dict())
    else:
        facts = f"{rows_sentence(dataset)}\n{columns_sentence(dataset)}"
        show(_verdict(result), _table(result), _key(result), facts)


def _verdict(result: "Comparison") -> str:
    best, equals = result.ranking[0], result.significantly_best()
    if constants := [name for name in equals if name not in (*METHODS, "svm")]:
        return f"No method clearly beats {constants[0]} at the central costs."
    equal = ", ".join(name for name in result.ranking[1:] if name in equals)
    doubt = f"but not significantly cheaper than {equal}" if equal else "significantly so"
    return f"{best} is the cheapest at the central costs, {doubt}."


def _table(result: "Comparison") -> str:
    best = result.ranking[0]
    points = _pairs(result) or ["Low", "Central", "High"]
    lines = [["Method", *points, "p", "Won/tied/lost", "Sign test", "Among best"]]
    for name, entry in result.as_dict()["methods"].items():
        tally = result.split_tally(name, best)
        tests = [f"{result.p_value(name, best):.3f}", str(tally), f"{tally.sign_test:.3f}"]
        costs = map(figure, entry["cost_by_point"][::2])
        among_best = f"{entry['significantly_best']} of {len(result.points)}"
        lines.append([name, *costs, *(["-"] * len(tests) if name == best else tests), among_best])
    return aligned(lines)


def _pairs(result: "Comparison") -> list[str]:
    """Write the two errors' costs at the points that are shown, if the costs are just those."""
    from costspan.costs import Costs

    return [f"{at.fn:.4g}/{at.fp:.4g}" for at in result.points[::2] if isinstance(at, Costs)]


def _key(result: "Comparison") -> str:
    if _pairs(result):
        where = "at these costs of a miss / a false alarm"
    else:
        where = "with every unknown at its low end, its centre and its high end"
    no_model = "no_model decides for the same costs and limits, knowing only the class shares.\n"
    return (
        f"Cost per row over {result.scheme}, {where}.\n{no_model * ('no_model' in result.costs)}"
        f"Tests are against {result.ranking[0]} at the central costs. "
        "p is from a t-test corrected for overlapping splits;\n"
        "the sign test over splits is not corrected.\n"
        "The last column counts the five costs at which no method is significantly cheaper."
    )

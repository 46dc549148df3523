"""costspan scores"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from costspan.cli.flags import CostFlags, Data, Labels, Reading, Running, Time, flag
from costspan.cli.results import Outputs

if TYPE_CHECKING:
    from costspan.metrics.profile import CostProfile


def scores(
    data: Data,
    score: Annotated[str, flag("COL", "The column of scores; larger means more likely positive.")],
    labels: Labels,
    costs: CostFlags,
    reading: Reading,
    running: Running,
    outputs: Outputs,
    time: Time = None,
) -> None:
    """Choose a threshold for the scores of someone else's model."""
    from costspan.cli.loading import read_cells, roles_of, rows_json, rows_sentence
    from costspan.io.dataset import Dataset, complete_column
    from costspan.io.output import check_outputs

    check_outputs(outputs.files, [data, *costs.files])
    settings, roles = costs.for_training(), roles_of(labels, time)
    table = read_cells(data, reading, [*roles.columns, score])
    dataset = Dataset.of(table, roles, labels.positive, labels.one_vs_rest)
    column = table.column(score, "score")
    values = complete_column(dataset.table, column, "score")

    from costspan import evaluate_scores
    from costspan.evaluation.result import Origin

    with running.backend():
        profile, estimate = evaluate_scores(
            dataset.rows.y,
            values,
            **dataset.rows.keywords(),
            **settings,
            n_jobs=running.jobs,
            random_state=running.seed,
        )
    threshold = _finite(profile.threshold)
    advice = f"Flag rows whose {column} is at least {threshold}."
    facts = [rows_sentence(dataset), "Flag no row." if threshold is None else advice]
    if estimate:
        title = f"A threshold for {column} in {Path(data).name}"
        outputs.write(estimate, dataset, title, Origin(facts))
    found = rows_json(dataset) | _as_json(profile) | {"prevalence": costs.prevalence}
    outputs.show(estimate, found, "\n".join(facts), _table(profile))


def _finite(threshold: float | None) -> float | None:
    """None for the rule that flags no row."""
    return None if threshold == math.inf else threshold


def _as_json(profile: "CostProfile") -> dict[str, Any]:
    return {
        "threshold": _finite(profile.threshold),
        "threshold_ranges": [
            {"threshold": _finite(threshold), "low_ratio": low, "high_ratio": high}
            for threshold, low, high in profile.threshold_ranges
        ],
        "in_sample": {
            "cost": profile.central.cost,
            "max_regret": profile.max_regret,
            "auc": profile.envelope.auc,
        },
    }


def _table(profile: "CostProfile") -> str:
    from costspan.report.words import aligned

    lines = [
        ["flag none" if threshold == math.inf else threshold, f"{low:.3g} to {high:.3g}"]
        for threshold, low, high in profile.threshold_ranges
    ]
    return aligned([["Threshold", "Best for fn/fp"], *lines])

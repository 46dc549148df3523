"""costspan scores"""

from pathlib import Path
from typing import Annotated

from costspan.cli.flags import CostFlags, Data, Json, Labels, Reading, Report, Running, text


def scores(
    data: Data,
    score: Annotated[str, text("COL", "The column of scores; larger means more likely positive.")],
    labels: Labels,
    costs: CostFlags,
    reading: Reading,
    running: Running,
    time: Annotated[str | None, text("COL", "Validate on later rows only.")] = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Choose a threshold for the scores of someone else's model."""
    from costspan.cli.dataset import Labelled, complete, read_labelled
    from costspan.cli.results import present
    from costspan.exceptions import notify
    from costspan.io.output import check_outputs
    from costspan.report.words import aligned

    check_outputs([report], [data, *costs.files])
    settings, span = costs.echoed()
    rows = Labelled.of(read_labelled(data, reading, labels, [score, time]), labels)
    column = rows.table.column(score, "--score")
    values = complete(rows.table, column, "--score")
    moments = (
        complete(rows.table, rows.table.column(time, "--time"), "--time", "date") if time else None
    )

    from costspan.assessment.estimate import TooFewRows, estimate_on
    from costspan.estimators.threshold import ScoreThreshold
    from costspan.evaluation.envelope import roc_curve
    from costspan.evaluation.profile import cost_profile

    prevalence, label = settings.pop("prevalence", None), rows.labels.values[0]
    sample, estimate = rows.sample(values[:, None], prevalence, moments), None
    profile = cost_profile(
        rows.y,
        scores=values,
        pos_label=label,
        sample_weight=rows.weight,
        prevalence=prevalence,
        **settings,
    )
    if roc_curve(rows.positive, values, sample.target.weight).auc < 0.5:
        notify(
            f"Higher {column!r} goes with {rows.labels.negative!r}. "
            "Check --positive, or negate the scores."
        )
    try:
        rule = ScoreThreshold(pos_label=label, **settings)
        with running.backend():
            estimate = estimate_on(sample, rule, span, None, running.jobs, running.seed, 0)
    except TooFewRows as error:
        notify(str(error))

    def finite(value: float | None) -> float | None:
        return None if value == float("inf") else value

    threshold = finite(profile.threshold)
    ranges = [(finite(cut), low, high) for cut, low, high in profile.threshold_ranges]
    advice = (
        "Flag no row."
        if threshold is None
        else f"Flag rows whose {column} is at least {threshold}."
    )
    table = aligned(
        [
            ["Threshold", "Best for fn/fp"],
            *(["flag none" if t is None else t, f"{a:.3g} to {b:.3g}"] for t, a, b in ranges),
        ]
    )
    present(
        estimate,
        title=f"A threshold for {column} in {Path(data).name}",
        facts=[rows.describe(), advice],
        appendix=table,
        data=rows.as_dict()
        | {
            "threshold": threshold,
            "threshold_ranges": [
                {"threshold": t, "low_ratio": a, "high_ratio": b} for t, a, b in ranges
            ],
            "in_sample": {
                "cost": profile.central.cost,
                "max_regret": profile.max_regret,
                "auc": profile.envelope.auc,
            },
            "prevalence": prevalence,
        },
        as_json=json,
        report=report,
    )

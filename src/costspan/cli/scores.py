"""costspan scores"""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from costspan.cli.cost_flags import CostFlags
from costspan.cli.flags import Data, LabelFlags, NamingFlags, ReadingFlags, RunFlags, Time, flag
from costspan.cli.results import OutputFlags
from costspan.exceptions import InputError, listing

if TYPE_CHECKING:
    from costspan.arrays import Label
    from costspan.metrics.profile import CostProfile


def scores(
    data: Data,
    score: Annotated[
        list[str],
        flag("COL", "The scores; larger means more likely positive. Or LABEL=COL for each class."),
    ],
    labels: LabelFlags,
    costs: CostFlags,
    reading: ReadingFlags,
    running: RunFlags,
    naming: NamingFlags,
    outputs: OutputFlags,
    time: Time = None,
) -> None:
    """Choose a threshold for the scores of someone else's model."""
    import numpy as np

    from costspan.cli.loading import read_cells, read_labelled, roles_of, rows_json, rows_sentence
    from costspan.io.dataset import complete_column
    from costspan.io.output import check_outputs

    check_outputs(outputs.files, [data, *costs.files])
    stated, roles = costs.for_training(), roles_of(labels, time)
    table = read_cells(data, reading, [*roles.columns, *score, *stated.columns]).without_blanks()
    dataset = read_labelled(table, roles, labels, stated)
    rows = dataset.rows
    settings = costs.settings(rows.classes)
    names = score[-1:] if rows.is_binary else _by_class(score, rows.classes.tolist())
    columns = [table.column(name, "score") for name in names]
    values = np.column_stack([complete_column(dataset.table, name, "score") for name in columns])

    from costspan import evaluate_scores
    from costspan.evaluation.result import Origin

    with running.backend():
        profile, estimate = evaluate_scores(
            rows.y,
            values[:, 0] if rows.is_binary else values,
            X=dataset.inputs,
            **rows.keywords(),
            **stated.arguments,
            **settings,
            n_jobs=running.jobs,
            random_state=running.seed,
        )
    wording = naming.wording()
    facts = [rows_sentence(dataset, wording.rows), _advice(profile, columns[0])]
    if estimate:
        rule = "Actions from" if profile.threshold is None else "A threshold for"
        title = naming.title or f"{rule} {', '.join(columns)} in {Path(data).name}"
        estimate = replace(estimate, _origin=Origin(facts, wording=wording))
        outputs.write(estimate, dataset, title)
    found = rows_json(dataset) | _as_json(profile) | {"prevalence": settings.get("prevalence")}
    outputs.show(estimate, found, "\n".join(facts), _table(profile))


def _by_class(pairs: list[str], classes: "list[Label]") -> list[str]:
    """The column of scores for each class, from LABEL=COL."""
    from costspan.preprocessing.labels import matching

    labels, _, columns = zip(*(pair.partition("=") for pair in pairs), strict=True)
    places = [at for at in matching(classes, labels) if at is not None]
    if not len(places) == len(pairs) == len(classes):
        raise InputError(
            f"--score is given as {listing(pairs)}, but the classes are {listing(classes)}. "
            "Give --score LABEL=COL once for each."
        )
    return [columns[at] for at in places]


def _advice(profile: "CostProfile", column: str) -> str:
    if profile.threshold is None:
        return (
            "No one threshold suits these costs, so the scores were calibrated, and each row got "
            "its cheapest action. --predictions writes those. To decide new rows, run costspan fit "
            "with the scores as features."
        )
    table = profile._realised.table
    if table.stated.is_table:
        passes, flags = table.actions[list(table.preference)].tolist()
        if profile.threshold == math.inf:
            return f"Choose {passes!r} for every row."
        return f"Choose {flags!r} where {column} is at least {profile.threshold}, else {passes!r}."
    if profile.threshold == math.inf:
        return "Flag no row."
    return f"Flag rows whose {column} is at least {profile.threshold}."


def _finite(threshold: float | None) -> float | None:
    """None for the rule that flags no row."""
    return None if threshold == math.inf else threshold


def _as_json(profile: "CostProfile") -> dict[str, Any]:
    return {
        "threshold": _finite(profile.threshold),
        "calibrated": profile.threshold is None,
        "threshold_ranges": [
            {"threshold": _finite(threshold), "low_ratio": low, "high_ratio": high}
            for threshold, low, high in profile.threshold_ranges
        ],
        "in_sample": {
            "cost": profile.central.cost,
            "max_regret": profile.max_regret,
            "auc": None if profile.envelope is None else profile.envelope.auc,
        },
    }


def _table(profile: "CostProfile") -> str:
    from costspan.report.words import aligned

    lines = [
        ["flag none" if threshold == math.inf else threshold, f"{low:.3g} to {high:.3g}"]
        for threshold, low, high in profile.threshold_ranges
    ]
    return aligned([["Threshold", "Best for fn/fp"], *lines]) if lines else ""

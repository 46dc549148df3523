"""The command ``costspan scores``, which is ``fit`` for the scores of another model."""

import math
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from costspan.cli.console import aligned, show, show_json
from costspan.cli.cost_flags import CostFlags
from costspan.cli.fit import check_files, check_needs_no_estimate, estimate_or_notify
from costspan.cli.flags import Data, LabelFlags, NamingFlags, ReadingFlags, RunFlags, Time
from costspan.cli.limit_flags import LimitFlags
from costspan.cli.process import failing_afterwards
from costspan.cli.results import Evidence, EvidenceFlags, OutputFlags
from costspan.cli.saving import SavingFlags
from costspan.exceptions import InputError, listing
from costspan.io.data_files import name_of

if TYPE_CHECKING:
    from costspan.arrays import Array, Label
    from costspan.estimators.scores import ScoreClassifier
    from costspan.io.readers import Table
    from costspan.wording import Wording


def scores(
    data: Data,
    score: Annotated[
        list[str],
        Option(
            metavar="COL",
            help="The scores; larger means more likely positive. Or LABEL=COL for each class.",
        ),
    ],
    labels: LabelFlags,
    costs: CostFlags,
    limits: LimitFlags,
    reading: ReadingFlags,
    running: RunFlags,
    asked: EvidenceFlags,
    naming: NamingFlags,
    outputs: OutputFlags,
    saving: SavingFlags,
    time: Time = None,
    no_calibrate: Annotated[
        bool,
        Option("--no-calibrate", help="The scores are probabilities. --target is then optional."),
    ] = False,
) -> None:
    """Decide from another model's scores, and estimate the cost."""
    import numpy as np

    from costspan.cli.loading import read_cells, read_labelled, roles_of, rows_json, rows_sentence
    from costspan.io.dataset import complete_column
    from costspan.policy.params import LimitParams
    from costspan.preprocessing.labels import class_names

    given_costs, wording = costs.given(), naming.wording()
    limited = limits.given(given_costs)
    check_files(data, costs, asked, outputs, saving)
    stated = costs.for_training(given_costs, limit_params := LimitParams(**limited))
    roles = roles_of(labels, time, asked.against)
    named = stated.named_columns(limit_params.formulas)
    table = read_cells(data, reading, [*roles.columns, *score, *named.names]).without_blanks()
    params = {**stated.arguments, **limited, "calibrate": not no_calibrate}
    params["observed_under"] = labels.observed_under
    if no_calibrate and labels.target is None and not table.label_is_last:
        check_needs_no_estimate(outputs, asked, saving, "without --target")
        _fit_without_labels(
            data, table, score, labels, costs, params, saving, wording, outputs.json
        )
        return
    dataset = read_labelled(table, roles, labels, stated, limit_params)
    classes = dataset.rows.classes
    class_names(classes, wording)  # It refuses a name for a label that is not a class.
    params |= {**costs.params(classes), **running.params}
    names = score[-1:] if dataset.rows.is_binary else _by_class(score, classes.tolist())
    columns = [table.column(name, "score") for name in names]
    values = np.column_stack([complete_column(dataset.table, name, "score") for name in columns])
    dataset = dataset.with_scores(columns)
    rows, evidence_columns = dataset.rows, asked.read_columns(dataset)

    from costspan.estimators.scores import ScoreClassifier
    from costspan.evaluation.scores import in_sample_profile
    from costspan.model_file.metadata import Metadata
    from costspan.model_selection.fitting import fit_clone

    evidence_columns.check(rows, stated)
    column = columns[0] if rows.is_binary else dict(zip(classes.tolist(), columns, strict=True))
    params |= {"encoder": dataset.encoder(), "pos_label": rows.pos_label}
    unfitted = ScoreClassifier(column, **params)
    fitted = fit_clone(unfitted, rows, unfitted.prevalence)
    metadata = Metadata.from_dataset(dataset, labels.one_vs_rest, unfitted.prevalence, wording)
    metadata = metadata.with_origin(data, len(rows))
    saving.save_before_estimate(fitted, metadata)
    with running.backend():
        estimate = estimate_or_notify(
            unfitted, rows, outputs, against=evidence_columns.against, **running.params
        )
    refusal = saving.save_after_estimate(fitted, metadata, estimate)

    facts = [rows_sentence(dataset, wording), _describe_rule(fitted, values[:, 0])]
    evidence, threshold = Evidence(), fitted.score_threshold_
    if estimate:
        basis = replace(estimate.basis, facts=facts, wording=wording, features=(), ablations=None)
        estimate = replace(estimate, basis=basis)
        evidence = evidence_columns.answer(estimate, with_importance=False)
        rule = "Actions from" if threshold is None else "A threshold for"
        title = naming.title or f"{rule} {', '.join(columns)} in {name_of(data)}"
        outputs.write(estimate, evidence, dataset, title)
    profile = in_sample_profile(fitted, rows, values[:, 0])
    has_ranges = profile.threshold is not None and not fitted.policy_.limits
    ranges = profile.threshold_ranges if has_ranges else []
    found = {
        **rows_json(dataset),
        **_rule_as_json(fitted),
        "threshold_ranges": [
            {"threshold": _for_json(cut), "low_ratio": low, "high_ratio": high}
            for cut, low, high in ranges
        ],
        "in_sample": {
            "cost": profile.central.cost,
            "max_regret": profile.max_regret,
            "auc": None if profile.envelope is None else profile.envelope.auc,
        },
    }
    with failing_afterwards(refusal):
        outputs.show(estimate, evidence, found, "\n".join(facts), _range_table(ranges))


def _fit_without_labels(
    data: list[str],
    table: "Table",
    score: list[str],
    labels: LabelFlags,
    costs: CostFlags,
    params: dict[str, Any],
    saving: SavingFlags,
    wording: "Wording",
    as_json: bool,
) -> None:
    """Fit a policy to probabilities alone. Without labels, its cost cannot be estimated."""
    import numpy as np

    from costspan.estimators.fitted_model import FittedModel
    from costspan.estimators.scores import ScoreClassifier
    from costspan.io.dataset import complete_column, read_weights
    from costspan.model_file.metadata import Metadata
    from costspan.preprocessing.labels import class_names

    pairs = [text.partition("=") for text in score]
    by_label = {label: table.column(name, "score") for label, _, name in pairs if len(pairs) > 1}
    column = by_label or table.column(score[0], "score")
    weight = labels.weight and table.column(labels.weight, "weight")
    params = params | costs.params(np.array(list(by_label)) if by_label else None)
    model = ScoreClassifier(column, pos_label=labels.positive, **params)
    model.fit(table.cells, sample_weight=read_weights(table, weight))
    class_names(model.classes_, wording)  # It refuses a name for a label that is not a class.
    metadata = Metadata(
        weight=weight or None,
        columns=list(table.file_columns),
        features=FittedModel.from_estimator(model).preprocessing.names,
        **vars(wording),
    )
    saving.save(model, metadata.with_origin(data, len(table.frame)))
    if as_json:
        show_json({"rows": len(table.frame), **_rule_as_json(model), "estimate": None})
    else:
        rule = _describe_rule(model, complete_column(table, model.columns_[0], "score"))
        show(f"{rule}\nTo estimate what that will cost, give the labels with --target.")


def _by_class(pairs: list[str], classes: "list[Label]") -> list[str]:
    """Return the column of scores for each class, from the flags LABEL=COL."""
    from costspan.preprocessing.labels import matching

    labels, _, columns = zip(*(pair.partition("=") for pair in pairs), strict=True)
    indices = [index for index in matching(classes, labels) if index is not None]
    if not len(indices) == len(pairs) == len(classes):
        raise InputError(
            f"--score is given as {listing(pairs)}, but the classes are {listing(classes)}. "
            "Give --score LABEL=COL once for each."
        )
    return [columns[index] for index in indices]


def _describe_rule(model: "ScoreClassifier", scores: "Array") -> str:
    threshold, table = model.score_threshold_, model.policy_.table
    if threshold is None:
        why = "this capacity" if model.policy_.needs_all_rows else "these costs"
        why = "these limits" if model.limits else why
        return (
            f"No one threshold suits {why}, so each row gets its action from its probability. "
            "To decide new rows, give costspan predict the file that --model writes."
        )
    passes, flags = table.actions[list(table.preference)].tolist()
    if math.isinf(threshold):
        flags_all = (threshold > 0) == model.is_reversed_
        if table.stated.is_table:
            return f"Choose {flags if flags_all else passes!r} for every row."
        return "Flag every row." if flags_all else "Flag no row."
    bound = "at most" if model.is_reversed_ else "at least"
    test = f"{model.columns_[0]} is {bound} {_rounded(threshold, scores, model.is_reversed_)}"
    if table.stated.is_table:
        return f"Choose {flags!r} where {test}, else {passes!r}."
    return f"Flag rows whose {test}."


def _rounded(threshold: float, scores: "Array", is_reversed: bool) -> float:
    """Round to six digits, or to as many more as it takes to decide these scores the same way."""
    sign = -1 if is_reversed else 1
    flagged = sign * scores >= sign * threshold
    candidates = (float(f"{threshold:.{digits}g}") for digits in range(6, 18))
    return next(cut for cut in candidates if ((sign * scores >= sign * cut) == flagged).all())


def _rule_as_json(model: "ScoreClassifier") -> dict[str, Any]:
    threshold = model.score_threshold_
    return {
        "threshold": None if threshold is None else _for_json(threshold, model.is_reversed_),
        "reversed": model.is_reversed_,
        "calibrated": threshold is None,
        "prevalence": model.prevalence,
    }


def _for_json(threshold: float, is_reversed: bool = False) -> float | None:
    """Replace an infinite threshold: by None if it flags no row, else by the furthest float."""
    if math.isfinite(threshold):
        return threshold
    return math.copysign(sys.float_info.max, threshold) if (threshold > 0) == is_reversed else None


def _range_table(ranges: list[tuple[float, float, float]]) -> str:
    rows = [
        ["flag none" if threshold == math.inf else threshold, f"{low:.3g} to {high:.3g}"]
        for threshold, low, high in ranges
    ]
    return aligned([["Threshold", "Best in hindsight for fn/fp"], *rows]) if rows else ""

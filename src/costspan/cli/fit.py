"""The command ``costspan fit``, which trains a model, saves it and estimates its cost."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from costspan.catalogue import FEATURE_KERNELS, LOSSES, METHODS
from costspan.cli.cost_flags import CostFlags
from costspan.cli.flags import (
    Data,
    FeatureFlags,
    LabelFlags,
    NamingFlags,
    ReadingFlags,
    RunFlags,
    flag,
)
from costspan.cli.limit_flags import LimitFlags
from costspan.cli.process import failing_afterwards
from costspan.cli.results import Evidence, EvidenceFlags, OutputFlags
from costspan.cli.saving import SavingFlags
from costspan.exceptions import InputError, notify, option
from costspan.io.data_files import file_names, name_of
from costspan.io.output import check_outputs
from costspan.wording import in_turn

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline

    from costspan.estimators.base import CostClassifier
    from costspan.evaluation.result import Estimate
    from costspan.model_selection.rows import Rows

_SVMS = tuple(name for name in METHODS if name != "auto")
_APPLIES_TO = {
    "kernel": _SVMS,
    "C": _SVMS,
    "gamma": _SVMS,
    "at": ("cssvm",),
    "loss": ("path",),
    "criterion": ("auto", "path"),
    "monotone": ("auto",),
    **dict.fromkeys(
        ("capacity", "min_recall", "max_false_alarm_rate", "confidence", "limits"), ("auto",)
    ),
}


@dataclass(frozen=True)
class MethodFlags:
    """The flags that choose a method and its parameters."""

    method: str = flag("NAME", f"{in_turn(METHODS, 'or')}.", default="auto")
    kernel: str | None = flag("NAME", f"For the SVM methods: {in_turn(FEATURE_KERNELS, 'or')}.")
    C: list[float] | None = flag("NUMBER", "Fix C, or repeat to search several.", "--C")
    gamma: list[float] | None = flag("NUMBER", "Fix the kernel width, or repeat to search several.")
    at: str | None = flag("POINT", "For cssvm: min, mean or max.")
    loss: str | None = flag("NAME", f"For path: {in_turn(LOSSES, 'or')}.")
    monotone: list[str] | None = flag(
        "COLUMN=+|-", "The probability may only rise, or only fall, with it. Repeatable."
    )

    def params(self, criterion: str | None, limits: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters that were given, and refuse those that the method lacks."""
        from costspan.validation import check_choice

        check_choice(self.method, "--method", METHODS)
        check_choice(self.kernel or "rbf", "--kernel", FEATURE_KERNELS)
        flags = asdict(self) | {"criterion": None if criterion == "expected" else criterion}
        given = {name: flags[name] for name in _APPLIES_TO if flags.get(name)}
        given |= {name: value for name, value in limits.items() if name in _APPLIES_TO}
        for name in given:
            if self.method not in _APPLIES_TO[name]:
                what = f"The {limits[name][0]}" if name == "limits" else option(name)
                raise InputError(
                    f"{what} does not apply to --method {self.method}. Leave it out, or "
                    f"choose {in_turn(_APPLIES_TO[name], 'or')}."
                )
        if self.method == "auto":  # For the others, a volume gives only the estimate's totals.
            given |= limits
        return given


def fit(
    data: Data,
    labels: LabelFlags,
    costs: CostFlags,
    limits: LimitFlags,
    choice: MethodFlags,
    features: FeatureFlags,
    reading: ReadingFlags,
    running: RunFlags,
    asked: EvidenceFlags,
    naming: NamingFlags,
    outputs: OutputFlags,
    saving: SavingFlags,
    no_estimate: Annotated[
        bool, Option("--no-estimate", help="Skip the cost estimate, which refits.")
    ] = False,
) -> "Pipeline":
    """Train a model, and estimate what its decisions will cost."""
    from costspan.cli import loading
    from costspan.policy.params import LimitParams
    from costspan.preprocessing.labels import class_names

    if no_estimate:
        check_needs_no_estimate(outputs, asked, saving, "with --no-estimate")
    given_costs, wording = costs.given(), naming.wording()
    limited = limits.given(given_costs)
    tuning = choice.params(costs.criterion, limited)
    check_files(data, costs, asked, outputs, saving)
    stated = costs.for_training(given_costs, limit_params := LimitParams(**limited))
    dataset = loading.read_dataset(
        data, reading, labels, features, stated, limit_params, asked.against, [choice.method]
    )
    class_names(dataset.rows.classes, wording)  # It refuses faulty names before any training.
    evidence_columns = asked.read_columns(dataset)
    params = {**stated.arguments, **costs.params(dataset.rows.classes), **tuning}
    prevalence = params.get("prevalence")
    if choice.monotone and dataset.is_sparse:
        raise InputError(
            "--monotone names columns, and those of a LIBSVM file have no names. Convert the file "
            "to CSV, or give monotone= their positions in Python."
        )
    if choice.monotone:
        params["monotone"] = loading.given_directions(choice.monotone, dataset.table.column)

    from costspan.estimators.pipeline import make_decision_pipeline, make_method
    from costspan.model_file.metadata import Metadata
    from costspan.model_selection.fitting import fit_clone

    rows, estimate = dataset.rows, None
    evidence_columns.check(rows, stated)
    params |= {"pos_label": rows.pos_label, "observed_under": labels.observed_under}
    method = make_method(choice.method, **params, **running.params)
    pipeline = make_decision_pipeline(dataset.encoder(), method)
    with running.backend():
        fitted = fit_clone(pipeline, rows, prevalence)
        metadata = Metadata.from_dataset(dataset, labels.one_vs_rest, prevalence, wording)
        metadata = metadata.with_origin(data, len(rows))
        saving.save_before_estimate(fitted, metadata)
        if not no_estimate:
            keywords = {"prevalence": prevalence, "volume": limits.volume, **running.params}
            keywords["against"] = evidence_columns.against
            estimate = estimate_or_notify(pipeline, rows, outputs, **keywords)
    refusal = saving.save_after_estimate(fitted, metadata, estimate)

    chosen = _chosen(fitted[-1])
    summary = ", ".join(f"{name} {value:.4g}" for name, value in chosen.items())
    facts = [
        loading.rows_sentence(dataset, wording),
        f"Method: {choice.method}, with {summary}." if chosen else f"Method: {choice.method}.",
    ]
    monotone, positive = params.get("monotone", {}), dataset.labels.positive
    for name, direction in monotone.items():
        never = "falls" if direction > 0 else "rises"
        facts.append(f"The probability of {positive!r} never {never} as {name} grows.")
    evidence = Evidence()
    columns: dict[str, Any] = {"features": dataset.features, "ignored": dataset.ignored}
    if estimate:
        basis = replace(estimate.basis, facts=facts, wording=wording, **columns)
        estimate = replace(estimate, basis=basis)
        evidence = evidence_columns.answer(estimate, with_importance=True)
        job = "Choosing actions" if stated.is_table else f"Flagging {positive!r}"
        outputs.write(estimate, evidence, dataset, naming.title or f"{job} in {name_of(data)}")
    trained = {"method": choice.method, "settings": chosen, "prevalence": prevalence}
    details = {**loading.rows_json(dataset), **columns, **trained, "monotone": monotone}
    with failing_afterwards(refusal):
        outputs.show(
            estimate, evidence, details, "\n".join([*facts, loading.columns_sentence(dataset)])
        )
    return fitted


def check_files(
    data: list[str],
    costs: CostFlags,
    asked: EvidenceFlags,
    outputs: OutputFlags,
    saving: SavingFlags,
) -> None:
    """Check the outputs before training. Only the new model may replace one that it must beat."""
    check_outputs([saving.model, *outputs.files], [*file_names(data), *costs.files])
    check_outputs(outputs.files, asked.against_model or [])
    saving.check(compares_models=bool(asked.against_model))


def estimate_or_notify(
    estimator: "BaseEstimator", rows: "Rows", outputs: OutputFlags, **keywords: Any
) -> "Estimate | None":
    """Estimate the cost or, if there are too few rows, say so and return None."""
    from costspan.evaluation.cross_validation import TooFewRows
    from costspan.evaluation.estimate import estimate_cost

    try:
        return estimate_cost(estimator, rows.X, rows.recorded_labels, **rows.keywords(), **keywords)
    except TooFewRows as error:
        unwritten = "".join(f" {path} is not written." for path in outputs.files)
        notify(f"{error}{unwritten}")
        return None


def check_needs_no_estimate(
    outputs: OutputFlags, asked: EvidenceFlags, saving: SavingFlags, situation: str
) -> None:
    """Refuse the flags that show an estimate, in a ``situation`` in which there is none."""
    shown = {"report": outputs.report, "predictions": outputs.predictions, **asdict(asked)}
    if given := [name for name, value in shown.items() if value]:
        raise InputError(
            f"{option(given[0])} shows the estimate, so it cannot go {situation}. Change one of "
            "the two."
        )
    if saving.only_if_better:
        raise InputError(
            f"--only-if-better needs the estimate, so it cannot go {situation}. Change one of the "
            "two."
        )


def _chosen(model: "CostClassifier") -> dict[str, float]:
    names = "threshold", "C", "gamma", "asymmetry", "shift"
    found = {name: getattr(model, f"{name}_", None) for name in names}
    return {name: value for name, value in found.items() if value is not None}

"""costspan fit"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from costspan.cli.console import tell
from costspan.cli.flags import (
    METHODS,
    CostFlags,
    Data,
    Features,
    Json,
    Labels,
    Reading,
    Report,
    Running,
    text,
)
from costspan.exceptions import InputError, notify

_SVMS = METHODS[1:]
_APPLIES_TO = {
    "kernel": _SVMS,
    "C": _SVMS,
    "gamma": _SVMS,
    "at": ("cssvm",),
    "loss": ("path",),
    "criterion": ("auto", "path"),
}


@dataclass(frozen=True)
class MethodFlags:
    method: Annotated[str, text("NAME", "auto, cisvm, cssvm, codis or path.")] = "auto"
    kernel: Annotated[str | None, text("NAME", "For the SVM methods: rbf, linear or poly.")] = None
    C: Annotated[
        list[float] | None, text("NUMBER", "Fix C, or repeat to search several.", "--C")
    ] = None
    gamma: Annotated[
        list[float] | None, text("NUMBER", "Fix the kernel width, or repeat to search several.")
    ] = None
    at: Annotated[str | None, text("POINT", "For cssvm: min, mean or max.")] = None
    loss: Annotated[str | None, text("NAME", "For path: hinge, square, erf or logistic.")] = None

    def settings(self, criterion: str | None) -> dict[str, Any]:
        from costspan.validation import check_choice

        check_choice(self.method, "--method", METHODS)
        check_choice(self.kernel or "rbf", "--kernel", ("rbf", "linear", "poly"))
        flags = asdict(self) | {"criterion": None if criterion == "expected" else criterion}
        given = {name: flags[name] for name in _APPLIES_TO if flags[name]}
        for name in given:
            if self.method not in _APPLIES_TO[name]:
                raise InputError(
                    f"--{name} does not apply to --method {self.method}. Leave it out, or choose "
                    f"{' or '.join(_APPLIES_TO[name])}."
                )
        return given


def fit(
    data: Data,
    labels: Labels,
    costs: CostFlags,
    choice: MethodFlags,
    features: Features,
    reading: Reading,
    running: Running,
    model: Annotated[Path | None, text("FILE", "Save the model here.")] = None,
    report: Report = None,
    no_estimate: Annotated[
        bool, Option("--no-estimate", help="Skip the cost estimate, which refits.")
    ] = False,
    json: Json = False,
) -> None:
    """Train a model, and estimate what its decisions will cost."""
    from costspan.cli.dataset import Dataset
    from costspan.cli.results import present
    from costspan.io.output import check_outputs

    if report and no_estimate:
        raise InputError(
            "--report shows the estimate, so it cannot go with --no-estimate. Drop one."
        )
    tuning = choice.settings(costs.criterion)
    check_outputs([model, report], [data, *costs.files])
    settings, span = costs.echoed()
    dataset = Dataset.read(data, reading, labels, features)

    from sklearn.pipeline import Pipeline

    from costspan.assessment.estimate import TooFewRows, estimate_on
    from costspan.cli.saved import metadata_of
    from costspan.estimators.methods import make_method
    from costspan.io.model_file import save

    rows = dataset.rows
    method = make_method(
        choice.method, **settings | tuning | running.settings, pos_label=rows.labels.values[0]
    )
    pipeline = Pipeline([("encoder", dataset.encoder()), ("model", method)])
    sample, estimate = rows.sample(dataset.X, costs.prevalence, dataset.time), None
    with running.backend():
        fitted = sample.fit(pipeline).set_params(model__verbose=0, model__n_jobs=None)
        if model:  # Saved first, so that stopping a long estimate loses nothing.
            fitted.metadata_ = metadata_of(dataset, labels, costs.prevalence)
            save(fitted, model)
        tell(
            f"Model saved to {model}"
            if model
            else "The model is not kept. Add --model FILE to save it."
        )
        try:
            if not no_estimate:
                estimate = estimate_on(sample, pipeline, span, None, running.jobs, running.seed, 1)
        except TooFewRows as error:
            notify(f"{error}{' No report is written.' * bool(report)}")

    chosen = _chosen(fitted[-1])
    summary = ", ".join(f"{name} {value:.4g}" for name, value in chosen.items())
    present(
        estimate,
        title=f"Flagging {rows.labels.positive!r} in {Path(data).name}",
        facts=[*dataset.describe(), f"Method: {choice.method}, with {summary}."],
        data=rows.as_dict()
        | {
            "features": dataset.features,
            "ignored": dataset.ignored,
            "method": choice.method,
            "settings": chosen,
            "prevalence": costs.prevalence,
        },
        as_json=json,
        report=report,
    )


def _chosen(model: Any) -> dict[str, float]:
    found = {
        name: getattr(model, f"{name}_", None)
        for name in ("threshold", "C", "gamma", "asymmetry", "shift")
    }
    return {name: value for name, value in found.items() if value is not None}

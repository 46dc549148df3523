"""costspan evaluate"""

from dataclasses import replace
from pathlib import Path

from costspan.cli.flags import CostFlags, Data, Json, Labels, ModelFile, Reading, Report
from costspan.exceptions import notify


def evaluate(
    model: ModelFile,
    data: Data,
    labels: Labels,
    costs: CostFlags,
    reading: Reading,
    report: Report = None,
    json: Json = False,
) -> None:
    """Count what a saved model costs on labelled rows. Flags override the model's settings."""
    from costspan.cli.dataset import Labelled, read_labelled
    from costspan.cli.results import present
    from costspan.cli.saved import SavedModel
    from costspan.io.labels import LabelPair
    from costspan.io.output import check_outputs

    overridden = costs.given()
    check_outputs([report], [model, data, *costs.files])
    saved = SavedModel(model)
    known = saved.metadata
    table = saved.named(read_labelled(data, reading, labels, known["columns"]))
    classifier, settings, span = saved.deciding_for(costs, None)
    if overridden and not hasattr(classifier, "with_costs"):
        notify(
            f"{type(classifier).__name__} keeps the decisions that it was trained for; "
            "only their price changes."
        )

    from costspan.assessment.sample import decisions
    from costspan.evaluation.estimate import Estimate, HeldOut

    pair = LabelPair(
        *map(str, sorted(classifier.classes_, key=lambda label: label != classifier.pos_label_))
    )
    labels = replace(
        labels,
        target=labels.target or known["target"],
        positive=labels.positive or pair.positive,
        one_vs_rest=labels.one_vs_rest or known["one_vs_rest"],
        weight=known["weight"] if labels.weight is None else labels.weight,
    )
    rows = Labelled.of(table, labels, pair)
    X = saved.encode(rows.table.without(rows.roles["target"]))
    saved.report_unseen()
    weight = rows.sample(X, None).target.weight
    held_out = HeldOut(
        rows.positive, weight, *decisions(classifier, X, classifier.pos_label_), rows.groups
    )
    present(
        Estimate(held_out, span, "the given file", settings["prevalence"]),
        title=f"{model.name} on {Path(data).name}",
        facts=[rows.describe()],
        data=rows.as_dict()
        | {
            "features": known["features"],
            "ignored": known["ignored"],
            "prevalence": settings["prevalence"],
        },
        as_json=json,
        report=report,
    )

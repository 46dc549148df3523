"""The command ``costspan evaluate``, which counts a saved model's cost on labelled rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from costspan.cli.cost_flags import CostFlags, LimitFlags, announce
from costspan.cli.flags import Data, LabelFlags, ModelFile, NamingFlags, ReadingFlags
from costspan.cli.results import EvidenceFlags, OutputFlags
from costspan.exceptions import notify
from costspan.io.output import check_outputs


def evaluate(
    model: ModelFile,
    data: Data,
    labels: LabelFlags,
    costs: CostFlags,
    limits: LimitFlags,
    reading: ReadingFlags,
    asked: EvidenceFlags,
    naming: NamingFlags,
    outputs: OutputFlags,
) -> None:
    """Count what a saved model costs on labelled rows. Flags override what the model stores."""
    from costspan.cli.loading import read_cells, roles_of, rows_json, rows_sentence
    from costspan.model_file.applying import SavedModel

    changes, limited = costs.given(), limits.given()
    roles = roles_of(labels, against=asked.against)
    check_outputs(outputs.files, [model, data, *costs.files])
    saved = SavedModel(model)
    known = saved.metadata
    (table,) = saved.named([read_cells(data, reading, [*roles.columns, *known.columns])])
    params = costs.params(saved.classifier.classes_)
    problem = saved.problem(changes, limited, params.get("prevalence"))
    costs.announce(problem.costs, problem.prevalence)
    announce(problem.limits)
    dataset = saved.labelled(table, roles, labels.positive, labels.one_vs_rest)
    evidence_columns = asked.read_columns(dataset)
    if dataset.roles.against in known.features:
        notify(
            f"The model has {dataset.roles.against!r} among its features, so it builds on the "
            "system that it is compared with. To compare without that, give --against to fit."
        )

    import costspan

    rows = dataset.rows
    given: dict[str, Any] = {"sample_weight": rows.weight, "groups": rows.groups, **changes}
    estimate = costspan.evaluate(saved.model, rows.X, rows.y, **given, **params, **limited)
    table.source.input_warnings.report()
    wording = naming.wording(estimate.basis.wording)
    facts = rows_sentence(dataset, wording.rows)
    columns: dict[str, Any] = {"features": known.features, "ignored": known.ignored}
    basis = replace(estimate.basis, facts=[facts], wording=wording, **columns)
    estimate = replace(estimate, scheme="the given file", basis=basis)
    evidence = evidence_columns.answer(estimate, with_importance=outputs.report is not None)
    outputs.write(estimate, evidence, dataset, naming.title or f"{model.name} on {Path(data).name}")
    details = {**rows_json(dataset), **columns, "prevalence": estimate.prevalence}
    outputs.show(estimate, evidence, details, facts)

"""The command ``costspan evaluate``, which counts a saved model's cost on labelled rows."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from costspan.cli.cost_flags import CostFlags
from costspan.cli.flags import (
    Data,
    Jobs,
    LabelFlags,
    ModelFile,
    NamingFlags,
    ReadingFlags,
    check_jobs,
)
from costspan.cli.limit_flags import LimitFlags
from costspan.cli.results import EvidenceFlags, OutputFlags
from costspan.exceptions import notify, recorded_notices
from costspan.io.data_files import file_names, name_of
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
    time: Annotated[
        str | None, Option(metavar="COL", help="Let the intervals allow for periods that differ.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Count what a saved model costs on labelled rows. Flags override what the model stores."""
    from costspan.cli.loading import read_cells, roles_of, rows_json, rows_sentence
    from costspan.model_file.applying import SavedModel

    check_jobs(jobs)
    changes = costs.given()
    roles = roles_of(labels, time, asked.against)
    check_outputs(
        outputs.files, [model, *file_names(data), *costs.files, *(asked.against_model or [])]
    )
    saved = SavedModel(model)
    known = saved.metadata
    (table,) = saved.named([read_cells(data, reading, [*roles.columns, *known.columns])])
    params = costs.params(saved.classifier.classes_)
    limited = limits.given(changes, saved.classifier.policy_)
    problem = saved.problem(changes, limited, params.get("prevalence"))
    costs.announce(problem.costs, problem.prevalence, problem.limits)
    dataset = saved.labelled(table, roles, labels.positive, labels.one_vs_rest)
    evidence_columns = asked.read_columns(dataset)
    for name in sorted({*dataset.roles.against} & {*known.features}):
        notify(
            f"The model has {name!r} among its features, so it builds on the "
            "system that it is compared with. To compare without that, give --against to fit."
        )

    from costspan.evaluation.estimate import evaluate as count_costs

    rows = dataset.rows
    saved.classifier.set_params(n_jobs=jobs)
    given: dict[str, Any] = {"observed_under": labels.observed_under, **rows.keywords(), **changes}
    given |= {"pos_label": None, "against": evidence_columns.against, **params, **limited}
    estimate = count_costs(saved.model, rows.X, rows.recorded_labels, **given)
    table.source.input_warnings.report()
    wording = naming.wording(estimate.basis.wording)
    facts = rows_sentence(dataset, wording)
    columns: dict[str, Any] = {"features": known.features, "ignored": known.ignored}
    notices = list(dict.fromkeys([*estimate.notices, *recorded_notices()]))
    basis = replace(estimate.basis, facts=[facts], wording=wording, notices=notices, **columns)
    estimate = replace(estimate, scheme="the given file", basis=basis)
    evidence = evidence_columns.answer(estimate, with_importance=outputs.report is not None)
    outputs.write(estimate, evidence, dataset, naming.title or f"{model.name} on {name_of(data)}")
    details = {**rows_json(dataset), **columns, "prevalence": estimate.prevalence}
    outputs.show(estimate, evidence, details, facts)

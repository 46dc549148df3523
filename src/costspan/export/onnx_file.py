"""Write a fitted model as one ONNX file, or say why it cannot be one."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler

from costspan.estimators.default import CostSpanClassifier
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.scores import ScoreClassifier
from costspan.exceptions import InputError, by_interface, listing, notify, the_default
from costspan.io.output import atomic, check_outputs
from costspan.policy.constraints import linear_limits
from costspan.policy.limits.base import LinearLimit
from costspan.policy.limits.promise import ProvenPromise
from costspan.policy.limits.rules import HardRule
from costspan.policy.policy import DecisionPolicy
from costspan.preprocessing.encoder import SparseEncoder
from costspan.preprocessing.free_text import TextCode
from costspan.probability.blending import binary_blends
from costspan.probability.kernel_expansion import Expansion
from costspan.probability.tree_ensemble import Trees
from costspan.version import __version__

if TYPE_CHECKING:
    from onnx import ModelProto

    from costspan.export.columns import GraphColumns

_IN_PYTHON = "serve the model in Python"


class Exported(NamedTuple):
    """What was written."""

    inputs: list[dict[str, object]]
    """The description of each input, as the file's metadata has it."""
    checked_rows: int
    """On how many rows the graph was compared with the model."""


def to_onnx(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as an ONNX file, which runs without costspan or Python.

    The graph has an input of shape (n_rows,) for each column, under its name. Numbers and dates are
    doubles, with NaN for a missing value, and dates count the days since 1970. Categories are
    strings, with "" for a missing value. The outputs are ``prediction``, the name of each row's
    action; ``probabilities``; and ``notice``, which is empty unless something in the row needs
    attention. A row that the model would refuse has a notice, and an empty prediction.

    This needs the ``onnx`` extra. If onnxruntime is installed too, the graph is checked against the
    model before it is written.

    Parameters
    ----------
    model : CostSpanClassifier or ScoreClassifier, or a pipeline or search around one
        It may have any costs, criterion, hard rules and promises, and limits that hold on average.
        Free text is refused, and so is a limit that is shared out among the rows of a call.
    path : str or path
        The file, which is replaced only once the new one is complete.

    Examples
    --------
    >>> import tempfile, numpy as np, onnxruntime
    >>> model = ScoreClassifier("pd", calibrate=False, fn_cost=(5, 15)).fit([{"pd": 0.1}] * 2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     to_onnx(model, f"{folder}/model.onnx")
    ...     session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    >>> session.run(["prediction"], {"pd": np.array([0.05, 0.2])})[0].tolist()
    ['0', '1']
    """
    export(model, Path(path))


def export(model: BaseEstimator, path: Path) -> Exported:
    """Do what :func:`to_onnx` does, and tell what was written."""
    check_outputs([path], inputs=[])
    fitted = FittedModel.from_estimator(model)
    if reason := _why_not_classifier(fitted) or _why_not_columns(fitted) or _why_not_limits(fitted):
        raise InputError(f"The model cannot be exported to ONNX, because {reason}")
    if find_spec("onnx") is None:
        raise InputError(
            "Exporting needs the onnx package. Install costspan with its 'onnx' extra."
        )
    proto, columns = _build(fitted)
    serialised, checked = proto.SerializeToString(), 0
    if find_spec("onnxruntime") is None:
        notify("The exported model is not checked. Install onnxruntime, and it will be.")
    else:
        from costspan.export.check import check_graph

        if not (checked := check_graph(serialised, fitted, columns)):
            notify("The exported model refused every made-up row, so check it on rows of yours.")
    with atomic(path) as stream:
        stream.write(serialised)
    return Exported([own.describe() for own in columns.inputs.values()], checked)


def _build(model: FittedModel) -> "tuple[ModelProto, GraphColumns]":
    from costspan.export.columns import GraphColumns
    from costspan.export.decisions import GraphPolicy
    from costspan.export.graph import Graph, Port, where
    from costspan.export.inputs import NOTICE, PREDICTION, PROBABILITIES, Notices
    from costspan.export.probabilities import log_softmax, training_log_proba

    policy, notices = model.policy, Notices(Graph())
    assert isinstance(policy, DecisionPolicy)
    columns = GraphColumns(model, policy, notices)
    log_proba = training_log_proba(model.classifier, columns)
    if policy.prevalence is not None:
        log_proba = log_softmax(log_proba + policy.prevalence_offsets)
    actions, classes = (list(map(str, own.tolist())) for own in (policy.actions, policy.classes))
    chosen = GraphPolicy(policy, columns, log_proba).actions()
    is_refused = notices.is_refused
    prediction = where(is_refused, "", chosen.select_from(np.array(actions)))
    proba = where(is_refused.as_column(), np.nan, np.exp(log_proba))
    outputs = [
        Port(PREDICTION, prediction, f"One of {listing(actions, 50)}, or empty for a refused row."),
        Port(PROBABILITIES, proba, f"Of the classes {listing(classes, 50)}.", len(classes)),
        Port(NOTICE, notices.joined(), "Empty, unless something in the row needs attention."),
    ]
    inputs = columns.inputs.values()
    facts = {"inputs": [own.describe() for own in inputs], "actions": actions, "classes": classes}
    facts["limits"] = list(map(str, policy.limits))
    metadata = {key: json.dumps(value, ensure_ascii=False) for key, value in facts.items()}
    proto = notices.graph.to_model([own.port for own in inputs], outputs, metadata)
    proto.producer_name, proto.producer_version = "costspan", __version__
    return proto, columns


def _why_not_classifier(model: FittedModel) -> str | None:
    classifier = model.classifier
    if isinstance(classifier, ScoreClassifier):
        return None
    if not isinstance(classifier, CostSpanClassifier):
        scores = by_interface(python="a ScoreClassifier", command_line="a model of costspan scores")
        return (
            f"it is a {type(classifier).__name__}. Fit {the_default()} instead, or export your "
            f"classifier with a converter of its own, and give its scores to {scores}."
        )
    for blend in binary_blends(classifier.blend_):
        if not len(blend.scaling.knots):
            return f"it was trained on a sparse matrix. Train it on a table, or {_IN_PYTHON}."
        for member in blend.members:
            if not isinstance(member.model, Trees | Expansion):
                return f"its member {member.name!r} is of a new kind. Fit it without that member."
    return None


def _why_not_columns(model: FittedModel) -> str | None:
    steps, encoder = model.preprocessing.steps, model.preprocessing.input_encoder
    has_own_encoder = model.classifier.encoder_ is not None
    for step in steps:
        is_first_encoder = step is encoder and not has_own_encoder
        is_last_scaler = isinstance(step, StandardScaler) and not has_own_encoder
        if not (is_first_encoder or is_last_scaler):
            what = "a sparse file" if isinstance(step, SparseEncoder) else type(step).__name__
            return (
                f"its columns come from {what}. The model reads and scales a table by itself, so "
                f"train it on one, or {_IN_PYTHON}."
            )
    codes = encoder.codes_ if encoder else {}
    if texts := [name for name, code in codes.items() if isinstance(code, TextCode)]:
        without = by_interface(
            python=f"encoder=TableEncoder(types={dict.fromkeys(texts, 'ignore')})",
            command_line=" ".join(f"--ignore {name!r}" for name in texts),
        )
        return (
            f"it reads the free text in {listing(texts)}. Fit it again with {without}, "
            f"or {_IN_PYTHON}."
        )
    return None


def _why_not_limits(model: FittedModel) -> str | None:
    limits = model.policy.limits
    if shared := list(linear_limits(limits, priced=False).values()):
        on_average = by_interface(
            python="give with_costs the limit with on_average=True, and the rows in a period as "
            "volume",
            command_line="give it here with 'on average' after its bound, and the rows in a period "
            "as --volume",
        )
        return (
            f"its {shared[0]} is shared out among all the rows of a call, and an exported model "
            f"decides each row by itself. Let the limit hold on average: {on_average}."
        )
    for limit in limits:
        if not isinstance(limit, HardRule | ProvenPromise | LinearLimit):
            return f"its {limit} is a limit of a new kind. Drop that limit, or {_IN_PYTHON}."
    return None

"""Run an exported graph on made-up rows, and compare its answers with the model's own."""

from collections.abc import Mapping

import numpy as np
import onnxruntime
import polars as pl

from costspan.arrays import Array
from costspan.costs.arithmetic import is_text
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.inputs import training_names
from costspan.exceptions import InputError, without_notices
from costspan.export.columns import GraphColumns
from costspan.export.inputs import OUTPUTS, DateInput, Input, TextInput, days_of
from costspan.preprocessing.cells.reading import DAY
from costspan.preprocessing.cells.text import ISO_DATE
from costspan.preprocessing.frames import as_floats_array
from costspan.preprocessing.typed_columns import CategoryCode, NumberCode, TypedColumns

_ROWS, _MOST_ODD = 1000, 0.1  # In the second half, up to this share of the cells is odd.
_TOLERANCE = 1e-6
_UNSEEN = "a category that is new"


def check_graph(serialised: bytes, model: FittedModel, columns: GraphColumns) -> int:
    """Raise unless the graph agrees with the model. Return how many rows were compared."""
    try:
        session = onnxruntime.InferenceSession(serialised, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        raise InputError(
            f"onnxruntime {onnxruntime.__version__} cannot load the exported model, so that is not "
            f"written ({error}). Upgrade onnxruntime."
        ) from None
    rows = _made_up_rows(model, columns)
    feed = {columns.inputs[column].port.name: values for column, values in rows.items()}
    actions, proba, _ = session.run(OUTPUTS, feed)
    if not (is_decided := actions != "").any():
        return 0
    X = _as_table({column: own[is_decided] for column, own in rows.items()}, model, columns)
    with without_notices():
        scored = model.score(X)
    differing = np.sum(
        model.policy.table.actions[scored.actions].astype(str) != actions[is_decided]
    )
    distance = np.abs(np.exp(scored.log_proba) - proba[is_decided]).max()
    if differing or not distance <= _TOLERANCE:
        raise InputError(
            f"In onnxruntime {onnxruntime.__version__}, the exported model gives {differing:,} of "
            f"{len(scored):,} rows another action, and its probabilities are off by up to "
            f"{distance:.1g}. So it is not written. Upgrade onnxruntime, or serve the model in "
            "Python."
        )
    return len(scored)


def _made_up_rows(model: FittedModel, columns: GraphColumns) -> dict[str, Array]:
    """Draw rows from what the model keeps of training, with some missing and unseen values."""
    rng, typical = np.random.default_rng(0), _typical_features(model, columns)
    chance_of_odd = (np.arange(_ROWS) >= _ROWS / 2) * min(_MOST_ODD, 1 / len(columns.inputs))
    rows = {}
    for column, own in columns.inputs.items():
        known = typical[column] if column in typical else _known_values(own, columns)
        odd = np.array(["", _UNSEEN], object) if isinstance(own, TextInput) else np.array([np.nan])
        is_odd = rng.random(_ROWS) < chance_of_odd
        rows[column] = np.where(is_odd, rng.choice(odd, _ROWS), rng.choice(known, _ROWS))
    classifier = model.classifier
    if not getattr(classifier, "calibrate", True) and len(classifier.columns_) > 1:
        proba = rng.dirichlet(np.ones(len(classifier.columns_)), _ROWS)  # They must add up to 1.
        rows |= zip(classifier.columns_, proba.T.copy(), strict=True)
    return rows


def _typical_features(model: FittedModel, columns: GraphColumns) -> dict[str, Array]:
    """Return some values for each feature, in the form that its input takes."""
    found, preprocessing = {}, model.preprocessing
    for column, code in columns.codes.items():
        if isinstance(code, CategoryCode):
            found[column] = np.array(code.keys, object)
        elif isinstance(code, NumberCode):
            found[column] = code.centre + code.scale * np.linspace(-2, 2, 41)
    profile = (preprocessing.input_encoder or model.classifier).reference_profile_
    if profile is None or profile.background is None:
        return found
    background = preprocessing.background
    values = background.values if isinstance(background, TypedColumns) else background
    headings = preprocessing.headings
    values = as_floats_array(values) * headings.scale + headings.offset
    numbers = zip(columns.features, values.T, strict=True)
    return found | {k: own for k, own in numbers if not isinstance(columns.inputs[k], TextInput)}


def _known_values(own: Input, columns: GraphColumns) -> Array:
    """Return the values that the policy knows of a column, or else a few that could be its."""
    known = columns.known_values(own.column)
    if isinstance(own, TextInput):
        return np.array([*own.known, _UNSEEN], object)
    if isinstance(own, DateInput):
        are_dates = known is not None and is_text(known) and ISO_DATE.fullmatch(max(known))
        return days_of(known) if known is not None and are_dates else np.arange(0.0, 25_000, 100)
    return np.geomspace(0.01, 1e6, 81) if known is None or is_text(known) else known


def _as_table(
    rows: Mapping[str, Array], model: FittedModel, columns: GraphColumns
) -> pl.DataFrame | Array:
    """Return the rows as a user would give them to the model."""

    def as_series(column: str, values: Array) -> pl.Series:
        if values.dtype == object:
            return pl.Series(column, values.tolist(), pl.String)
        series = pl.Series(column, values, nan_to_null=True)
        if isinstance(columns.inputs[column], DateInput):
            return (series * DAY).round().cast(pl.Int64).cast(pl.Datetime("ms"))
        return series

    frame = pl.DataFrame(list(map(as_series, rows, rows.values())))
    first = [*model.preprocessing.steps, model.classifier][0]
    return frame if columns.codes or training_names(first) else frame.to_numpy()

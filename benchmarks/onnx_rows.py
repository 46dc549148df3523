"""Run an exported model on a frame, as a user would who has only the file's metadata."""

import json

import numpy as np
import onnxruntime
import polars as pl


def as_input(column: pl.Series, kind: str) -> np.ndarray:
    if kind == "category":
        return np.array(column.cast(str).fill_null("").to_list(), object)
    if kind == "date":
        moments = column.str.to_datetime() if column.dtype == pl.String else column
        return (moments.dt.epoch("ms") / 86_400_000).to_numpy()
    return column.cast(float).to_numpy()


def feed_for(session: onnxruntime.InferenceSession, rows: pl.DataFrame) -> dict[str, np.ndarray]:
    inputs = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    return {own["name"]: as_input(rows[own["column"]], own["type"]) for own in inputs}


def run(path: object, rows: pl.DataFrame) -> list[np.ndarray]:
    """The predictions, the probabilities and the notices."""
    session = onnxruntime.InferenceSession(str(path))
    return session.run(["prediction", "probabilities", "notice"], feed_for(session, rows))


def spoiled(rows: pl.DataFrame, columns: list[str], share: float, seed: int = 0) -> pl.DataFrame:
    """The rows with this share of these columns' cells missing, and as many categories unseen."""
    rng, changed = np.random.default_rng(seed), []
    for column in rows.select(columns):
        draws = rng.random(len(rows))
        if column.dtype in (pl.String, pl.Categorical):
            column = column.cast(str).set(pl.Series(draws > 1 - share), "never seen")
        changed.append(column.clone().scatter(np.flatnonzero(draws < share), None))
    return rows.with_columns(changed)

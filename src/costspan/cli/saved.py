"""A saved model, as the commands that apply it see it."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from costspan.arrays import require
from costspan.cli.dataset import Dataset
from costspan.cli.flags import CostFlags, Labels
from costspan.exceptions import InputError
from costspan.io.archive import read_archive, refusing
from costspan.io.cells.names import find_columns
from costspan.io.cells.reading import ColumnType
from costspan.io.readers import Table
from costspan.io.readers.source import check_exists

_OPTIONAL_TEXT = (str, type(None))
_METADATA: dict[str, Any] = {
    "target": _OPTIONAL_TEXT,
    "weight": _OPTIONAL_TEXT,
    "prevalence": (float, type(None)),
    "one_vs_rest": bool,
    "columns": list,
    "features": list,
    "ignored": dict,
}


def metadata_of(dataset: Dataset, labels: Labels, prevalence: float | None) -> dict[str, Any]:
    return {
        "target": dataset.rows.roles["target"],
        "weight": dataset.rows.roles.get("weight"),
        "prevalence": prevalence,
        "one_vs_rest": labels.one_vs_rest,
        "columns": dataset.rows.table.frame.columns,
        "features": [] if dataset.is_sparse else dataset.features,
        "ignored": dataset.ignored,
    }


class SavedModel:
    """The archive is read at once; the model is built only when needed, which is slower."""

    def __init__(self, path: Path) -> None:
        check_exists(str(path))
        self.path, self.archive = path, read_archive(path)
        blank: dict[str, Any] = dict.fromkeys(_METADATA) | {
            "columns": [],
            "features": [],
            "ignored": {},
        }
        self.metadata: dict[str, Any] = blank | {"one_vs_rest": False} | self.archive.metadata
        with refusing(path):
            require(
                all(isinstance(self.metadata[key], kind) for key, kind in _METADATA.items()),
                "metadata",
            )
            require(
                all(
                    isinstance(name, str)
                    for name in self.metadata["columns"] + self.metadata["features"]
                ),
                "metadata",
            )
        self.unseen: Counter[str] = Counter()

    @cached_property
    def steps(self) -> list[Any]:
        from costspan.io.model_file import rebuild

        model = rebuild(self.archive, self.path)
        steps = [step for _, step in getattr(model, "steps", [("model", model)])]
        if not hasattr(steps[-1], "predict"):
            raise InputError(
                f"{self.path} holds an encoder but no classifier. Save the whole pipeline."
            )
        return steps

    def deciding_for(self, costs: CostFlags, jobs: int | None) -> tuple[Any, dict[str, Any], Any]:
        """The classifier, the settings and the span, with flags overriding what was saved."""
        model = self.steps[-1].set_params(n_jobs=jobs)
        saved = {"prevalence": self.metadata["prevalence"]} | model.get_params(deep=False)
        settings, span = costs.echoed(saved)
        if hasattr(model, "with_costs") and costs.given():
            model = model.with_costs(**settings)
        return model, settings, span

    def named(self, table: Table) -> Table:
        """The table, with the training file's names if it has no header. Checks its columns."""
        columns, width = self.metadata["columns"], table.frame.width
        if table.source.guesses.get("header") == "none" and columns:
            # The label may be absent, and the other columns then close up.
            names = (
                columns
                if width == len(columns)
                else [c for c in columns if c != self.metadata["target"]]
            )
            if width != len(names):
                raise InputError(
                    f"{table.source.name} has no header and {width} columns, but the training "
                    "file had "
                    f"{len(columns)} with its label. Add a header line, or give the same columns."
                )
            table = replace(
                table, frame=table.frame.rename(dict(zip(table.frame.columns, names, strict=True)))
            )
        if table.sparse is None:
            find_columns(self.metadata["features"], table.frame.columns)
        return table

    def encode(self, table: Table) -> Any:
        """The rows as the classifier takes them."""
        from costspan.io.encoder import SparseEncoder, TableEncoder

        first, *_ = transformers = self.steps[:-1] or [None]
        if isinstance(first, SparseEncoder | TableEncoder) and isinstance(first, SparseEncoder) != (
            table.sparse is not None
        ):
            raise InputError(
                f"One of {table.source.name} and the model's training file is in the LIBSVM format "
                "and the other is not. Use the same kind of file for both."
            )
        if isinstance(first, TableEncoder):
            parsed = first.parse(table.cells)
            self.unseen.update(first.unseen(parsed))
            X, transformers = first.encode(parsed), transformers[1:]
        else:
            X = self._numbers(table) if table.sparse is None else table.sparse
        for step in filter(None, transformers):
            X = step.transform(X)
        return X

    def _numbers(self, table: Table) -> Any:
        """For a model from Python that has no encoder."""
        first, frame = self.steps[0], table.frame
        named = hasattr(first, "feature_names_in_")
        found = find_columns(
            list(first.feature_names_in_) if named else frame.columns, frame.columns
        )
        if not named and frame.width != first.n_features_in_:
            raise InputError(
                f"The model takes {first.n_features_in_} unnamed columns, and {table.source.name} "
                "has "
                f"{frame.width}. Give just those, or train with TableEncoder to match by name."
            )
        numbers = pl.DataFrame(
            {n: table.cells.read(at, ColumnType("number")) for n, at in found.items()}
        )
        return numbers if named else np.asarray(numbers)

    def report_unseen(self) -> None:
        from costspan.io.encoder import report_unseen

        report_unseen(self.unseen)

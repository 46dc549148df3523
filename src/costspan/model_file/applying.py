"""Apply a saved model to a file, using what the model remembers of its training file."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from costspan.arrays import other_class
from costspan.costs import CostArguments
from costspan.exceptions import InputError, given_option, option
from costspan.io.dataset import Dataset, Roles
from costspan.io.readers import Table
from costspan.io.readers.opening import check_exists
from costspan.model_file.archive import read_archive, refusing
from costspan.model_file.metadata import Metadata, names_by_position
from costspan.model_selection.rows import Prevalence
from costspan.preprocessing.cells.text import find_columns, folding_loses, key_of_text, written_keys
from costspan.preprocessing.cells.typed import shown
from costspan.preprocessing.labels import LabelOptions, LabelSet, spellings

if TYPE_CHECKING:  # A file and its columns are checked before scikit-learn is loaded.
    from sklearn.base import BaseEstimator

    from costspan.estimators.base import CostClassifier
    from costspan.estimators.problem import DecisionProblem
    from costspan.preprocessing.frames import Input


class SavedModel:
    """A model file. It is read at once, but the slower building of the model waits until needed."""

    def __init__(self, path: Path) -> None:
        check_exists(str(path))
        self.path, self._archive = path, read_archive(path)
        with refusing(path):
            self.metadata = Metadata.from_dict(self._archive.metadata)

    @cached_property
    def model(self) -> "BaseEstimator":
        from costspan.model_file.store import rebuild

        model = rebuild(self._archive, self.path)
        if not hasattr(model, "predict"):
            raise InputError(
                f"{self.path} holds an encoder but no classifier. Save the whole pipeline."
            )
        return model

    @property
    def classifier(self) -> "CostClassifier":
        from costspan.model_selection.meta_estimators import last_step

        return last_step(self.model)

    def problem(
        self, costs: CostArguments, limits: Mapping[str, Any], prevalence: Prevalence | None
    ) -> "DecisionProblem":
        """Resolve the costs, limits and prevalence: those that are given, or else the model's."""
        from costspan.estimators.problem import resolve_problem

        return resolve_problem(
            [self.model], refit=False, costs=costs, limits=limits, prevalence=prevalence
        )

    def with_costs(self, changes: Mapping[str, object]) -> "BaseEstimator":
        """Return the model with other costs or limits, if any are given, without refitting it."""
        from costspan.estimators.fitted_model import FittedModel
        from costspan.estimators.problem import differs_from_training

        if hasattr(self.model, "with_costs"):
            return self.model.with_costs(**changes) if changes else self.model
        if differs_from_training(FittedModel.from_estimator(self.model), changes):
            raise InputError(
                f"A {type(self.classifier).__name__} model is trained for its costs, so they "
                "cannot be changed here. Fit again with the new costs, or use --method auto."
            )
        return self.model

    def named(self, tables: Iterable[Table]) -> Iterator[Table]:
        """Yield a file's batches, under the training file's names if it has no header."""
        names: list[str] = []
        for table in tables:
            if not table.has_header and self.metadata.columns:
                names = names or names_by_position(
                    table, self.metadata, lambda: self.classifier.classes_.tolist()
                )
                kept = zip(table.frame.get_columns(), names, strict=False)
                table = replace(table, frame=pl.DataFrame([c.alias(name) for c, name in kept]))
            if table.sparse is None and table.absent is None:  # Records may lack optional keys.
                find_columns(self.metadata.needed, table.frame.columns)
            yield table

    def input_from(self, table: Table) -> "Input":
        """Return the table as the model takes it. Its warnings add up in ``table.source``."""
        from costspan.model_selection.meta_estimators import flat_steps
        from costspan.preprocessing.encoder import SparseEncoder, TableEncoder

        first = flat_steps(self.model)[0]
        reader = getattr(first, "encoder_", first)
        if isinstance(reader, TableEncoder if table.sparse is not None else SparseEncoder):
            raise InputError(
                f"One of {table.source.name} and the model's training file is in the LIBSVM format "
                "and the other is not. Use the same kind of file for both."
            )
        return table.cells if table.sparse is None else table.sparse

    def labelled(
        self, table: Table, roles: Roles, positive: str | None, one_vs_rest: bool
    ) -> Dataset:
        """Read labelled rows, in the model's spelling. Roles default to those of training."""
        roles = replace(
            roles,
            target=roles.target or self.metadata.target,
            weight=self.metadata.weight if roles.weight is None else roles.weight,
            observed_under=roles.observed_under or self.classifier.observed_under,
        )
        classes, pos_label = self.classifier.classes_, self.classifier.pos_label_
        if roles.target and folding_loses(classes.astype(str)):
            table = _with_labels_as_written(table, table.column(roles.target, "target"))
        if len(classes) > 2:  # The library matches these labels with the model's.
            dataset = Dataset.from_table(table, roles, LabelOptions(by_table=True))
            rows = dataset.rows
        else:
            neg_label = other_class(classes, pos_label)
            known = LabelSet(str(pos_label), (str(neg_label),))
            one_vs_rest = one_vs_rest or self.metadata.one_vs_rest
            requested = LabelOptions(positive or known.positive, one_vs_rest)
            dataset = Dataset.from_table(table, roles, requested)
            _check_labels_agree(dataset, known, one_vs_rest)
            rows, history = dataset.rows, dataset.rows.history
            spelled = np.array([neg_label, pos_label], classes.dtype)
            if history is not None:
                outcome = spelled[(history.outcome == rows.pos_label).astype(int)]
                history = replace(history, outcome=outcome)
            y = spelled[rows.positive.astype(int)]
            rows = replace(rows, y=y, classes=classes, pos_label=pos_label, history=history)
        X = self.input_from(dataset.table.without(dataset.target))
        return replace(dataset, rows=rows.with_features(X))


def _with_labels_as_written(table: Table, target: str) -> Table:
    """Declare the labels as written, which keeps classes such as ``a`` and ``A`` apart."""
    labels = written_keys(shown(table.frame[target]))
    declared = labels.cast(pl.Enum(labels.drop_nulls().unique()))
    return replace(table, frame=table.frame.with_columns(declared))


def _check_labels_agree(dataset: Dataset, known: LabelSet, one_vs_rest: bool) -> None:
    """Refuse a file that swaps the labels or brings a third. It may rename both."""
    found = dataset.labels
    if key_of_text(found.positive) != key_of_text(known.positive):
        if key_of_text(known.positive) in spellings(dataset.table.frame[dataset.target]):
            raise InputError(
                f"{given_option('positive', found.positive)} is given, but the model flags "
                f"{known.positive!r}. Leave it out."
            )
    elif not one_vs_rest and key_of_text(found.others[0]) != key_of_text(known.others[0]):
        raise InputError(
            f"Column {dataset.target!r} has the label {found.others[0]!r}, but the model knows "
            f"{known.positive!r} and {known.others[0]!r}. "
            f"Add {option('one_vs_rest')} to count it as negative."
        )

"""Choose the inputs of an exported graph, and turn them into the classifier's features."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Array
from costspan.costs.arithmetic import is_text
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.inputs import training_names
from costspan.export.graph import Tensor, column_stack, where
from costspan.export.inputs import OUTPUTS, DateInput, Input, Notices, NumberInput, TextInput
from costspan.policy.constraints import linear_limits
from costspan.policy.policy import DecisionPolicy
from costspan.preprocessing.cells.column_type import NUMBER, ColumnType
from costspan.preprocessing.cells.text import find_column
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.typed_columns import CategoryCode, Code, Codes, NumberCode


class GraphColumns:
    """The columns that a model reads, each as an input of the graph."""

    def __init__(self, model: FittedModel, policy: DecisionPolicy, notices: Notices) -> None:
        self._model, self._policy, self.notices = model, policy, notices
        self._reader = model.reader or ColumnReader({})
        encoder, named = model.preprocessing.input_encoder, policy.named_columns
        self.codes: Codes = encoder.codes_ if encoder else {}
        self.features = model.preprocessing.names
        """The columns that the classifier reads."""
        known = dict.fromkeys([*self.features, *self._reader.types])
        self._column_of = {name: find_column(name, known) or name for name in named.readings}
        self._columns = dict.fromkeys([*self.features, *self._column_of.values()])
        self.inputs = {column: self._make_input(column) for column in self._columns}
        self.named = {name: self.inputs[column] for name, column in self._column_of.items()}
        """The inputs under the names that the formulas and the limits have for them."""
        for name, own in self.named.items():
            if name in named.complete:
                own.require()
            if named.readings[name] == "number" and not self._type_of(own.column).has_negatives:
                notices.remark(
                    own.numbers < 0,
                    f"Column {own.column!r} goes into the costs and is negative, which it never "
                    "was in training.",
                )

    @cached_property
    def typed(self) -> list[Tensor]:
        """Each feature's column as ``TypedColumns`` has it, with missing values filled."""
        return [self._typed(self.inputs[column], code) for column, code in self.codes.items()]

    @cached_property
    def matrix(self) -> Tensor:
        """The features of a classifier that takes a matrix, after any encoder and scalers."""
        pairs = zip(self.typed, self.codes.values(), strict=True)
        columns = [feature for values, code in pairs for feature in _encoded(values, code)]
        matrix = column_stack(columns or [self.inputs[name].numbers for name in self.features])
        for step in self._model.preprocessing.steps:
            if isinstance(step, StandardScaler):
                matrix = matrix - step.mean_ if step.with_mean else matrix
                matrix = matrix / step.scale_ if step.with_std else matrix
        return matrix if self.codes else self._completed(matrix)

    def known_values(self, column: str) -> Array | None:
        """Return the column's values in the policy's sample of training rows, if that has it."""
        sample = self._policy.sample.columns
        return next((sample[name] for name in self._names_of(column) if name in sample), None)

    def _completed(self, matrix: Tensor) -> Tensor:
        """Fill in the medians, as a model that was trained on a frame does. Others refuse a row."""
        classifier = self._model.classifier
        profile = classifier.reference_profile_
        if profile is not None and profile.background is not None and training_names(classifier):
            return where(np.isnan(matrix), profile.usual[:, 1], matrix)
        for column in self.features:
            self.inputs[column].require()
        return matrix

    @staticmethod
    def _typed(own: Input, code: Code) -> Tensor:
        if isinstance(own, TextInput):
            return own.indices
        values = own.days if isinstance(own, DateInput) else own.numbers
        fill = code.missing_value
        return values if np.isnan(fill) else where(own.is_missing, fill, values)

    def _make_input(self, column: str) -> Input:
        name = column
        while name in OUTPUTS or (name != column and name in self._columns):
            name += "_input"
        arguments, kind = (column, name, self._reader, self.notices), self._kind_of(column)
        if kind != "category":
            return DateInput(*arguments) if kind == "date" else NumberInput(*arguments)
        code = self.codes.get(column)
        code = code if isinstance(code, CategoryCode) else None
        return TextInput(*arguments, code, self._compared_with(column))

    def _kind_of(self, column: str) -> str:
        """Tell whether the column's input holds numbers, dates or categories."""
        type_ = self._type_of(column)
        if column in self.features:
            return type_.kind
        readings = {self._policy.named_columns.readings[name] for name in self._names_of(column)}
        for kind in ("number", "date", "category"):
            if kind in readings:
                return kind
        if type_.kind == "date" or type_.largest:
            return type_.kind
        known = self.known_values(column)
        if "ordered" in readings:
            return "date" if known is not None and is_text(known) else "number"
        return "category" if known is None or is_text(known) else "number"

    def _compared_with(self, column: str) -> Iterator[str]:
        """Yield the texts that matter to the policy in a column, and its other known categories."""
        names, policy = self._names_of(column), self._policy
        is_compared = False
        for formula in policy.named_columns.formulas:
            if not set(names).isdisjoint(formula.names):
                yield from (step.text for step in formula.steps if step.kind == "text")
                read = {
                    own.text for own, after in pairwise(formula.steps) if after.text != "missing"
                }
                is_compared |= formula.noun == "column" or not read.isdisjoint(names)
        for prices in policy.prices:
            for index, name in enumerate(linear_limits(policy.limits)[prices.limit].group_columns):
                yield from (key[index] for key in prices.groups if name in names)
        known = self.known_values(column)
        # A column that is only asked whether it is missing may hold names or phone numbers.
        if is_compared and known is not None and is_text(known):
            yield from np.unique(known).tolist()

    def _names_of(self, column: str) -> list[str]:
        return [name for name, own in self._column_of.items() if own == column]

    def _type_of(self, column: str) -> ColumnType:
        return self._reader.types.get(column, NUMBER)


def _encoded(values: Tensor, code: Code) -> list[Tensor]:
    """Return the features that the code's ``write_values`` would write."""
    if isinstance(code, NumberCode):
        is_missing = np.isnan(values)
        standard = (where(is_missing, code.fill, values) - code.centre) / code.scale
        return [standard, is_missing.astype(float)][: code.n_features]
    assert isinstance(code, CategoryCode)
    frequencies = np.log1p(np.r_[code.counts, 0]) / np.log1p(code.counts[0])
    features = [(values == index).astype(float) for index in range(code.width)]
    return features + ([values.select_from(frequencies)] if len(code.keys) > code.width else [])

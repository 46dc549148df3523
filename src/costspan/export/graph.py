"""Build an ONNX graph by writing NumPy expressions.

A ``Tensor`` stands for an array that the graph will compute. Operators, ufuncs and ``np.where``
add nodes when they are given one, so a function that uses only those works on it unchanged.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from costspan.arrays import Array

ML = "ai.onnx.ml"
_OPSETS = {"": 21, ML: 5}  # The first with a ``TreeEnsemble`` that adds up doubles.
_IR_VERSION = 10
ROWS = "rows"
"""The name of the first dimension of every input and output."""

_ARITHMETIC = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "matmul": "MatMul"},
    **{"negative": "Neg", "absolute": "Abs", "sign": "Sign", "minimum": "Min", "maximum": "Max"},
    **{"exp": "Exp", "log": "Log", "sqrt": "Sqrt", "floor": "Floor", "rint": "Round"},
}
_TESTS = {
    **{"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "isnan": "IsNaN"},
    **{"greater": "Greater", "greater_equal": "GreaterOrEqual"},
    **{"bitwise_and": "And", "bitwise_or": "Or", "invert": "Not"},
}
_COMPOSED: dict[str, Callable[..., "Tensor"]] = {
    "not_equal": lambda a, b: ~(a == b),
    "floor_divide": lambda a, b: np.floor(a / b),
    "remainder": lambda a, b: a - a // b * b,
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log(1 + np.exp(-abs(a - b))),
    "logit": lambda p: np.log(p / (1 - p)),
    # ONNX Runtime's Sigmoid loses the digits of small results, and its Asinh takes no doubles.
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "log_expit": lambda x: -np.logaddexp(0, -x),
    "arcsinh": lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(1 + x * x)),
    "arctan": lambda x: x.astype(np.float32).apply("Atan").astype(float),
}

Operand: TypeAlias = Any
"""A tensor, or an array or a scalar that becomes a constant."""


class Graph:
    """The nodes so far. Asking for the same constant or the same operation twice adds it once."""

    def __init__(self) -> None:
        self._nodes: dict[bytes, onnx.NodeProto] = {}
        self._constants: dict[bytes, onnx.TensorProto] = {}

    def constant(self, values: Operand, dtype: DTypeLike | None = None) -> "Tensor":
        """Return the values as a tensor. One that is a tensor already stays as it is."""
        if isinstance(values, Tensor):
            return values
        array = _as_array(values, dtype)
        stored = numpy_helper.from_array(array)
        stored = self._constants.setdefault(stored.SerializeToString(), stored)
        stored.name = stored.name or f"costspan/constant/{len(self._constants)}"
        return Tensor(self, stored.name, array.dtype)

    def apply(
        self, operator: str, operands: Sequence[Operand], dtype: DTypeLike, **attributes: Any
    ) -> "Tensor":
        """Add a node, whose first output has this type. Other keywords are its attributes."""
        names = [self.constant(operand).name for operand in operands]
        outputs = attributes.pop("n_outputs", 1)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(_as_array(value))
        node = helper.make_node(operator, names, [], **attributes)
        node = self._nodes.setdefault(node.SerializeToString(), node)
        if not node.output:
            node.output.extend(f"costspan/{len(self._nodes)}/{k}" for k in range(outputs))
        return Tensor(self, node.output[0], np.dtype(dtype))

    def to_model(
        self, inputs: Sequence["Port"], outputs: Sequence["Port"], metadata: Mapping[str, str]
    ) -> onnx.ModelProto:
        named = [helper.make_node("Identity", [own.tensor.name], [own.name]) for own in outputs]
        graph = helper.make_graph(
            [*self._nodes.values(), *named],
            "costspan",
            [own.declaration for own in inputs],
            [own.declaration for own in outputs],
            list(self._constants.values()),
        )
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        helper.set_model_props(model, dict(metadata))
        return model


@dataclass(frozen=True, eq=False)
class Tensor(NDArrayOperatorsMixin):
    """An array that the graph will compute. Text has the type ``object``."""

    graph: Graph
    name: str
    dtype: np.dtype

    def apply(
        self, operator: str, *others: Operand, dtype: DTypeLike | None = None, **attributes: Any
    ) -> "Tensor":
        """Apply an operator to this tensor and any others. By default, it keeps the type."""
        dtype = self.dtype if dtype is None else dtype
        return self.graph.apply(operator, [self, *others], dtype, **attributes)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        if (wanted := np.dtype(dtype)) == self.dtype:
            return self
        return self.apply("Cast", dtype=wanted, to=helper.np_dtype_to_tensor_dtype(wanted))

    def clip(self, low: float, high: float) -> "Tensor":
        return self.apply("Clip", np.float64(low), np.float64(high))

    def reshape(self, *shape: int) -> "Tensor":
        """Reshape the tensor. A 0 keeps that dimension as it is."""
        return self.apply("Reshape", np.array(shape))

    def as_column(self) -> "Tensor":
        """Add a last dimension of length 1."""
        return self.apply("Unsqueeze", [-1])

    def columns(self, indices: int | Array) -> "Tensor":
        """Take one column of a matrix, or several."""
        return self.apply("Gather", indices, axis=1)

    def row_sums(self) -> "Tensor":
        return self.apply("ReduceSum", [1], keepdims=0)

    def select_from(self, table: Array) -> "Tensor":
        """Take the table's rows at these indices."""
        return self.graph.constant(table).apply("Gather", self.astype(np.int64))

    def look_up(self, table: Mapping[Any, Any], default: float | str) -> "Tensor":
        """Replace each value by its entry in the table, or else by the default."""
        keys, values = _as_array(list(table), self.dtype), _as_array([*table.values(), default])
        attributes: dict[str, Any] = {}
        for name, own in {"keys": keys, "values": values[:-1], "default": values[-1:]}.items():
            if own.dtype != object:
                attributes[f"{name}_tensor"] = own
            elif name == "default":  # onnxruntime 1.26 fails on an attribute that is a text tensor.
                attributes["default_string"] = default
            else:
                attributes[f"{name}_strings"] = own.tolist()
        return self.apply("LabelEncoder", dtype=values.dtype, domain=ML, **attributes)

    def __getitem__(self, key: tuple[()]) -> "Tensor":
        """Do nothing, as ``array[()]`` does for an array that is not a scalar."""
        assert key == ()
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if (name := ufunc.__name__) in _COMPOSED:
            return _COMPOSED[name](*operands)
        tensors = [self.graph.constant(operand, self.dtype) for operand in operands]
        if name in _TESTS:
            return self.graph.apply(_TESTS[name], tensors, bool)
        return self.graph.apply(_ARITHMETIC[name], tensors, self.dtype)

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], arguments: Any, options: Any
    ) -> Any:
        return where(*arguments) if function is np.where else NotImplemented

    def __array__(self) -> Array:
        raise TypeError("A tensor has no value until the graph runs.")

    def __bool__(self) -> bool:
        return bool(np.asarray(self))


@dataclass(frozen=True, eq=False)
class Port:
    """An input or an output of the graph."""

    name: str
    tensor: Tensor
    description: str
    width: int | None = None
    """The length of its second dimension, if it has one."""

    @property
    def declaration(self) -> onnx.ValueInfoProto:
        shape: list[str | int] = [ROWS] if self.width is None else [ROWS, self.width]
        kind = helper.np_dtype_to_tensor_dtype(self.tensor.dtype)
        return helper.make_tensor_value_info(self.name, kind, shape, self.description)


def where(condition: Operand, first: Operand, second: Operand) -> Tensor:
    """Do what ``np.where`` does, if at least one of the three is a tensor."""
    tensor = next(own for own in (first, second, condition) if isinstance(own, Tensor))
    dtype = _as_array(first).dtype if tensor is condition else tensor.dtype
    choices = [tensor.graph.constant(own, dtype) for own in (first, second)]
    return tensor.graph.apply("Where", [condition, *choices], dtype)


def hstack(matrices: Sequence[Tensor]) -> Tensor:
    return matrices[0].apply("Concat", *matrices[1:], axis=1)


def column_stack(columns: Sequence[Tensor]) -> Tensor:
    """Join tensors of shape (n_rows,) into a matrix."""
    return hstack([column.as_column() for column in columns])


def last_at_most(values: Tensor, knots: Array) -> Tensor:
    """Search rising knots for the last that is at most each value, or else the first.

    ``knots`` has a row for each column of the values, or one for all. The result is an index into
    ``knots.ravel()``.
    """
    count = knots.shape[1]
    first, flat = count * np.arange(len(knots)), knots.ravel()
    found = values.graph.constant(first)
    for power in reversed(range(max(count - 1, 1).bit_length())):
        further: Tensor = np.minimum(found + 2**power, first + count - 1)
        found = where(further.select_from(flat) <= values, further, found)
    return found


def _as_array(values: Operand, dtype: DTypeLike | None = None) -> Array:
    """Convert values to an array in which text has the type ``object``, as onnx wants it."""
    array = np.asarray(values, dtype)
    return array.astype(object) if array.dtype.kind == "U" else array

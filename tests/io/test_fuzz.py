"""Our parsers end in a result or an InputError. ``--hypothesis-profile long`` runs more."""

import json
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costspan import CostSpan, InputError, load
from costspan.cli.cost_text import parse_cost
from costspan.io.cells.reading import Cells, ColumnType, Conventions
from tests.io.test_model_file import FIXTURES
from tests.io.test_readers import VARIANTS, read

PIECES = [
    *"0159.,;:-+e%$() \t\n\r\"'\\|{}[]/?é\0",
    "1e999",
    "nan",
    "12/01/24",
    "normal:",
    "uniform:",
    "triangular:",
]
fragments = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(fragments)
def test_costs(text):
    with suppress(InputError):
        cost = CostSpan(parse_cost(text, "--fn-cost")).fn
        assert 0 < cost.low <= cost.centre <= cost.high < np.inf


@given(st.lists(fragments, min_size=1, max_size=3), st.sampled_from(["number", "date", "category"]))
def test_cells(texts, kind):
    with suppress(InputError):
        values = Cells(pl.DataFrame({"x": texts}), Conventions()).read("x", ColumnType(kind))
        assert len(values) == len(texts)
        assert kind != "number" or values.is_finite().all()


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_money_is_read_back_exactly(cents, marks):
    texts = [f"{c / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents]
    values = Cells(pl.DataFrame({"x": texts}), Conventions()).read("x", ColumnType("number"))
    assert values.to_list() == [c / 100 for c in cents]


@given(
    st.sampled_from(sorted(VARIANTS)),
    st.lists(st.tuples(st.integers(0, 900), st.integers(0, 30), fragments), max_size=4),
    st.sampled_from([60, 400, None]),
)
def test_files(variant, edits, length):
    content = VARIANTS[variant]
    content = bytearray(content if isinstance(content, bytes) else content.encode())[:length]
    for start, size, text in edits:
        content[start : start + size] = text.encode()
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        Path(folder, "data").write_bytes(content)
        dataset = read(f"{folder}/data")
        assert np.isfinite(dataset.encoder().fit_transform(dataset.X).sum())


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["auto", "codis", "path"]),
    st.integers(0, 10**6),
    st.sampled_from([None, -1, 0, 1, 10**12, 0.5, "", "linear", "arrays/3.npy", True, [], {}]),
)
def test_model_files(method, place, value):
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(FIXTURES / f"{method}.costspan") as source,
    ):
        manifest = json.loads(source.read("model.json"))
        everywhere = list(places(manifest))
        node, key = everywhere[place % len(everywhere)]
        node[key] = value
        with zipfile.ZipFile(path := Path(folder, "model"), "w") as target:
            for name in source.namelist():
                target.writestr(
                    name, json.dumps(manifest) if name == "model.json" else source.read(name)
                )
        with suppress(InputError):
            assert load(path).predict(pl.read_csv(FIXTURES / "rows.csv")).shape == (12,)

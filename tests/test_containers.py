"""A row gets one answer: alone, in any batch and in any container. Or else it gets an error."""

import io
import json
import subprocess
import sys
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan.io.readers import ReadOptions, read_file
from tests.io.files import csv, workbook

START = date(2023, 1, 1)
CELLS = {
    "dose": st.integers(1000, 6000).map(lambda k: k / 1000),
    "fee": st.integers(1000, 9999),
    "balance": st.integers(-9999, 9999) | st.integers(-(10**7), 10**7).map(lambda k: k / 1000),
    "day": st.integers(0, 700).map(lambda days: START + timedelta(days)),
    "member": st.booleans(),
    "owner": st.sampled_from([0, 1]),
    "town": st.sampled_from(["Köln", "new york", "Oslo"]),
}
ROWS = st.lists(
    st.fixed_dictionaries({n: own if n == "fee" else st.none() | own for n, own in CELLS.items()}),
    min_size=1,
    max_size=4,
).map(lambda rows: [{name: row[name] for name in CELLS} for row in rows])


def training_rows():
    random = np.random.default_rng(0)
    return [
        {
            "dose": round(random.uniform(1, 6), 3),
            "fee": int(random.integers(1000, 9999)),
            "balance": round(random.choice([-1, 1]) * 10 ** random.uniform(-1, 4), 3),
            "day": START + timedelta(int(random.integers(365))),
            "member": bool(random.random() < 0.5),
            "owner": int(random.integers(2)),
            "town": str(random.choice(["Köln", "New York", "Oslo"])),
        }
        for _ in range(80)
    ]


def american(name, cell):
    if isinstance(cell, date):
        return f"{cell:%m/%d/%Y}"
    if name in ("member", "owner"):
        return "yes" if cell else "no"
    return cell if isinstance(cell, str) else f"{cell:,}"


def german(name, cell):
    if isinstance(cell, date):
        return f"{cell:%d.%m.%Y}"
    if name in ("member", "owner"):
        return "WAHR" if cell else "FALSCH"
    return cell if isinstance(cell, str) else f"{cell:,}".translate(str.maketrans(",.", ".,"))


def as_programs_write(name, cell):
    return str(int(cell)) if name == "member" else str(cell)


def spelled(rows, spell):
    return [{k: "" if cell is None else spell(k, cell) for k, cell in row.items()} for row in rows]


def delimited(spell, separator):
    def write(rows):
        quoted = ([f'"{cell}"' for cell in row.values()] for row in spelled(rows, spell))
        return csv(CELLS, *quoted, separator=separator).encode()

    return write


def parquet(rows):
    pl.DataFrame(rows, infer_schema_length=None).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


def sheet(rows):
    cells = [[(c, "d/m/yy") if isinstance(c, date) else c for c in row.values()] for row in rows]
    return workbook(("rows", [list(CELLS), *cells]))


def respelled(rows):
    return [{k.upper() if n % 2 else k: row[k] for k in sorted(row)} for n, row in enumerate(rows)]


TYPED = {
    "dicts": list,
    "dicts with other spellings": respelled,
    "pandas": pd.DataFrame,
    "nullable pandas": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "polars": lambda rows: pl.DataFrame(rows, infer_schema_length=None),
    "arrow": pa.Table.from_pylist,
    "arrow batch": pa.RecordBatch.from_pylist,
    "json lines": lambda rows: "\n".join(
        json.dumps(row, default=str) for row in respelled(rows)
    ).encode(),
    "parquet": parquet,
    "workbook": sheet,
}
WRITTEN = {
    "plain csv": delimited(as_programs_write, ","),
    "american csv": delimited(american, ","),
    "german csv": delimited(german, ";"),
}


def contained(rows, container):
    """The rows in that container, as the library or the command line passes them to a model."""
    content = (TYPED | WRITTEN)[container](rows)
    if not isinstance(content, bytes):
        return content
    with TemporaryDirectory() as folder:
        (path := Path(folder, "rows")).write_bytes(content)
        return read_file(str(path), ReadOptions(expected=list(CELLS))).cells


@cache
def model_trained_on(container):
    model = cs.CostThresholdClassifier(LogisticRegression(), encoder=cs.TableEncoder())
    y = np.random.default_rng(1).integers(2, size=80)
    return model.set_params(fn_cost="fee / 999").fit(contained(training_rows(), container), y)


def answers(model, X):
    decided = model.decide(X)
    return np.column_stack([decided["probability"], decided["gain"]])


@pytest.mark.slow
@pytest.mark.parametrize("trained_on", ["polars", "american csv", "german csv"])
@given(rows=ROWS)
@settings(max_examples=settings.default.max_examples // 3, phases=[Phase.generate])
def test_a_row_has_one_answer(trained_on, rows):
    model = model_trained_on(trained_on)
    expected = np.vstack([answers(model, row) for row in rows])
    for container in TYPED | WRITTEN:
        for part in (slice(None), slice(1), slice(-1, None))[: len(rows) + 1]:
            try:
                found = answers(model, contained(rows[part], container))
            except cs.InputError as error:
                assert container in WRITTEN and "Say which" in str(error)
            else:
                assert found == pytest.approx(expected[part], rel=1e-9), container


@pytest.mark.slow
@pytest.mark.parametrize("trained_on", [*TYPED, *WRITTEN])
def test_a_whole_table_is_never_refused(trained_on):
    model = model_trained_on(trained_on)
    for name in ("dose", "fee", "balance", "day"):
        assert model.encoder_.codes_[name] == model_trained_on("polars").encoder_.codes_[name]
    expected = answers(model, training_rows())
    for container in TYPED | WRITTEN:
        found = answers(model, contained(training_rows(), container))
        assert found == pytest.approx(expected, rel=1e-9), container


def answers_or_none(model, X):
    try:
        return answers(model, X)
    except cs.InputError as error:
        assert "Say which" in str(error) or "convention of the other rows" in str(error)
        return None


@pytest.mark.slow
@pytest.mark.parametrize("trained_on", ["polars", "american csv", "german csv"])
@given(rows=ROWS, spells=st.lists(st.sampled_from([american, german]), min_size=4, max_size=4))
@settings(phases=[Phase.generate])
def test_a_record_of_text_does_not_depend_on_the_others(trained_on, rows, spells):
    model = model_trained_on(trained_on)
    records = [spelled([row], spell)[0] for row, spell in zip(rows, spells, strict=False)]
    assume((together := answers_or_none(model, records)) is not None)
    for record, in_list in zip(records, together, strict=True):
        if (alone := answers_or_none(model, record)) is not None:
            assert alone[0] == pytest.approx(in_list, rel=1e-9)


@pytest.mark.slow
def test_pandas_is_read_without_pyarrow():
    script = """
from importlib.machinery import PathFinder
from importlib.util import find_spec
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "pyarrow" else find(name, *rest)
assert find_spec("pyarrow") is None
import pandas as pd, costspan as cs
X = pd.DataFrame({"town": ["a", "b"] * 10, "fee": ["1,5", None, "2", "7"] * 5})
X = X.assign(day=pd.date_range("2024", periods=20), kind=X["town"].astype("category"))
print(*cs.CSSVM(C=1, gamma=0.1).fit(X, X["town"]).decide(X[:2].convert_dtypes())["prediction"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["a", "b"]

"""The model files and the joblib dumps of release 0.2.0."""

import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from costspan.model_file.schema import records
from tests.release.specimens import as_input, reopened, saved_in, write

FIXTURES = Path(__file__).parents[1] / "io/version_2"
ROWS = pl.read_csv(FIXTURES / "rows.csv")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.mark.parametrize("path", saved_in(FIXTURES), ids=lambda path: path.stem)
def test_a_model_decides_as_it_did_and_still_explains_and_monitors(path):
    model, X = reopened(path), as_input(path.stem, ROWS)
    recorded = pl.read_csv(path.with_suffix(".csv"))
    decided = model.decide(X, reasons=1)
    assert_frame_equal(decided[recorded.columns], recorded, check_dtypes=False)
    assert decided["reason_1"].is_not_null().any()
    assert model.monitor(X).rows == len(ROWS)


def test_the_next_fixtures_will_hold_every_record_that_is_written(tmp_path, light_recipe):
    write(tmp_path / "fixtures")
    found = set()
    for path in tmp_path.glob("fixtures/*.costspan"):
        with zipfile.ZipFile(path) as archive:
            json.loads(archive.read("model.json"), object_hook=lambda o: found.add(o.get("record")))
    assert {record.name for record in records()} - found == {"old policy"}

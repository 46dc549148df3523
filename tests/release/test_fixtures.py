"""The model files and the joblib dumps of the releases from 0.2.0 on."""

import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from costspan.model_file.schema import records
from tests.release.specimens import as_input, reopened, saved_in, write

FOLDERS = [Path(__file__).parents[1] / f"io/version_{number}" for number in (2, 3)]
SAVED = [path for folder in FOLDERS for path in saved_in(folder)]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def contents_of(folder):
    """The versions of the model files in a folder, and the fields of each record in them."""
    versions, fields = set(), {}

    def note(node):
        fields.setdefault(node.get("record"), set(node))
        return node

    for path in folder.glob("*.costspan"):
        with zipfile.ZipFile(path) as archive:
            versions.add(json.loads(archive.read("model.json"), object_hook=note)["version"])
    del fields[None]
    return versions, fields


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_model_decides_as_it_did_and_still_explains_and_monitors(path):
    rows = pl.read_csv(path.with_name("rows.csv"))
    model, X = reopened(path), as_input(path.stem, rows)
    recorded = pl.read_csv(path.with_suffix(".csv"))
    decided = model.decide(X, reasons=1)
    assert_frame_equal(decided[recorded.columns], recorded, check_dtypes=False)
    assert decided["reason_1"].is_not_null().any()
    assert model.monitor(X).rows == len(rows)


def test_the_fixtures_hold_every_record_and_a_released_version_does_not_change(
    tmp_path, light_recipe
):
    write(tmp_path / "fixtures")
    (versions, fields), (released, frozen) = map(contents_of, (tmp_path / "fixtures", FOLDERS[-1]))
    assert {record.name for record in records()} - fields.keys() == {"old policy"}
    assert fields == frozen or min(versions) > max(released)

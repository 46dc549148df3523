from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import costspan as cs
from costspan.probability import calendar

EPOCH = datetime(1970, 1, 1)


def payments(n, seed, start="2024-01-01", days=120):
    """Fraud happens at night, and on accounts that were opened in the last ten days."""
    rng = np.random.default_rng(seed)
    paid = np.datetime64(start, "ms") + np.sort(rng.integers(days * 1440, size=n)) * 60_000
    age, hour = rng.integers(60, size=n), paid.astype("M8[h]").astype(int) % 24
    opened = paid.astype("M8[D]") - age
    X = pl.DataFrame({"paid": paid, "opened": opened, "amount": rng.exponential(50, n)})
    is_risky = (hour < 5) | (age < 10)
    return X, rng.random(n) < np.where(is_risky, 0.8, 0.02), is_risky


def test_the_parts_of_a_date_are_those_of_pythons_calendar():
    seconds = np.random.default_rng(0).integers(-(10**10), 10**10, 500).tolist()
    moments = [*(EPOCH + timedelta(seconds=s) for s in seconds), datetime(2024, 2, 29)]
    days = np.array([*((at - EPOCH) / timedelta(1) for at in moments), np.nan])
    expected = [
        [at.hour + at.minute / 60 + at.second / 3600, at.weekday(), at.day - 1, at.month - 1]
        for at in moments
    ]
    found = np.column_stack([part.of_days(days) for part in calendar.PARTS.values()])
    assert found[:-1] == pytest.approx(np.array(expected)) and np.isnan(found[-1]).all()


@pytest.mark.parametrize(
    ("days", "count"),
    [
        (np.arange(0, 1, 0.01), 0),
        (np.arange(0, 5, 0.01), 1),
        (np.arange(30.0), 1),
        (np.arange(800.0), 3),
        (np.full(3, np.nan), 0),
    ],
)
def test_a_part_is_used_only_if_it_varies_and_comes_round_again(days, count):
    assert len(calendar.useful_parts(days)) == count


@pytest.mark.parametrize("by_time", [False, True])
def test_nights_and_new_accounts_are_found_a_year_later(light_recipe, tmp_path, by_time):
    (X, y, _), (later, _, is_risky) = payments(1400, 0), payments(500, 1, "2025-06-01")
    model = cs.CostSpanClassifier().fit(X, y, time=X["paid"] if by_time else None)
    found = model.predict_proba(later)
    assert roc_auc_score(is_risky, found[:, 1]) > 0.98
    cs.save(model, tmp_path / "m")
    written = later.with_columns(pl.col("paid", "opened").cast(pl.String)).to_dicts()
    assert cs.load(tmp_path / "m").predict_proba(written) == pytest.approx(found)


def test_reasons_name_the_users_own_date_column(light_recipe):
    X, y, _ = payments(1400, 0)
    model = cs.CostSpanClassifier().fit(X, y)
    row = {"paid": "2024-03-05 02:30", "opened": "2024-01-25", "amount": 50}
    assert model.decide(row, reasons=1)["reason_1"][0] == "paid = 2024-03-05 02:30"
    assert model.explain(X[:2]).columns == [*X.columns, "baseline"]


def test_a_monotone_date_gets_no_calendar(light_recipe):
    X, y, _ = payments(600, 0)
    model = cs.CostSpanClassifier(monotone={"paid": 1}).fit(X, y)
    assert (
        np.diff(model.predict_proba(X.with_columns(opened=X["opened"][0], amount=9))[:, 1]).min()
        >= -1e-12
    )


def test_dates_that_have_lost_their_times_get_a_notice(light_recipe):
    X, y, _ = payments(300, 0)
    model = cs.CostSpanClassifier().fit(X, y)
    with pytest.warns(cs.CostSpanWarning, match="dates in 'paid' had a time of day in training"):
        model.predict(X.with_columns(pl.col("paid").dt.date()))


def test_the_time_column_is_a_feature_only_on_request(cli, light_recipe):
    X, y, _ = payments(300, 0)
    X.with_columns(fraud=y.astype(int)).write_csv("p.csv")
    line = "fit p.csv --target fraud --time paid --no-estimate --json"
    assert "paid" not in cli(line)["features"] and "paid" in cli(f"{line} --use paid")["features"]

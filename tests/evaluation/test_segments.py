"""``by``, on ordered categories, dates, several columns and several actions."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan.metrics.intervals import Sampling, ratio_of
from tests.oracles import logistic_rows, orders

X, Y, _ = logistic_rows(600)
SIZES = ["small", "medium", "large"]
SIZE, SIDE = np.resize(SIZES[::-1], 600), np.where(X[:, 0] > 0, "east", "west")
DAYS = np.datetime64("2024-01-01") + np.arange(600)
THREE = {"approve": {0: 0, 1: 4}, "refer": 0.5, "refuse": {0: 2, 1: 0}}


@pytest.fixture(scope="module")
def estimate():
    return cs.estimate_cost(
        cs.CostThresholdClassifier(LogisticRegression(), cost_table=THREE), X, Y
    )


def test_under_a_prevalence_the_segments_add_up_to_the_whole():
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=9, prevalence=0.05)
    whole = cs.estimate_cost(model, X, Y)
    table = whole.by(SIDE)
    assert table["rows"].sum() == pytest.approx(600)
    assert (table["rows"] * table["cost"]).sum() == pytest.approx(whole.totals.cost)
    assert (table["rows"] * table["share_1"]).sum() == pytest.approx(600 * whole.action_shares[1])


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical(SIZE, ["tiny", *SIZES], ordered=True),
        pd.Series(pd.Categorical(SIZE, SIZES, ordered=True)),
        pl.Series(SIZE, dtype=pl.Enum(SIZES)),
    ],
)
def test_ordered_categories_keep_their_order(estimate, values):
    table = estimate.by(values)
    assert table["segment"].to_list() == SIZES
    assert table.sort("segment").equals(estimate.by(SIZE))


def test_the_ranges_of_pandas_keep_their_order(estimate):
    table = estimate.by(pd.cut(np.arange(600), [-1, 5, 100, 600]))
    assert table.select("segment", "rows").rows() == [
        ("(-1, 5]", 6),
        ("(5, 100]", 95),
        ("(100, 600]", 499),
    ]


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        DAYS.tolist(),
        pl.Series(DAYS),
        pd.Series(DAYS).dt.tz_localize("Asia/Tokyo"),
        DAYS.astype(str),
    ],
)
def test_many_dates_are_joined_into_periods(estimate, dates):
    table = estimate.by(dates)
    assert table.select("segment", "rows").rows()[:2] == [("2024-01", 31), ("2024-02", 29)]
    assert len(table) == 20


def test_the_period_suits_the_span(estimate):
    start = datetime.datetime(2024, 1, 1)
    for step, first in (
        (datetime.timedelta(hours=1), "2024-01-01"),
        (datetime.timedelta(9), "2024"),
    ):
        assert estimate.by([start + k * step for k in range(600)])["segment"][0] == first


def test_columns_are_crossed_and_the_cuts_find_their_own(estimate):
    age, is_member = np.arange(600) % 60 + 18, np.arange(600) % 7 == 0
    table = estimate.by(pd.DataFrame({"age": age, "member": 1 * is_member}), cuts=[40])
    assert table["segment"].to_list() == [
        f"{a}, {m}" for a in ("under 40", "40 and over") for m in "01"
    ]
    assert table["rows"][1] == np.sum((age < 40) & is_member)
    assert estimate.by(np.c_[SIDE, SIZE])["segment"][0] == "east, large"
    assert estimate.by([SIDE, pd.Categorical(SIZE, SIZES, True)])["segment"][0] == "east, small"


def test_each_action_has_its_rate_in_each_class_and_a_ratio_to_the_other_rows(estimate):
    east, _ = estimate.by(SIDE).to_dicts()
    refused = (estimate.predictions["prediction"] == "refuse").to_numpy()
    here, there = (refused[(side == SIDE) & (Y == 1)].mean() for side in ("east", "west"))
    assert east["rate_refuse_in_1"] == pytest.approx(here)
    assert east["rate_refuse_in_1_low"] < here < east["rate_refuse_in_1_high"]
    assert east["ratio_refuse_in_1"] == (pytest.approx(here / there) if there else None)
    assert east["ratio_approve_high"] < 1
    assert all(
        own["ratio_refer_low"] < 1 < own["ratio_refer_high"] for own in estimate.by(SIZE).to_dicts()
    )


@pytest.mark.parametrize(("first", "second"), [(0.6, 0.3), (0.05, 0.1)])
def test_a_ratios_interval_holds_nineteen_times_in_twenty(first, second):
    rng, holds = np.random.default_rng(0), []
    for _ in range(600):
        shares = (
            Sampling(np.ones(n)).share(rng.random(n) < p) for n, p in ((80, first), (300, second))
        )
        _, low, high = ratio_of(*shares)
        holds.append(low <= first / second <= high)
    assert np.mean(holds) == pytest.approx(0.95, abs=0.025)


def test_the_command_line_crosses_columns_and_joins_dates(cli):
    orders(300).write_csv("orders.csv")
    fit = "fit orders.csv --target outcome --positive fraud --method cssvm --C 1 --gamma 0.1"
    lines = cli(f"{fit} --by placed --by channel,age:40 --json")["estimate"]["segments"]
    assert (lines[0]["column"], lines[0]["segment"]) == ("placed", "2024-01")
    crossed = [line for line in lines if line["column"] == "channel and age"]
    assert (
        crossed[0]["segment"].endswith(", under 40") and sum(own["rows"] for own in crossed) == 300
    )

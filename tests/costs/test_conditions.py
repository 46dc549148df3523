"""Conditions, and ``where`` in formulas: what they mean, what is refused, and that none runs."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import costspan as cs

pytestmark = pytest.mark.filterwarnings("ignore::costspan.CostSpanWarning")
ROWS = pd.DataFrame({
    "p": 0.0,
    "x": [1.0, 2.0, 3.0, 2.0, 0.5, -1.0],
    "y": [2.0, 2.0, 1.0, 0.0, 3.0, -1.0],
    "way": ["web", "shop", "web", "phone", "shop", "web"],
    "debt": [None, 5.0, 50.0, None, 7.0, 70.0],
    "placed": [date(2024, month, 1) for month in range(1, 7)],
})  # fmt: skip
BASE = cs.ScoreClassifier("p", calibrate=False).fit(ROWS)


def meets(condition, rows=ROWS):
    return BASE.with_costs(limits=[cs.Require(1, when=condition)]).predict(rows).tolist()


AMOUNTS = st.sampled_from(["x", "y", "2", "x + y", "-y", "2 * (x - 1)", "abs(y)", "min(x, y)"])
COMPARISONS = (
    st.builds(
        "{} {} {}".format, AMOUNTS, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), AMOUNTS
    )
    | st.builds("way {} 'web'".format, st.sampled_from(["==", "!="]))
    | st.sampled_from(["way in ('shop', \"phone\")", "x not in (1, 3)", "y in (x, 0)"])
)


def join(parts):
    pairs = st.tuples(parts, st.sampled_from([" and ", " or "]), parts).map("".join)
    return pairs | parts.map("not {}".format) | parts.map("({})".format)


@given(st.recursive(COMPARISONS, join, max_leaves=8))
def test_a_condition_means_what_it_would_in_python(text):
    expected = [eval(text, {}, row) for row in ROWS.to_dict("records")]
    assert meets(text) == expected
    by_formula = BASE.with_costs(tn_cost=f"where({text}, 0.5, 0.25) + 0 * x").decide(ROWS)
    assert by_formula["expected_cost"].tolist() == pytest.approx(np.where(expected, 0.5, 0.25))


PIECES = [
    *"xy<>=!()'\",` 01-*/.\0&",
    " and ",
    " or ",
    "not ",
    " in ",
    "missing(",
    "where(",
    "debt",
    "way",
]
PIECES += ["placed", "'2024-03-01'", "'2024-13-45'", "==", "1e999", "__import__('os')"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20))
def test_any_text_gives_an_answer_or_a_clear_error(text):
    try:
        assert set(meets(text)) <= {0, 1}
    except cs.InputError as error:
        assert "condition" in str(error) or "olumn" in str(error)


OPERANDS = st.sampled_from(
    [
        "x",
        "way",
        "debt",
        "placed",
        "2",
        "'web'",
        "'2024-03-01'",
        "'2024-13-45'",
        "x / y",
        "missing(way)",
    ]
)


@given(
    st.lists(
        st.tuples(OPERANDS, st.sampled_from([" < ", " == "]), OPERANDS).map("".join),
        min_size=1,
        max_size=3,
    )
)
def test_any_comparisons_of_any_types_give_an_answer_or_a_clear_error(parts):
    try:
        assert set(meets(" or ".join(parts))) <= {0, 1}
    except cs.InputError as error:
        assert "condition" in str(error) or "olumn" in str(error)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("missing(debt)", [1, 0, 0, 1, 0, 0]),
        ("missing(debt) or debt > 10", [1, 0, 1, 1, 0, 1]),
        ("not missing(debt) and debt > 10", [0, 0, 1, 0, 0, 1]),
        ("where(missing(debt), 0, debt) < 6", [1, 1, 0, 1, 0, 0]),
        ("not -x < -2", [1, 1, 0, 1, 1, 1]),
        ("way == ' WEB'", [1, 0, 1, 0, 0, 1]),
        ("placed >= '2024-04-01'", [0, 0, 0, 1, 1, 1]),
        ("where(y == 0, 0, x / y) > 1", [0, 0, 1, 0, 0, 0]),
    ],
)
def test_missing_values_text_and_dates(text, expected):
    assert meets(text) == meets(text, pl.from_pandas(ROWS)) == expected
    assert [meets(text, row)[0] for row in ROWS.to_dict("records")] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("debt > 10", "missing value.* row 0|row 0.* missing"),
        ("x", "a value where a comparison is needed"),
        ("x = 1", "Write == to compare"),
        ("0 < x < 2", "join them with and"),
        ("x > 1 && y > 1", "as words"),
        ("way == web", "If it is text, put it in quotes"),
        ("way > 'a'", "has no order"),
        ("xx > 1", "Did you mean 'x'"),
        ("way > 1", "'web'"),
        ("x > 50,000", "thousands without a mark"),
        ("__import__('os').system('true') == 0", "calls '__import__'"),
        ("(" * 21 + "x > 1" + ")" * 21, "more than 20 deep"),
        ("x > 1 or " * 200 + "x > 1", "the limit is 1,000"),
    ],
)
def test_a_faulty_condition_is_refused(text, message):
    with pytest.raises(cs.InputError, match=message):
        meets(text)


def test_the_limits_of_size_are_reached_without_recursion():
    assert meets("not " * 240 + "x > 2") == meets("x>2 or " * 140 + "x > 2") == [0, 0, 1, 0, 0, 0]


def test_a_condition_has_no_unknowns_but_the_amounts_of_where_may():
    unknowns = {"u": (2, 4)}
    with pytest.raises(cs.InputError, match="unknown"):
        BASE.with_costs(fn_cost="where(x > u, 1, 2)", unknowns=unknowns).predict(ROWS)
    decided = BASE.with_costs(
        fp_cost=9, tn_cost="where(x > 1, u * x, 1)", unknowns=unknowns
    ).decide(ROWS)
    assert decided["expected_cost"].tolist() == pytest.approx([1, 6, 9, 6, 1, 1])


@pytest.mark.parametrize("name", ["where", "missing", "in", "and", "or", "not"])
def test_a_column_may_be_named_like_a_new_word(name):
    rows = ROWS.assign(**{name: 0.125})
    for formula, cost in (
        (name, 0.125),
        (f"2 * {name} - {name} / 2", 0.1875),
        (f"{name} - 0.1", 0.025),
    ):
        assert BASE.with_costs(tn_cost=formula).decide(rows)["expected_cost"][0] == pytest.approx(
            cost
        )

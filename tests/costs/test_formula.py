"""Formulas: what they mean, what is refused, and that nothing in them runs."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, StandardScaler

import costspan as cs
from costspan.costs.arithmetic import Arithmetic
from costspan.costs.formula import Formula

UNKNOWNS, COLUMNS = {"u": 0.75, "v": -2.5}, {"x": 3.0, "class": -0.5}
FRAME = pd.DataFrame(
    {"amount": np.arange(20.0) ** 2, "term": np.arange(20) % 7, "way": ["a", "b"] * 10}
)
Y = np.arange(20) % 3 == 0


def value_of(text):
    columns = {name: np.array([value]) for name, value in COLUMNS.items()}
    formula = Formula.parse(text, "a test")
    if set(formula.names) - {*UNKNOWNS, *COLUMNS}:
        return None
    terms = Arithmetic(UNKNOWNS, columns).expand(formula).items()
    return float(np.sum([np.sum(a) * np.prod([UNKNOWNS[n] for n in term]) for term, a in terms]))


def extend(parts):
    return (
        st.tuples(parts, st.sampled_from([" + ", " - ", "*", " / "]), parts).map("".join)
        | parts.map("({})".format)
        | parts.map("-{}".format)
        | parts.map("abs({})".format)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), parts, parts)
    )


@given(
    st.recursive(st.sampled_from(["x", "`class`", "2", "0.25", "1e1", ".5"]), extend),
    st.sampled_from(["{}", "u * ({0}) - v", "(1 - u) * ({0} + v)"]),
)
def test_a_formula_means_what_it_would_in_python(part, frame):
    text = frame.format(part)
    names = {name: Fraction(value) for name, value in (UNKNOWNS | COLUMNS).items()}
    try:
        expected = float(eval(text.replace("`class`", "c"), names | {"c": names["class"]}))
    except ZeroDivisionError:
        with pytest.raises(cs.InputError, match="divides by zero"):
            value_of(text)
    else:
        assert value_of(text) == pytest.approx(expected, abs=1e-9)


PIECES = [*"uvx+-*/(),.` 01e_:%'[]\n\0²٣", "min(", "abs(", "**", "1e999", "__import__('os')"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20))
def test_any_text_gives_a_finite_number_or_a_clear_error(text):
    try:
        value = value_of(text)
    except cs.InputError as error:
        assert str(error).startswith("The formula ")
    else:
        assert value is None or np.isfinite(value)


def test_the_limits_are_reached_without_recursion():
    assert value_of("+".join(["x"] * 500)) == 1500
    assert value_of("-" * 999 + "x") == -3
    assert value_of("(" * 20 + "x" + ")" * 20) == 3
    assert value_of("max(1, x, 2) + min(0,1 - x)") == 1


class NeverTrained(BaseEstimator):
    def fit(self, X, y):
        raise AssertionError("Training started.")

    def decision_function(self, X):
        raise AssertionError("Training started.")


def fit(X=FRAME, y=Y, **settings):
    return cs.CostThresholdClassifier(NeverTrained(), **settings).fit(X, y)


MANY = {f"u{k}": (1, 2) for k in range(13)}
LOSS = {"unknowns": {"loss": (1, 2)}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fn_cost": "2 * amont"}, "names 'amont'.*Did you mean 'amount'"),
        ({"fn_cost": "loss * los", **LOSS}, "names 'los'.*Did you mean 'loss'"),
        (
            {"fn_cost": "term", "unknowns": {"term": (1, 2)}},
            "'term' is both a column and an unknown",
        ),
        ({"fn_cost": "los * amount", **LOSS}, "'loss' is in no formula.*'los', 'amount'"),
        ({"fn_cost": "loss * (1 + loss)", **LOSS}, "multiplies the unknown 'loss' by itself"),
        ({"fn_cost": "amount / loss", **LOSS}, "divides by the unknown 'loss'.*linear"),
        ({"fn_cost": "min(loss, amount)", **LOSS}, "takes min of the unknown 'loss'"),
        ({"fn_cost": "abs(loss)", **LOSS}, "takes abs of the unknown 'loss'"),
        ({"fn_cost": "amount / (2 - 2)"}, r"for fn_cost divides by zero in row 0\."),
        ({"fp_cost": "1 / (term - 3)"}, "for fp_cost divides by zero in row 3"),
        ({"fn_cost": "amount * 1e99"}, "too large to compute with in row 4"),
        ({"fn_cost": "way"}, "row 0, column 'way', 'a' is not a number. A cost formula"),
        (
            {"fn_cost": "amount", "X": FRAME.replace(25.0, np.nan)},
            "row 5, column 'amount' is empty",
        ),
        ({"fn_cost": "amount", "X": FRAME.replace(25.0, np.inf)}, "row 5, column 'amount', 'inf'"),
        ({"fn_cost": "amount", "X": np.ones((20, 2))}, "Give X as a data frame"),
        ({"fn_cost": "0,5 * amount"}, "character 2. Write decimals with a point"),
        ({"fn_cost": "max(amount, 1,5)"}, "has 1,5. Write decimals with a point"),
        ({"fn_cost": "40% * amount"}, "Write 40% as 0.4"),
        ({"fn_cost": "5-15"}, "may be a range or a subtraction"),
        ({"fn_cost": "5:15"}, r"\(5, 15\) in Python"),
        ({"fn_cost": "amount ** 2"}, r"cannot have '\*' at character 9"),
        ({"fn_cost": "loan amount"}, "cannot have 'amount'.*backticks"),
        ({"fn_cost": "(amount"}, "ends too early"),
        ({"fn_cost": ""}, "ends too early"),
        ({"fn_cost": "min(amount)"}, "gives min 1 value"),
        ({"fn_cost": "__import__('os').getcwd()"}, "calls '__import__'"),
        ({"fn_cost": "1" + " " * 1000}, "1,001 characters, and the limit is 1,000"),
        ({"fn_cost": "(" * 21 + "1" + ")" * 21}, "more than 20 deep"),
        (
            {"fn_cost": "*".join(f"(1+{u})" for u in MANY), "unknowns": MANY},
            "more than 256 products",
        ),
        ({"fn_cost": "*".join(MANY), "unknowns": MANY}, "13 unknowns are joined"),
        ({"fn_cost": "loss", "unknowns": {"loss": [1, 2]}}, "bare array"),
        ({"fn_cost": "loss", "unknowns": ["loss"]}, "does not map names to ranges"),
        ({"cost_table": {"a": {True: 1}, "b": 2}}, "action 'a' no cost for the class False"),
        ({"cost_table": {"a": 1}}, "two actions or more"),
        ({"cost_table": "costs.csv"}, "read_cost_table"),
        ({"cost_table": {"a": (3, 1), "b": 2}}, r"\[a\]=\(3, 1\) has its higher end first"),
        ({"cost_table": {1: 1, "1": 2}}, "same action twice"),
        ({"cost_table": {None: 1, "b": 2}}, "None in cost_table is not a name"),
        ({"cost_table": {"a": 1, "b": 2}, "fp_cost": 1}, "fp_cost= cannot go with a cost table"),
        ({"fn_cost": 5, "y": np.arange(20) % 3}, "3 classes.*Give cost_table="),
        ({"prevalence": 0.1, "y": np.arange(20) % 3}, "one share, but there are 3 classes"),
        ({"prevalence": {0: 0.5, 1: 0.5}, "y": np.arange(20) % 3}, "the classes are 0, 1, 2"),
        ({"prevalence": {True: 0.5, False: 0.2}}, "add up to 0.7"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_costs_are_refused_before_training(settings, message):
    with pytest.raises(cs.InputError, match=message):
        fit(**settings)


def model_for(**settings):
    encoder = cs.TableEncoder(types={"amount": "number"})
    return cs.CostThresholdClassifier(LogisticRegression(), encoder=encoder, **settings)


def test_an_idle_action_and_a_spare_class_get_notices():
    table = {"go": {True: 3, False: 0, "maybe": 1}, "stop": {True: 0, False: 1}, "refer": 50}
    with pytest.warns(cs.CostSpanWarning) as caught:
        model_for(cost_table=table).fit(FRAME, Y)
    told = " ".join(str(warning.message) for warning in caught)
    assert "'refer' is never the best" in told and "No row has the class 'maybe'" in told


def test_cost_columns_are_read_as_the_features_are():
    written = FRAME.assign(
        amount=[f"{1000 + a:,.2f} €".translate({44: 46, 46: 44}) for a in FRAME.amount]
    )
    model = model_for(fn_cost="amount / 500").fit(written, Y)
    row = {"term": 1, "way": "a"}
    assert model.decide(row | {"amount": "1.200"}).equals(model.decide(row | {"amount": 1200}))
    with pytest.raises(cs.InputError, match="row 0, column 'amount' is empty"):
        model.predict(row | {"amount": None})


def test_a_column_that_is_not_in_its_own_units_is_refused():
    numbers = FRAME[["amount", "term"]]

    def make_decision_pipeline(step):
        model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost="amount")
        return make_pipeline(step, model)

    for step in (
        cs.TableEncoder(),
        StandardScaler(),
        StandardScaler().set_output(transform="pandas"),
    ):
        with pytest.raises(cs.InputError, match="in their own units"):
            make_decision_pipeline(step).fit(numbers, Y)
    with pytest.warns(cs.CostSpanWarning, match="in their own units"):
        make_decision_pipeline(MinMaxScaler().set_output(transform="pandas")).fit(numbers, Y)
    with pytest.raises(cs.InputError, match="'amount', which the pipeline changes"):
        cs.estimate_cost(
            make_decision_pipeline(RobustScaler().set_output(transform="pandas")), numbers, Y
        )
    assert (
        cs.estimate_cost(make_decision_pipeline(FunctionTransformer()), numbers, Y).central.cost > 0
    )

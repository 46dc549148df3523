"""Any limits at once, against brute force and against SciPy on the whole problem."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import costspan as cs
from benchmarks.campaigns import SPEND, customers, model, programme, spent, usual_limits

pytestmark = pytest.mark.filterwarnings("ignore::costspan.CostSpanWarning")
SEEDS = st.integers(0, 10**6)
BASE = model(None).fit(customers(20))


def decide(rows, limits):
    whole = programme(rows, limits)
    return whole, whole.indices(BASE.with_costs(limits=limits).predict(rows))


def some_limits(seed, count):
    rng = np.random.default_rng(seed)

    def up_to(share):
        return int(rng.integers(0, share * count + 2))

    choices = [
        cs.Budget(up_to(20), spend=SPEND),
        cs.Budget(up_to(5), spend={"call": "offer", "mail": "-1"}, per="sex"),
        cs.Capacity("visit", up_to(0.2)),
        cs.Capacity(["call", "visit"], up_to(0.1), per="team"),
        cs.Capacity("mail", up_to(0.1), per=["team", "sex"]),
        cs.Parity("call", by="sex", min_ratio=rng.choice([0.8, 0.95])),
        cs.Parity(["mail", "skip"], by="team", min_ratio=0.8),
        cs.Require(["call", "visit"], when="value > 700"),
        cs.Forbid("visit", when="age < 30 or sex == 'f' and age > 60"),
    ]
    return [choices[k] for k in rng.choice(len(choices), rng.integers(1, 6), replace=False)]


@given(SEEDS, st.integers(1, 6), st.booleans())
def test_small_cases_equal_brute_force(seed, count, ties):
    rows = customers(count, seed, teams=2, ties=ties)
    limits = [*some_limits(seed, count), cs.Capacity("call", 5)]
    whole = programme(rows, limits)
    options = np.array(list(product(range(4), repeat=count)))
    taken = (options[:, None] == np.arange(4)[:, None]).reshape(len(options), -1)
    matrix, bounds = whole.constraints
    totals = (taken @ whole.costs.ravel())[(taken @ matrix.T <= bounds + 1e-7).all(axis=1)]
    if not len(totals):
        with pytest.raises(cs.InputError, match=r"cannot (both |all )?hold"):
            decide(rows, limits)
        return
    _, actions = decide(rows, limits)
    assert whole.holds(actions) and whole.cost(actions) == pytest.approx(totals.min())


@given(SEEDS, st.sampled_from([40, 150, 600]), st.booleans())
def test_every_limit_holds_or_none_could(seed, count, ties):
    rows, limits = (
        customers(count, seed, ties=ties),
        [*some_limits(seed, count), cs.Capacity("call", count)],
    )
    try:
        whole, actions = decide(rows, limits)
    except cs.InputError:
        assert programme(rows, limits).whole() is None
    else:
        assert whole.holds(actions)


@pytest.mark.slow
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("teams", [4, 50])
def test_5000_rows_lose_under_a_thousandth_of_the_linear_programmes_saving(teams, ties):
    rows = customers(5000, teams, teams, ties)
    whole, actions = decide(rows, [*usual_limits(5000, teams), cs.Forbid("call", when="age < 18")])
    best = whole.relaxed()
    assert whole.holds(actions)
    assert 0 <= whole.cost(actions) - best + 1e-6 <= 1e-3 * (whole.costs[0].sum() - best)


def test_parity_equals_milp_where_it_must_give_the_action_at_a_loss():
    rows = customers(400, 3)
    whole, actions = decide(rows, [cs.Parity("visit", by="sex", min_ratio=0.95)])
    best, free = whole.whole(), whole.costs.argmin(axis=0)
    assert whole.holds(actions) and ((actions == 3) & (free != 3)).any()
    assert whole.cost(actions) - best <= 1e-4 * (whole.costs[0].sum() - best)


def test_few_rows_with_more_choices_than_the_search_keeps_still_equal_milp():
    whole, actions = decide(customers(30, 517710), some_limits(517710, 30))
    assert whole.cost(actions) == pytest.approx(whole.whole())


def test_thousands_of_groups_under_one_budget():
    rows = customers(30_000, teams=3000)
    limits = [cs.Budget(150_000, spend=SPEND), cs.Capacity(["call", "visit"], 1, per="team")]
    decided = rows.assign(action=BASE.with_costs(limits=limits).predict(rows))
    served = decided[decided["action"].isin(["call", "visit"])]
    assert served["team"].is_unique and 149_990 < spent(rows, decided["action"]) <= 150_000


def test_a_bound_may_be_a_column():
    rows = customers(300).assign(staff=lambda own: own["team"].str[1].astype(int) * 3)
    whole, actions = decide(rows, [cs.Capacity("call", "staff", per="team")])
    assert rows[actions == 2].groupby("team").size().to_dict() == {"t1": 3, "t2": 6, "t3": 9}
    assert whole.cost(actions) == pytest.approx(whole.whole())


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_a_budget_changes_nothing(unit):
    rows = customers(500)
    plain, scaled = (
        BASE.with_costs(
            limits=[cs.Budget(900 * k, spend={"call": f"offer * {k}", "visit": 60 * k})]
        ).predict(rows)
        for k in (1.0, unit)
    )
    assert np.array_equal(plain, scaled)


def test_equal_rows_are_served_in_order():
    rows = customers(1).iloc[[0] * 10].assign(p=0.9, value=1000.0)
    decided = BASE.with_costs(limits=[cs.Capacity("visit", 3)]).predict(rows)
    assert decided.tolist() == ["visit"] * 3 + ["call"] * 7

import polars as pl
import pytest

import costspan as cs
from costspan.costs import arguments
from tests.io.files import workbook

TABLE = {
    "treat": {1: 2.5, 0: "min(fee, 4)"},
    "wait": {1: (10.0, 30.0), 0: -1.0},
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "costs.csv").write_bytes(text.encode(encoding))
        return cs.read_cost_table(tmp_path / "costs.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        'action,1,0\ntreat,2.5,"min(fee, 4)"\nwait,10:30,-1\n',
        "\ufeffAction;1;0;;\r\ntreat;2,5;min(fee, 4);;\r\n;;;;\r\nwait ; 10:30 ;-1;;\r\n",
        'actual,treat,wait\n1,"2,5",10:30\n0,"min(fee, 4)",-1',
        "sep=|\nactual|treat|wait\n1|2.5|10:30\n0|min(fee, 4)|-1\n",
        "action\t1\t0\ntreat\t2.50\tmin(fee, 4)\nwait\t1e1:30\t-1,0\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_same_table_however_it_is_saved(read, text, encoding):
    assert read(text if encoding == "utf-8" else text.lstrip("\ufeff"), encoding) == TABLE


def test_samples_are_found_beside_the_table(read, tmp_path):
    (tmp_path / "past.txt").write_text("4\n9\n")
    table = read("action,NA,none\na,samples:past.txt,normal:10:2\nb,1,2\n")
    assert table["a"]["NA"] == cs.CostSamples([4, 9]) and table["a"]["none"].mean() == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\nx,1,2\ny,2,1\n", "Write the header action,CLASS"),
        ("action,a,b\n", "has 1 line"),
        ("action,a,A\nx,1,2\ny,2,1\n", "repeated name among 'a', 'A'"),
        ("action,a,b\nx,1,2\nx,2,1\n", "repeated name among 'x', 'x'"),
        ("action,a,b\nx,1,2\ny,2\n", "Line 3 .* 1 cost"),
        ("action,a,b\nx,1,2\nz,1,2\ny,2,5,1\n", "Line 4 .* 3 cost"),
        ("action,a,b\nx,,2\ny,2,1\n", "line 2 .* under 'a', '' is not a cost"),
        ("action,a,b\nx,10:30:00,2\ny,2,1\n", "'10:30:00' is not a cost"),
        ("action,a,b\nx,10-30,2\ny,2,1\n", "'10-30' is not a cost"),
        ("action;a;b\nx;1,250;2\ny;2;1\n", "thousands mark. Write 1250 or 1,2500"),
        ("action;a;b\nx;1.250;0.5\ny;2,5;1\n", "thousands mark"),
        ("action,a,b\nx,$1,2\ny,€2,1\n", "mixes the currencies"),
        ("action,a,b\nx,1,2\ny,2,1\nrefer\n", "Line 4 .* 0 cost"),
        ("action,a,b\nx,1,2\ny,2,1\nz,1,0\nw,1,\n", "Line 5 .* 1 cost"),
        ("action;a;b\nx;1.250;2\ny;2;1\n", "thousands mark"),
    ],
)
def test_a_faulty_file_gets_its_place_and_cause(read, text, message):
    with pytest.raises(cs.InputError, match=message):
        read(text)


ROWS = [["action", 1, 0], ["treat", 2.5, "min(fee, 4)"], ["wait", "10:30", -1]]


@pytest.mark.parametrize(
    "sheets",
    [
        [("Costs", ROWS)],
        [("Read me", [["Agreed with finance"]]), ("Costs", ROWS)],
        [("Costs", [["Cost of each action"], [], *([None, *row] for row in ROWS)])],
        [("Costs", [*ROWS, [], ["Source: the annual accounts"]])],
        [("Costs", [[*ROWS[0], "Notes"], [*ROWS[1], "a guess"], [*ROWS[2], None, None, "check"]])],
        [("Costs", [ROWS[0], ["treat", (2.5, "0.00 €"), ROWS[1][2]], ["wait", "10:30", "−1"]])],
    ],
    ids=["plain", "cover", "title and margin", "notes below", "notes beside", "formats"],
)
def test_a_workbook_is_read(saved, sheets):
    assert cs.read_cost_table(saved(workbook(*sheets))) == TABLE


def test_a_title_and_notes_are_passed_over(read):
    table = 'action,1,0\ntreat,2.5,"min(fee, 4)"\nwait,10:30,-1\n'
    with pytest.warns(cs.CostSpanWarning, match="line 7"):
        assert read(f"Costs for 2024\n\n{table}\nSource: the annual accounts\n") == TABLE


def test_a_row_of_totals_is_skipped_only_if_it_is_a_sum(read):
    with pytest.warns(cs.CostSpanWarning, match="totals in line 4"):
        assert list(read("action,a,b\nx,1,2\ny,4,3\nTotal,5,5\n")) == ["x", "y"]
    assert list(read("action,a,b\nx,1,2\ny,4,3\nTotal,9,9\n")) == ["x", "y", "Total"]


@pytest.mark.parametrize(
    ("cell", "cost"),
    [
        ("−2.5", -2.5),
        ("1,500.5", 1500.5),
        ("1.500,5", 1500.5),
        ("1 500", 1500),
        ("€2,50", 2.5),
        ("$1,500.00", 1500),
        ("40%:75%", (0.4, 0.75)),
        ("0,4:0,7", (0.4, 0.7)),
        ("1,000.5:2,000", (1000.5, 2000)),
        ("eur-5", "eur-5"),
    ],
)
def test_numbers_are_spelled_as_in_a_data_file(read, cell, cost):
    assert read(f"action;a;b\nx;{cell};2\ny;2;1\n")["x"]["a"] == cost


LOOKALIKES = {
    "(2.5)": "a negative amount",
    "5/15/2024": "a date",
    "2024-05-15": "a date",
    "15-May": "a date",
    "-5-15": "a range",
    "1e3-2e3": "a range",
    "5 – 15": "a range",
}


@pytest.mark.parametrize(("cell", "meaning"), LOOKALIKES.items())
def test_a_cell_that_only_looks_like_arithmetic_is_refused_everywhere(read, cli, cell, meaning):
    with pytest.raises(cs.InputError, match=f"line 2 .* may be {meaning}"):
        read(f"action,a,b\nx,{cell},2\ny,2,1\n")
    with pytest.raises(cs.InputError, match=f"may be {meaning}"):
        cs.CSSVM(fn_cost=cell).fit([[0], [1]], [0, 1])
    with pytest.raises(cs.InputError, match=f"may be {meaning}"):
        cs.cost_profile([0, 1], [0, 1], cost_table={0: {0: 0, 1: cell}, 1: {0: 1, 1: 0}})
    assert f"may be {meaning}" in cli("fit x --target y", f"--fn-cost={cell}", status=2).stderr


@pytest.mark.parametrize(("cell", "cost"), [("1/3", 1 / 3), ("(2 + 3) * 4", 20), ("2 * 8 - 1", 15)])
def test_real_arithmetic_is_still_evaluated(cell, cost):
    assert cs.cost_profile([1, 0], [0, 0], fn_cost=cell).central.cost == pytest.approx(cost / 2)


def test_a_model_that_was_saved_with_such_a_cell_keeps_its_meaning(cli, monkeypatch):
    X, y = pl.DataFrame({"x": [0.5, 1, 2, 3.5] * 5}), [0, 1] * 10
    expected = cs.CSSVM(fn_cost=2.5, C=1, gamma=1).fit(X, y).decision_function(X)
    with monkeypatch.context() as as_released:
        as_released.setattr(arguments, "refuse_lookalike", lambda text, where: None)
        cs.save(cs.CSSVM(fn_cost="(2.5)", C=1, gamma=1).fit(X, y), "m")
    assert cs.load("m").decision_function(X) == pytest.approx(expected)
    scores = pl.read_csv(cli("predict m -", stdin=X.write_csv()).stdout_bytes)["score"]
    assert scores.to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ((45427, "d-mmm"), "date or time 2024-05-15"),
        ((0.21875, "h:mm"), "05:15"),
        ("#REF!", "#REF"),
    ],
)
def test_a_cell_that_the_spreadsheet_has_changed_is_refused(saved, cell, message):
    with pytest.raises(cs.InputError, match=f"line 2 .* under 1, .*{message}"):
        cs.read_cost_table(saved(workbook(("S", [ROWS[0], ["treat", cell, 1], ROWS[2]]))))

import pytest

import costspan as cs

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

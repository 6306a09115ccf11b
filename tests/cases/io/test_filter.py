import pytest

from truepost.cases.errors import DataError
from truepost.cases.loading import data_from_file

TABLE = """y;Age;sex;body mass;Sepal.Length;day;ok;typed
1;9;f;30,5;1;2024-01-31;TRUE;31/01/2024
2;18;m;70;2;2024-02-01 10:00;FALSE;01/02/2024
3;40;f;55;3;2024-03-01;TRUE;01/03/2024
4;;a&b;80;4;2024-04-01;FALSE;01/04/2024
"""


@pytest.mark.parametrize(
    ("condition", "kept", "left_out"),
    [
        ("age >= 18", [2, 3], 1),
        ("not age >= 18", [1], 1),
        ("-1 < age ≤ 18", [1, 2], 1),
        ("age >= 18 & sex = 'f'", [3], 0),
        ("age < 10 OR sex == 'a&b'", [1, 4], 0),
        ("sex not in ('f', 'm')", [4], 0),
        ("y in [1, 3]", [1, 3], 0),
        ("y <> 1", [2, 3, 4], 0),
        ("`body mass` < 31", [1], 0),
        ("body_mass > Sepal.Length and Sepal.Length > 3", [4], 0),
        ("day <= '2024-02-01'", [1, 2], 0),
        ("ok == TRUE", [1, 3], 0),
    ],
)
def test_conditions(saved, condition, kept, left_out):
    data, count = data_from_file(saved(TABLE), ["y"], where=condition)
    assert (data.values.tolist(), count) == (kept, left_out)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("age > 99", "No rows"),
        ("agee > 1", "Did you mean 'Age'"),
        ("sex == f", "text needs quotes"),
        ("sex > 1", "row 2: 'f' is not a number"),
        ("age >= '18'", "have an order"),
        ("typed > '2024-02-01'", "row 2: '31/01/2024' is not a date"),
        ("age > 1" + "0" * 400, "finite"),
        *((text, "Can't read") for text in ["", "age", "1 < 2", "age > 18,5", "age >", "'a' == 'b'", "print(1) > y"]),
    ],
)
def test_bad_conditions(saved, condition, message):
    with pytest.raises(DataError, match=message):
        data_from_file(saved(TABLE), ["y"], where=condition)


def test_a_condition_is_never_evaluated(saved, tmp_path):
    with pytest.raises(DataError):
        data_from_file(saved(TABLE), ["y"], where=f"open({str(tmp_path / 'made')!r}, 'w') == y")
    assert not (tmp_path / "made").exists()

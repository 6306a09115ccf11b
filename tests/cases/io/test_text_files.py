import contextlib
import csv
import io
import random
import re
import statistics
import subprocess
import sys

import pytest

from truepost.cases.errors import DataError
from truepost.cases.io import direct, files
from truepost.cases.loading import data_from_file

VALUES = [1.5, 20.25, -3.0]


def read(path, *columns, **options):
    data, left_out = data_from_file(path, columns, **options)
    return data.values.tolist(), left_out


@pytest.mark.parametrize(
    "text",
    [
        "id,y\na,1.5\nb,20.25\nc,-3\n",
        "id,y\r\na,1.5\rb,20.25\n  \n,\nc,-3",
        "id; Y \na;1,5\nb;20,25\nc;−3\n",
        "sep=|\nid|y\na|1.5\nb|20.25\nc|-3\n",
        "id\ty\t\na, b\t1.5\t\nb\t2.025e1\t\nc\t-3\t\n",
        "  id     y\n   a   1.5\n   b 20.25 \n   c    -3\n",
        '"y"\n"1" 1.5\n"2" 20.25\n"3" -3\n',
        '"id","y"\n"1","a",1.5\n"2","b",20.25\n"3","c",-3\n',
        'id, y\n"a, b", "1,5"\n"c" , "20,25"\nd, -3\n',
        'id,y\n"a\nb",1.5\n"c ""d""",20.25\ne,-3\n',
        'id,y\n5" pipe,1.5\nb,20.25\nc,-3\n',
        "id,y\nx^,1.5\nb,20.25\nc,-3\n",
        "tags,y\n1;2;3,1.5\n4;5;6,20.25\n7;8;9,-3\n",
        "Survey, 2024\nRows,3\n\nid,y\na,1.5\nb,20.25\nc,-3\n",
        "Site,Reading\nid,y\na,1.5\nb,20.25\nc,-3\n",
        "id,y\n,(mg/L)\na,1.5\nb,20.25\nc,-3\n\nSource: our lab, by hand\n",
        "# id,y\n1,1.5\n# checked, twice\n#ok\n#b,20.25\n3,-3\n",
        "y,\n1.5,1\n20.25,2\n-3,3\n",
        "id,y\n-,cm\n1,1.5\n2,20.25\n3,-3\n",
        "#,y\n1,1.5\n2,20.25\n3,-3\n",
        "Y\ny\n1.5\n20.25\n-3\n",
    ],
)
def test_tables_as_people_save_them(saved, text):
    assert read(saved(text), "y") == (VALUES, 0)


@pytest.mark.parametrize("above", ["", "\n", "y\n", "Survey 2024\n\nbody mass\n", "# note\n", "y\ncm\n", "pm2.5\n"])
@pytest.mark.parametrize("body", ["1.5\n20.25\n-3\n", "1,5\n20,25\n-3", "1.5,\n20.25,\n-3,\n"])
def test_a_bare_column_needs_no_name(saved, above, body):
    assert read(saved(above + body)) == (VALUES, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Größe", "µg", "é", "°C", "coût €", "Año"])
def test_encodings(saved, encoding, name):
    assert read(saved(f"{name};n\n1,5;1\n20,25;2\n-3;3\n".encode(encoding)), name) == (VALUES, 0)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1.5\n20.25\n-3\n")))
    assert read("-") == (VALUES, 0)


@pytest.mark.parametrize("cell", ["<0.5", "<0,5", "ND", "inf", "-Infinity", "ca. 34", "12 kg", "#DIV/0!", "1e999", "?"])
@pytest.mark.parametrize("position", [0, 1, 3])
@pytest.mark.parametrize(
    ("above", "line", "columns"),
    [("", "{}", []), ("y\n", "{}", []), ("Title\n\ny\n", "{}", ["y"]), ("Title\n\nid;y\n", "a;{}", ["y"])],
)
def test_a_bad_cell_is_named_with_its_row(saved, cell, position, above, line, columns):
    cells = [*VALUES[:position], cell, *VALUES[position:]]
    row = above.count("\n") + position + 1
    with pytest.raises(DataError, match=re.escape(f"row {row}: {cell!r}")):
        read(saved(above + "\n".join(map(line.format, cells))), *columns)


@pytest.mark.parametrize(
    "text",
    [
        "id,y\na,\nb,1.5\nc,NA\nd,20.25\ne,-3\n",
        "y\n\n1.5\n\n20.25\n-3\n\n",
        "id;y\na;NaN\nb;1,5\nc\nd;20,25\ne;-3",
    ],
)
def test_empty_cells_are_left_out_and_counted(saved, text):
    assert read(saved(text), "y") == (VALUES, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("id,y\n", "no rows"),
        ("id,y\na,\n", "no rows with a value"),
        ("id,yy\na,1\n", "Did you mean 'yy'"),
        ("y,y\n1.5,2\n", "2 columns called"),
        ("1.5,2\n2.5,3\n", "no header"),
        ("id,y\na,1\nb,2,5\nc,3\n", "row 3: there are more cells"),
        ("id,y,\na,1,\nb,2,5\n", "row 3: there are more cells"),
        ("id,y\n1,3,5\n2,4,5\n", "row 2: there are more cells"),
        ("id,y\na,1\nb,2\nTotal,3\nSD,0.7\n", "row 4: 'Total'"),
        ("y\n1\n2\n3\n4\n5\n15\n", "row 7: 15 is the sum"),
        ("id,y\na,1.5\nSource: EWG, 2009\n", "row 3: 'Source: EWG' looks like a note"),
        ("id,y\n#a,<0.5\n#b,1.5\n", "row 2: '<0.5'"),
        ("id,y\nND,ND\n1,2.5\n", "row 2: 'ND'"),
        ("id,y\na,1\nid,y\nb,2\n", "row 3: 'y'"),
        ('id,y\na,1\n"b,2\nc,3\n', "row 3: a quote"),
        ("id;y\na;1,5\nb;2,5\nc;3.5\n", "row 4: '3.5' does not mark decimals"),
        ("id;y\na;0.512\nb;1,234\n", "row 3: '1,234' could hold"),
        ('codes,y\n"1,2",1.234\n"3,4",2.345\n', "row 2: '1.234' could hold"),
        ("y, cm\n34,38\n35,5\n", "row 2: '34,38' could be one number or two"),
        (b"\x1f\x8b\x08\x00\x00\x81", "not text"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
    ],
)
def test_refusals_name_the_cause(saved, text, message):
    with pytest.raises(DataError, match=message):
        read(saved(text), "y")


@pytest.mark.parametrize("mark", ".,")
def test_decimal_settles_what_the_file_leaves_open(saved, mark):
    path = saved(f"id;y\na;1{mark}234\nb;987\n")
    with pytest.raises(DataError, match=r"row 2.*--decimal"):
        read(path, "y")
    assert read(path, "y", decimal=mark)[0] == [1.234, 987]
    assert read(path, "y", decimal=".,".replace(mark, ""))[0] == [1234, 987]


@pytest.mark.parametrize("cells", ["1,234.5 2,000", "1.234,5 2.000", "1'234.5 2'000", "1\u202f234,5 2000"])
def test_evident_thousands(saved, cells):
    assert read(saved("id\ty\na\t{}\nb\t{}\n".format(*cells.split(" "))), "y")[0] == [1234.5, 2000]


def test_an_open_quote_above_doubtful_commas_is_refused(saved):
    with pytest.raises(DataError, match="row 3: a quote"):
        read(saved('id,y\n"a",1\n;y,"; \n\n1\nb,2.5\n'), "y", decimal=".")


def test_a_recurring_total_is_a_category(saved):
    assert read(saved("kind,y\ntotal,1.5\nfree,20.25\ntotal,-3\n"), "y")[0] == VALUES


def test_headings_may_be_years(saved):
    assert read(saved("2019,2020\n7,1.5\n8,20.25\n9,-3\n"), "2020")[0] == VALUES


@pytest.mark.parametrize("seed", range(60))
def test_random_tables_read_back_exactly(saved, seed):
    rng = random.Random(seed)
    separator, mark = rng.choice(",;\t|"), rng.choice(".,")
    values = [rng.gauss(0, 1) * 10 ** rng.randint(-8, 8) for _ in range(rng.choice([2, 9, 300]))]
    cells = [None if at > 1 and rng.random() < 0.1 else value for at, value in enumerate(values)]
    order = rng.sample(range(3), 3)
    out = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(out, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"]))
    rows = [["id", "note", rng.choice(["y", " Y"])]] + [
        [
            at,
            rng.choice(["Köln", "a, b", "c;d", 'e "f"', ""]),
            "" if cell is None else repr(cell).replace(".", mark),
        ]
        for at, cell in enumerate(cells)
    ]
    writer.writerows(rng.choice([[], [["Survey of 2024"], []]]) + [[row[at] for at in order] for row in rows])
    path = saved(out.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    assert read(path, "y") == ([cell for cell in cells if cell is not None], cells.count(None))


def test_random_text_never_crashes(saved):
    rng = random.Random(1)
    pieces = [*',,;\t|""\n\n\n\n #.', "y", "y", "1", "2.5", "1,234", "NA", "é", "<", "Total", "cm", "true"]
    for _ in range(500):
        path = saved("".join(rng.choices(pieces, k=rng.randint(1, 25))), "random.csv")
        with contextlib.suppress(DataError):
            read(path, *rng.choice([[], ["y"]]))


@pytest.fixture(scope="module")
def long_rows():
    """More rows than the opening holds, with values whose last digit a sloppy parser gets wrong."""
    rng = random.Random(2)
    values = [rng.gauss(0, 1) * 10 ** rng.randint(-30, 30) for _ in range(30_000)]
    return values, [f"{'a' * 60};{value!r}" for value in values]


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_long_plain_file_is_read_directly_and_correctly_rounded(saved, long_rows, mark, end):
    values, lines = long_rows
    path = saved(end.join(["# Größe", "", "id;y", *lines, '"b;c";1']).replace(".", mark))
    assert direct.read_directly(path.read_bytes(), "file", ["y"], None)
    assert read(path, "y") == read(path, "y", where="id != 'z'") == ([*values, 1], 0)


@pytest.mark.parametrize(("line", "left_out"), [("a;", 1), ("a;NA", 1), ("a", 1), ("", 0), (";", 0), ("# a;", 0)])
def test_a_gap_late_in_a_long_file(saved, long_rows, line, left_out):
    values, lines = long_rows
    assert read(saved("\n".join(["id;y", *lines[:-1], line, lines[-1]])), "y") == (values, left_out)


@pytest.mark.parametrize(
    "line", ["a;<2", "a;1e999", "a;nan(1)", "a;1,5", "a;1;2", "Total;1", "Note: a;1", '"a;1\n"b;2', 'a;"1"2']
)
def test_a_fault_late_in_a_long_file_is_named(saved, long_rows, line):
    with pytest.raises(DataError, match="row 30002: "):
        read(saved("\n".join(["id;y", *long_rows[1], line, "a;1"])), "y")


def test_ragged_rows_keep_their_order_and_numbers(saved):
    rng = random.Random(3)
    lines = ["y,a,b", *(f"{at}.5" + rng.choice(["", ",x", ",x,x", ',"x\nx",x,,']) for at in range(500))]
    assert read(saved("\n".join(lines)), "y") == ([at + 0.5 for at in range(500)], 0)
    with pytest.raises(DataError, match="row 502: 'ND'"):
        read(saved("\n".join([*lines, "ND"])), "y")


def test_reading_does_not_wait_for_pandas(saved):
    path = saved("Title\n\nid;y;ok\na;1,5;TRUE\nb;NA\n\nc;1.234,5;TRUE\nNote: none\n")
    check = (
        "import sys, truepost.families, truepost.cases.loading as l; "
        "l.data_from_file(sys.argv[1], 'y', where='ok == TRUE and id != \"b\"'); assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", check, path], check=True)


def test_limits(saved, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(files.MAX_FILE + 1)
    with pytest.raises(DataError, match="limit of 2 GiB"):
        read(tmp_path / "huge.csv")
    with pytest.raises(DataError, match="limit is 200,000,000 cells"):
        read(saved("y" + ",x" * 1000 + "\n1" + ",2" * 1000 + "\n" * 300_000), "y")
    with pytest.raises(DataError, match="Can't read"):
        read(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("name", "separator", "column", "where", "size"),
    [
        ("tapwater.csv", ",", "tthm", None, 28),
        ("zinc.csv", ",", "difference", None, 10),
        ("Howell1.csv", ";", "height", "age >= 18", 352),
    ],
)
def test_public_data(shared, name, separator, column, where, size):
    path = shared / "data" / name
    rows = csv.DictReader(path.read_text().splitlines(), delimiter=separator)
    values = [float(row[column]) for row in rows if not where or float(row["age"]) >= 18]
    data, _ = data_from_file(path, [column], where=where)
    assert (data.n, data.mean, data.sd) == pytest.approx((size, statistics.mean(values), statistics.stdev(values)))


def test_loading_imports_no_table_library():
    check = "import sys, truepost.cases.loading; assert not {'pyarrow', 'pandas', 'xarray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)

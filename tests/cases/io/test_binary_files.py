import datetime
import decimal
import io
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter

from truepost.cases.errors import DataError
from truepost.cases.io import excel
from truepost.cases.loading import data_from_file


def workbook(**sheets):
    """Each sheet is a list of rows, or a mapping from row indexes to rows."""
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                for column, cell in enumerate(row):
                    if isinstance(cell, str) and cell.startswith("#"):
                        sheet.write_formula(at, column, "=1/0", None, cell)
                    else:
                        sheet.write(at, column, cell)
    return out.getvalue()


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), out := io.BytesIO())
    return out.getvalue()


def read(path, **options):
    data, left_out = data_from_file(path, ["y"], **options)
    return data.values.tolist(), left_out


@pytest.mark.parametrize("mark", [None, ".", ","])
def test_a_workbooks_numbers_keep_every_digit(saved, mark):
    values = [1.234, 1e-12, 1.23456789012345e-5, 1e22, -7]
    rows = [[], ["Title"], [], [None, "id", "Y"], *([None, "a", value] for value in [*values, None, "#N/A"])]
    path = saved(workbook(notes=[["About"]], empty=[], data=rows))
    assert read(path, decimal=mark) == (values, 2)


@pytest.mark.parametrize("cell", ["<0.5", "#DIV/0!", datetime.date(2024, 1, 5), True])
def test_a_workbooks_bad_cell_is_named_with_its_row(saved, cell):
    rows = [[], [], [None, "id", "y"], [None, "a", cell], [None, "b", 1.5]]
    with pytest.raises(DataError, match="column 'y', row 4"):
        read(saved(workbook(data=rows)))


def test_two_fitting_sheets_are_ambiguous(saved):
    with pytest.raises(DataError, match=r"'a'.*'b'"):
        read(saved(workbook(a=[["y"], [1]], b=[["y"], [2]])))


def test_dates_can_be_selected(saved):
    days, values = [datetime.datetime(2024, 1, day) for day in (1, 2, 3)], [1.5, 2.5, 3.5]
    for content in (
        workbook(data=[["day", "y"], *zip(days, values, strict=True)]),
        parquet(day=days, y=values),
    ):
        assert read(saved(content), where="day <= '2024-01-02'")[0] == values[:2]


def test_workbooks_that_expand_hugely_are_refused(saved, monkeypatch):
    with pytest.raises(DataError, match="1,000,000 rows and 16,000 columns"):
        read(saved(workbook(data={0: ["y"], 999_999: [None] * 15_999 + [1]})))
    monkeypatch.setattr(excel, "MAX_WORKBOOK", 100_000)
    for rows in [["x" * 30_000]] * 10, [[1.5]] * 5000:
        with pytest.raises(DataError, match="Unpacked"):
            read(saved(workbook(data=rows)))


@pytest.mark.parametrize(
    "column",
    [
        [1.5, None, 2.0],
        [1.5, float("nan"), 2.0],
        ["1,5", "", "2"],
        [decimal.Decimal("1.5"), None, decimal.Decimal(2)],
        pyarrow.array(["1.5", None, "2"]).dictionary_encode(),
    ],
)
def test_parquet(saved, column):
    others = {
        "lists": [[1]] * 3,
        "raw": [b"\xff"] * 3,
        "time": [datetime.timedelta(1)] * 3,
        "row": [None] * 3,
    }
    assert read(saved(parquet(y=column, **others))) == ([1.5, 2.0], 1)


def test_parquet_refusals(saved):
    with pytest.raises(DataError, match="row 2: 'inf'"):
        read(saved(parquet(y=[1.0, float("inf")])))
    for cell in datetime.date(2024, 1, 1), datetime.timedelta(1), datetime.time(1):
        with pytest.raises(DataError, match=r"row 1: .* is not a number"):
            read(saved(parquet(y=[cell])))


def test_parquet_that_expands_hugely_is_refused(saved):
    out = io.BytesIO()
    table = pyarrow.table({str(at): pyarrow.nulls(1_000_000) for at in range(201)})
    pyarrow.parquet.write_table(table, out)
    with pytest.raises(DataError, match="limit is 200,000,000 cells"):
        read(saved(out.getvalue()))
    repeated = pyarrow.DictionaryArray.from_arrays([0] * 30_000, ["1" * 100_000])
    pyarrow.parquet.write_table(pyarrow.table({"y": repeated}), out := io.BytesIO(), store_schema=False)
    with pytest.raises(DataError, match="Unpacked"):
        read(saved(out.getvalue()))


def test_damaged_files(saved):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("data.csv", "y\n1\n")
    for content in archive.getvalue(), workbook(data=[["y"], [1]])[:-50], parquet(y=[1.0])[:-20]:
        with pytest.raises(DataError):
            read(saved(content))

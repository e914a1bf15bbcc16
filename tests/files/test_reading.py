import csv
import datetime
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lcformula as lcf
from tests.support import link_set, table_t

CLEAN = table_t().to_csv(index=False, lineterminator="\n")


def with_counts(spell, separator=","):
    """The table as CSV, with each count written by the function ``spell``."""
    table = table_t()
    return table.assign(count=table["count"].map(spell)).to_csv(index=False, sep=separator)


FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Agreement patterns, 2026\n\n" + CLEAN,
    "padded title": "Patterns,,,,\nExported,today,,,\n,,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("810\n", "810\n\n,,,,\n  \n") + "\n\n",
    "padding and case": CLEAN.replace(",", " , ").replace("count", "COUNT"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "yes and no": table_t().replace({0: "No", 1: "yes"}).to_csv(index=False),
    "thousands by comma": with_counts("{:,}".format),
    "thousands by space": with_counts(lambda n: f"{n:,}".replace(",", " ")),
    "thousands by narrow space": with_counts(lambda n: f"{n:,}".replace(",", "\u202f"), ";"),
    "thousands and decimals": with_counts("{:,.2f}".format),
    "decimal comma": with_counts(lambda n: f"{n:,.2f}".translate(str.maketrans(",.", ".,")), ";"),
}


@pytest.mark.parametrize("form", FORMS)
def test_pattern_tables_as_people_save_them(form, t_fit, tmp_path):
    (tmp_path / "t.csv").write_bytes(FORMS[form].encode())
    res = lcf.lca("1", tmp_path / "t.csv", freq_weights="count").fit()
    pd.testing.assert_series_equal(res.bse, t_fit.bse, rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b,count\n", "no rows"),
        (CLEAN.encode("utf-16"), "encoding="),
        (CLEAN.replace("a,", "\xe4,").encode("cp1252"), "encoding="),
        (CLEAN.replace("0,0,1,0,6570", "0,0,1,0,6,570").encode(), "Row 4 .* has 6 values"),
        ((CLEAN + "Source: a registry\n").encode(), "Row 18 .* has 1 values"),
        ((CLEAN + "Total,,,,100000\n").encode(), "Row 18 holds the totals"),
        (CLEAN.replace("0,0,1,0", "0,#REF!,1,0").encode(), "'#REF!' in row 4"),
        (CLEAN.replace("a,b", "a,a").encode(), "'a' is repeated"),
        (CLEAN.split("\n", 1)[1].encode(), "not column names"),
        (("Title\n\n" + CLEAN.replace("59050", "-3")).encode(), "'-3' in row 4"),
        (with_counts(lambda n: f"{n:,}".replace(",", "."), ";").encode(), "thousands or decimals"),
    ],
)
def test_faults_are_named(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(lcf.DataError, match=message):
        lcf.lca("1", tmp_path / "t.csv", freq_weights="count")


def test_a_header_too_far_down_is_not_called_empty(tmp_path):
    (tmp_path / "t.csv").write_text("A note\n" * 250 + CLEAN)
    with pytest.raises(lcf.DataError, match="among its first 200 rows, not in row 251"):
        lcf.read_table(tmp_path / "t.csv", header_row=251)


def test_values_are_text(tmp_path):
    (tmp_path / "r.csv").write_bytes(
        'id,zip,last\n1,00731,Null\n2,731,"N\xe4,\nn"\n3,,NA\n'.encode("cp1252")
    )
    table = lcf.read_table(tmp_path / "r.csv", encoding="cp1252")
    assert table.fillna("").to_numpy().tolist() == [
        ["1", "00731", "Null"],
        ["2", "731", "N\xe4,\nn"],
        ["3", "", "NA"],
    ]


ROWS = [f"{number},Lee,Ann\n" for number in range(400)]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "rest_of_file",
    [
        "",
        "\n" + "".join(ROWS),
        "\n\n" + "".join(ROWS),
        '\n\n1,Lee,"Ann"\n',
        '\n1,Lee,"Ann\n2,Roe,Al\n',
        "\n" + "".join(ROWS) * 500,
    ],
    ids=["at the end", "rows", "a blank line", "a quoted value", "a second", "megabytes"],
)
@pytest.mark.parametrize("open_row", ['300,Ng,"Al', '300,"Ng,Al'])
def test_an_open_quote_is_always_an_error(open_row, rest_of_file, line_end, tmp_path):
    text = "id,last,first\n" + "".join(ROWS[:300]) + open_row + rest_of_file
    (tmp_path / "r.csv").write_bytes(text.replace("\n", line_end).encode())
    with pytest.raises(lcf.DataError, match="quote in row 302 ") as caught:
        lcf.read_table(tmp_path / "r.csv")
    assert "Lee" not in str(caught.value)


@given(st.lists(st.tuples(*[st.text('ab,;" \n', max_size=12)] * 2), min_size=1, max_size=8))
def test_whatever_a_csv_writer_quotes_is_one_value(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("quotes") / "r.csv"
    rows = [[str(number), *cells] for number, cells in enumerate(values)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["id", "last", "note"], *rows])
    table = lcf.read_table(path, expect=["id"])
    assert table.fillna("").to_numpy().tolist() == [[cell.strip() for cell in row] for row in rows]


def test_a_quote_within_a_value_is_kept(tmp_path):
    (tmp_path / "r.csv").write_text('id,height,first\n1,5\'11",Al\n2,,"Bud" Ed')
    assert lcf.read_table(tmp_path / "r.csv")["height"].iloc[0] == "5'11\""


def test_a_first_row_of_values_is_not_quoted_in_errors(people, tmp_path):
    people[:50].to_csv(tmp_path / "r.csv", index=False, header=False)
    with pytest.raises(lcf.DataError, match="first row|is repeated") as caught:
        lcf.dedupe(tmp_path / "r.csv", id="id")
    assert people["last"].iloc[0] not in str(caught.value)


@pytest.mark.parametrize("name", ["T.CSV", "t.csv.gz", "T.CSV.GZ", "t.csv.bz2", "t.zip", "T.ZIP"])
def test_packed_files_and_capitals(name, tmp_path):
    table_t().to_csv(tmp_path / name, index=False)
    table = lcf.read_table(tmp_path / name).astype(int)
    assert table.to_numpy().tolist() == table_t().to_numpy().tolist()


def test_an_archive_holds_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("data/t.parquet", table_t().to_parquet())
        archive.writestr("__MACOSX/data/._t.parquet", "")
    assert len(lcf.read_table(tmp_path / "t.zip")) == 16
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("other.csv", CLEAN)
    with pytest.raises(lcf.DataError, match=r"'other\.csv', not one file"):
        lcf.read_table(tmp_path / "t.zip")


def test_error_cells_of_a_workbook(people, tmp_path):
    table = table_t().astype(object)
    table.loc[2, "b"] = "#REF!"
    table.to_excel(tmp_path / "t.xlsx", index=False)
    assert openpyxl.load_workbook(tmp_path / "t.xlsx").active["B4"].data_type == "e"
    with pytest.raises(lcf.DataError, match="'#REF!' in row 4"):
        lcf.lca("1", tmp_path / "t.xlsx", freq_weights="count")
    records = people[:400]
    blank, failed = (
        lcf.dedupe(records.assign(last=records["last"].mask(records.index % 5 == 0, cell)), id="id")
        for cell in ("", "#N/A")
    )
    pd.testing.assert_frame_equal(failed.links, blank.links)


def test_parquet_and_workbooks(people, tmp_path):
    records = people[:400]
    expected = link_set(lcf.dedupe(records, id="id"))
    records.to_parquet(tmp_path / "r.parquet")
    assert link_set(lcf.dedupe(tmp_path / "r.parquet", id="id")) == expected

    book = openpyxl.Workbook()
    dates = pd.to_datetime(records["dob"], format="%Y-%m-%d", errors="coerce")
    typed = records.assign(dob=dates.dt.date.where(dates.notna(), records["dob"]))
    for row in [
        ["Patients", datetime.date(2026, 1, 1)],
        [],
        list(typed),
        *typed.astype(object).where(typed.notna(), None).to_numpy().tolist(),
    ]:
        book.active.append(row)
    book.create_sheet("Notes").append(["text"])
    book.save(tmp_path / "r.xlsx")
    with pytest.raises(lcf.DataError, match="sheet="):
        lcf.read_table(tmp_path / "r.xlsx")
    links = link_set(lcf.dedupe(tmp_path / "r.xlsx", id="id"))
    assert len(lcf.read_table(tmp_path / "r.xlsx", sheet="Sheet")) == 400
    assert {tuple(sorted(map(int, pair))) for pair in links} == expected


@pytest.mark.parametrize(
    "name", ["x.parquet", "x.xlsx", "x.dta", "x.sav", "x.sas7bdat", "x.zip", "x.gz"]
)
def test_damaged_binary_files(name, tmp_path):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(lcf.DataError, match="cannot be (read|unpacked)"):
        lcf.read_table(tmp_path / name)

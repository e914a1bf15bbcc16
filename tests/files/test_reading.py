import datetime

import openpyxl
import pandas as pd
import pytest

import lcformula as lcf
from tests.support import link_set, table_t

CLEAN = table_t().to_csv(index=False, lineterminator="\n")


def with_counts(spell, separator=","):
    return (
        table_t().assign(count=lambda t: t["count"].map(spell)).to_csv(index=False, sep=separator)
    )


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


def test_an_unclosed_quote_loses_no_rows_silently(tmp_path):
    (tmp_path / "r.csv").write_text('id,last\n1,Lee\n2,"Ng\n3,Roe\n4,Poe\n')
    with pytest.raises(lcf.DataError, match="quote"):
        lcf.read_table(tmp_path / "r.csv")


def test_parquet_and_workbooks(people, tmp_path):
    records = people[:400]
    expected = link_set(lcf.dedupe(records, id="id"))
    records.to_parquet(tmp_path / "r.parquet")
    assert link_set(lcf.dedupe(tmp_path / "r.parquet", id="id")) == expected

    book = openpyxl.Workbook()
    dates = pd.to_datetime(records["dob"], format="%Y-%m-%d", errors="coerce")
    typed = records.assign(
        dob=[d.date() if pd.notna(d) else t for d, t in zip(dates, records["dob"], strict=True)]
    )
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
    found = link_set(lcf.dedupe(lcf.read_table(tmp_path / "r.xlsx", sheet="Sheet"), id="id"))
    assert {tuple(sorted(map(int, pair))) for pair in found} == expected


@pytest.mark.parametrize("name", ["x.parquet", "x.xlsx"])
def test_damaged_binary_files(name, tmp_path):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(lcf.DataError, match="cannot be read"):
        lcf.read_table(tmp_path / name)

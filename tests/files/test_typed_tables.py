"""Parquet, frames, and the files of Stata, SAS and SPSS, against the same records as plain text."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import lcformula as lcf
from lcformula.files.columns import as_arrow
from tests.support import fit, link_set, one_row_each, table_t


@pytest.fixture(scope="module")
def records(people):
    dates = pd.to_datetime(people["dob"], format="%Y-%m-%d", errors="coerce")
    is_usual = dates.between("1905-01-01", "2026-01-01")
    return people.assign(dob=dates.where(is_usual).dt.date)[:600].drop(columns="person")


@pytest.fixture(scope="module")
def expected(records):
    return link_set(lcf.dedupe(records, id="id"))


WRITERS = {
    "r.dta": pyreadstat.write_dta,
    "R.SAV": pyreadstat.write_sav,
    "r.xpt": pyreadstat.write_xport,
    "r.por": pyreadstat.write_por,
}


@pytest.mark.parametrize("name", WRITERS)
def test_statistical_programs(name, records, expected, tmp_path):
    WRITERS[name](records.astype({"id": float}).where(records.notna(), None), tmp_path / name)
    table = lcf.read_table(tmp_path / name).rename(columns=str.lower)
    assert table["dob"].dropna().tolist() == records["dob"].dropna().tolist()
    assert table["phone"].isna().sum() == records["phone"].isna().sum() > 0
    assert link_set(lcf.dedupe(tmp_path / name, id="id")) == expected


def test_labels_and_declared_missing_values(tmp_path):
    rows = one_row_each(table_t().assign(count=lambda table: table["count"] // 50)).astype(float)
    rows.loc[rows.index[::7], "b"] = np.nan
    labels = {"a": {1: "yes", 2: "no"}, "b": {0: "absent", 1: "present", 9: "refused"}}
    coded = rows.assign(a=2 - rows["a"], b=rows["b"].fillna(9))
    pyreadstat.write_sav(
        coded, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"b": [9]}
    )
    from_file, from_frame = (lcf.lca("1", data).fit() for data in (tmp_path / "t.sav", rows))
    np.testing.assert_allclose(from_file.params, from_frame.params, atol=1e-6)


def days_since(dates, origin):
    return (pd.to_datetime(dates) - pd.Timestamp(origin)).dt.days


@pytest.mark.parametrize("origin", ["1899-12-30", "1960-01-01", "1970-01-01"])
@pytest.mark.parametrize("birth_years", [("1905", "2026"), ("1990", "2026"), ("1962", "1985")])
def test_the_origin_of_day_numbers_is_found(origin, birth_years, two_files):
    left, right = (
        file.assign(dob=pd.to_datetime(file["dob"], format="%Y-%m-%d", errors="coerce"))
        for file in two_files
    )
    right = right[right["dob"].between(*birth_years)]
    numbered = right.assign(dob=days_since(right["dob"], origin))
    cleaned = [
        lcf.Linker(left, file, id="id").engine.records.columns["dob"] for file in (right, numbered)
    ]
    assert cleaned[0].values.text.equals(cleaned[1].values.text)


def test_an_origin_that_nothing_settles_is_asked_for(people):
    rng = np.random.default_rng(0)
    left = people[:300].assign(
        dob=pd.Timestamp("1925") + pd.to_timedelta(rng.integers(0, 33000, 300), "D")
    )
    right = people[300:600].assign(dob=rng.integers(11000, 18000, 300))
    with pytest.raises(lcf.DataError, match="days1960"):
        lcf.Linker(left, right, id="id")
    linker = lcf.Linker(left, right, id="id", date_order="days1960")
    codes, values = linker.engine.records.columns["dob"]
    assert min(values.strings(codes[300:])) > "1990"


def test_parquet_folders(records, tmp_path):
    zips = records["zip"].mask(records["zip"].notna(), "44122")
    zips = zips.mask(records.index % 3 == 0, "00731").mask(records.index % 7 == 0)
    export = records.assign(zip=zips)
    export.to_parquet(tmp_path / "export", partition_cols=["zip"], index=False)
    (tmp_path / "export" / "_SUCCESS").touch()
    table = lcf.read_table(tmp_path / "export").sort_values("id")
    assert table["zip"].fillna("").tolist() == export.sort_values("id")["zip"].fillna("").tolist()
    (tmp_path / "export" / "notes.txt").write_text("text")
    with pytest.raises(lcf.DataError, match="Parquet files alone"):
        lcf.read_table(tmp_path / "export")


def test_a_column_that_is_blank_throughout_one_part(records, tmp_path):
    records[:5].assign(phone=None).to_parquet(tmp_path / "a.parquet", index=False)
    records[5:].to_parquet(tmp_path / "b.parquet", index=False)
    assert lcf.read_table(tmp_path)["phone"].count() == records["phone"][5:].count()


def test_an_id_in_the_index(records, expected, tmp_path):
    records.set_index("id").to_parquet(tmp_path / "r.parquet")
    assert link_set(lcf.dedupe(tmp_path / "r.parquet", id="id")) == expected


def test_decimals(t_fit, two_files, tmp_path):
    table = pa.table(table_t()).cast(pa.schema(dict.fromkeys(table_t(), pa.decimal128(38, 3))))
    pq.write_table(table, tmp_path / "t.parquet")
    for data in (tmp_path / "t.parquet", table.to_pandas()):
        pd.testing.assert_series_equal(fit("1", data).params, t_fit.params)
    left, right = two_files
    numbers = right.assign(zip=right["zip"].map(lambda code: Decimal(f"{code}.00"), "ignore"))
    right = right.assign(zip=right["zip"].str.lstrip("0"))
    assert link_set(lcf.link(left, numbers, id="id")) == link_set(lcf.link(left, right, id="id"))


def test_polars_with_columns_of_any_type(records, expected):
    frame = pl.from_pandas(records).with_columns(
        pl.col("sex").cast(pl.Categorical),
        tags=pl.concat_list("first", "last"),
        parts=pl.struct("first", pl.concat_list("last")),
        nothing=None,
    )
    out = lcf.dedupe(frame, id="id")
    assert link_set(out) == expected
    assert len(out.review_sample(20)) == 20


def test_ordered_dictionaries_keep_their_order():
    levels = ["none", "full"]
    column = pd.Categorical.from_codes(table_t()["a"], levels, ordered=True)
    arrow = pa.table(table_t().assign(a=column))
    polars = pl.from_arrow(arrow).with_columns(pl.col("a").cast(str).cast(pl.Enum(levels)))
    for data in (arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype), polars):
        field = fit("1", data).model.table.fields[0]
        assert (field.levels, field.ordered) == (tuple(levels), True)


def test_each_timestamp_keeps_its_own_day(records, expected):
    zones = [datetime.timezone(datetime.timedelta(hours=hours)) for hours in (-8, 0, 11)]
    stamps = [
        None if pd.isna(day) else datetime.datetime.combine(day, datetime.time(), zones[row % 3])
        for row, day in enumerate(records["dob"])
    ]
    mixed = records.assign(dob=pd.Series(stamps, dtype=object))
    eastern = records.assign(dob=pd.to_datetime(records["dob"]).dt.tz_localize("Etc/GMT-11"))
    for frame in (mixed, eastern):
        assert link_set(lcf.dedupe(frame, id="id")) == expected


def test_text_has_room_past_two_gigabytes():
    chunks = pa.chunked_array([["a"], ["b"]])
    for column in (chunks, chunks.dictionary_encode(), pd.Series(["a", "b"])):
        assert as_arrow(column).type == pa.large_string()


IDS = {
    "large": lambda n: 2**70 + n,
    "unsigned": lambda n: np.uint64(2**63 + n),
    "fraction": lambda n: n / 4,
    "decimal": lambda n: Decimal(n) / 4,
    "uuid": lambda n: uuid.UUID(int=n * 2**100 + 255),
    "time": lambda n: pd.Timestamp("2020-01-01") + pd.Timedelta(minutes=n),
    "mixed": lambda n: n if n % 2 else f"={n}",
    "pair": lambda n: (n // 10, n % 10),
    "bytes": lambda n: b"\xff%d" % n,
}


@pytest.mark.parametrize("kind", IDS)
def test_ids_of_any_type_come_back_as_given(kind, records, tmp_path):
    ids = pd.Series([IDS[kind](number) for number in range(len(records))])
    out = lcf.dedupe(records.assign(id=ids), id="id")
    assert out.clusters["id"].tolist() == ids.tolist()
    assert {*out.links["left_id"], *out.clusters["cluster"]} <= set(ids)
    assert out.evaluate(out.links).f1 == 1
    out.save(tmp_path)
    assert lcf.read_output(tmp_path / "clusters.csv")["id"].is_unique
    assert out.evaluate(tmp_path / "links.csv").f1 == 1


def test_ids_of_another_type_in_each_file(two_files, tmp_path):
    left, right = two_files
    left.assign(id=left["id"] + 2**60).to_parquet(tmp_path / "left.parquet")
    right.assign(id=right["id"].map("{:05}".format)).to_csv(tmp_path / "right.csv", index=False)
    out = lcf.link(tmp_path / "left.parquet", tmp_path / "right.csv", id="id")
    ids = [*(left["id"] + 2**60), *right["id"].map("{:05}".format)]
    assert out.clusters["id"].tolist() == ids
    out.save(tmp_path / "out")
    saved_ids = lcf.read_output(tmp_path / "out" / "clusters.csv")["id"]
    assert saved_ids.tolist() == list(map(str, ids))

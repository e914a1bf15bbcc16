"""Names, dates and places as people write them."""

import itertools
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lcformula as lcf
from lcformula.linkage.model.frequencies import CountSums, Frequencies
from lcformula.linkage.records.cleaning import CLEANERS
from lcformula.linkage.records.names import split_names
from tests.benchmarks import variations
from tests.benchmarks.records import real
from tests.benchmarks.variations import LOSSY, OF_HOMES, f1
from tests.linkage.test_comparisons import level_of, levels
from tests.support import DATA, entities, link_set, shared


@pytest.mark.parametrize(
    ("written", "given", "middle", "surname", "suffix"),
    [
        ("VARGA, Imre T", "imre", "t", "varga", ""),
        ("Imre T. Varga", "imre", "t", "varga", ""),
        ("Dr. Ann Okafor-Lind, PhD", "ann", "", "okafor-lind", ""),
        ("Ludwig van der Berg Jr.", "ludwig", "", "van der berg", "jr"),
        ("Van Morris", "van", "", "morris", ""),
        ("REDFEARN III, JAMES A MR.", "james", "a", "redfearn", "iii"),
        ("Redfearn, Sr., James", "james", "", "redfearn", "sr"),
        ("James Redfearn, M.D.", "james", "", "redfearn", ""),
        ('Robert "Bob" O\'Neil', "robert", "", "oneil", ""),
        ("Md Rahim Uddin", "md", "rahim", "uddin", ""),
        ("Mary Lind (née Okafor)", "mary", "", "lind", ""),
        ("Иван Петров", "иван", "", "петров", ""),
        ("Lind", "", "", "lind", ""),
        (", Ann", "ann", "", "", ""),
    ],
)
def test_full_names_are_split(written, given, middle, surname, suffix):
    parts = split_names(pa.array([written], pa.large_string()), "given first")
    expected = {"given": given, "middle": middle, "surname": surname, "suffix": suffix}
    assert {part: parts[part][0].as_py().strip(" ,") for part in expected} == expected


@given(
    st.lists(
        st.text(max_size=14) | st.text("aB ,.-()#/;1\x1f", max_size=14), min_size=1, max_size=5
    )
)
def test_a_value_is_cleaned_the_same_beside_any_others(values):
    def cleanings(texts):
        text = pa.array(texts, pa.large_string())
        columns = [CLEANERS[kind](text) for kind in CLEANERS if kind != "number"]
        for layout in ("given", "surname", "given first", "surname first"):
            columns += split_names(text, layout).values()
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    assert cleanings(values) == [cleanings([value])[0] for value in values]


@pytest.mark.parametrize(
    ("comparator", "left", "right", "level"),
    [
        ("given_name", "Bill", "William", "nickname"),
        ("given_name", "Wm.", "Bill", "nickname"),
        ("given_name", "Dr Ann", "Ann", "exact"),
        ("given_name", "Ann J", "Ann", "exact"),
        ("given_name", "John Jr", "John Sr", "different"),
        ("given_name", "John Jr", "John II", "exact"),
        ("middle_name", "Jane Marie", "J.", "initial"),
        ("surname", "Okafor-Lind", "Lind", "part"),
        ("surname", "Garcia Lopez", "Lopes", "part"),
        ("surname", "Van Dijk", "Van Ness", "same initial"),
        ("surname", "De La Cruz", "Delacruz", "exact"),
        ("surname", "Redfearn Jr.", "Redfearn", "exact"),
        ("surname", "Lind (Okafor)", "Okafor", "other name"),
        ("date", "03FEB2001:00:00:00", "2001-02-03", "exact"),
        ("date", "20010203000000", "2001-02-03", "exact"),
        ("date", 20010203143000, "20010203T143000Z", "exact"),
        ("date", "2001-02", "2001-02-03", "exact"),
        ("date", "200102", "3 Feb 2001", "exact"),
        ("date", "Feb 2001", "2001-11-03", "same year"),
        ("date", 2001, "2001-02-03", "exact"),
        ("year", "1950", "3 Feb 1952", "within 2"),
        ("age:2020-04-01", "19", "2000-04-02", "fits"),
        ("age:2020-04-01", "19", "2001-04-01", "fits"),
        ("age:2020-04-01", "19", "2001-12-01", "a year off"),
        ("sex", 1, "M", "exact"),
        ("sex", 2, "male", "different"),
        ("phone", "216-555-0142 x318", "216-555-0142", "exact"),
        ("phone", "(216) 555-0142, ext. 3", "+1 216 555 0142", "exact"),
        ("phone", "216-555-0142; 216-555-0199", "2165550199 | 2165550142", "exact"),
        ("phone", ["216-555-0142", "216-555-0199"], ["2165550199", "2165550142"], "exact"),
        ("phone", ["216-555-0142", "216-555-0199"], "2165550199", "half shared"),
        ("list", "a, b, c", "['C', 'd']", "an item shared"),
        ("postcode", "44122-3051", "44122", "exact"),
        ("postcode", "02134", 2134, "exact"),
        ("postcode", "02134", Decimal("2134.00"), "exact"),
        ("postcode", "02134", 21343051, "exact"),
        ("address", "Flat 4B, 12 High Street", "12 High St #4b", "exact"),
        ("address", "4/12 High St", "12 High St, Unit 4", "exact"),
        ("address", "P.O. Box 12", "Post Office Box #12", "exact"),
        ("organisation", "Acme Tools Ltd.", "ACME TOOLS LIMITED", "exact"),
        ("organisation", "The Lind & Sons Co., Inc.", "Lind and Sons", "exact"),
        ("location", "51.5007, -0.1246", "51.5014 -0.1419", "km 5"),
        ("location", "0, 0", "0, 0", None),
        # London and Paris are 344 km apart.
        ("km:343:345", "51.5074, -0.1278", "48.8566, 2.3522", "km 345"),
    ],
)
def test_levels(comparator, left, right, level):
    assert levels([left], [right], comparator) == [level]


def test_a_few_dates_without_a_day_agree_as_far_as_they_go():
    dates = [f"19{year}-0{year % 9 + 1}-1{year % 7}" for year in range(10, 60)]
    assert levels([dates[0][:7], *dates[1:]], dates, "date")[:2] == ["less precise", "exact"]


def test_days_masked_as_the_first_settle_their_order():
    dates = pd.date_range("1950-01-17", periods=60, freq="95D")
    for spelling in ("01/%m/%Y", "%m/01/%Y"):
        assert set(levels(dates.strftime(spelling), dates, "date")) == {"exact"}


def test_a_table_of_ones_own_nicknames(tmp_path):
    (tmp_path / "n.csv").write_text("name,nickname\nJosé,Pepe\n", encoding="utf-8")
    assert levels(["Pepe"], ["Jose"], "given_name") == ["different"]
    for table in ({"José": ["Pepe"]}, tmp_path / "n.csv"):
        assert levels(["Pepe"], ["Jose"], "given_name", nicknames=table) == ["nickname"]


halves = partial(variations.halves, n=8000)


@pytest.fixture(scope="module")
def clean_f1():
    """The F1 score of files without variations, by whether they have fields of the home."""
    return {homes: f1(halves(homes=homes)) for homes in (False, True)}


@pytest.mark.parametrize("name", [name for name in lcf.datasets.VARIATIONS if name not in LOSSY])
def test_one_file_written_otherwise_links_as_well(name, clean_f1):
    assert f1(halves([name], name in OF_HOMES)) > clean_f1[name in OF_HOMES] - 0.005


@pytest.mark.parametrize("name", LOSSY)
def test_a_file_that_tells_less_links_as_if_both_did(name):
    left, right = halves([name])
    lossy_left = lcf.datasets.people(8000, english_names=True, variations=[name])[:4000]
    assert f1([left, right]) > max(f1([lossy_left, right]) - 0.005, 0.95)


def test_full_names_in_both_files_and_in_either_order(clean_f1):
    right = halves(["surname_first_no_comma", "middle_initials"])[1]
    left = lcf.datasets.people(
        8000, english_names=True, variations=["full_name", "middle_initials"]
    )
    out = lcf.link(left[:4000][right.columns], right, id="id")
    assert out.fit.m.index.tolist()[:3] == ["name_given", "name_middle", "name_surname"]
    assert out.evaluate([entities(left[:4000]), entities(right)]).f1 > clean_f1[False]


def test_sexes_coded_the_other_way_round(clean_f1):
    left, right = halves()
    for codes in ({"M": 2, "F": 1}, {"M": 0, "F": 1}, {"M": "H", "F": "M"}):
        assert f1([left, right.assign(sex=right["sex"].map(codes))]) == pytest.approx(
            clean_f1[False], abs=0.002
        )


def test_columns_of_any_name_can_be_given(clean_f1):
    left, right = halves(["surname_first", "date_parts"])
    right.columns = ["id", "n", "s", "y", "m", "d", "person"]
    compare = {
        ("first+last", "n"): "full_name",
        ("sex", "s"): "sex",
        ("dob", ("d", "m", "y")): "date",
    }
    assert f1([left, right], compare=compare) == pytest.approx(clean_f1[False], abs=0.002)


def test_a_mailing_list_keeps_relatives_apart():
    records = lcf.datasets.people(8000, variations=["full_name"]).drop(columns=["sex", "dob"])
    assert lcf.dedupe(records, id="id").evaluate(entities(records)).f1 > 0.85


def test_father_and_son(people):
    home = {
        "first": "Tobias",
        "sex": "M",
        "street": "7 Quarry Lane",
        "zip": "44122",
        "phone": "2165550142",
    }
    father_and_son = pd.DataFrame(
        [
            home | {"id": 9001, "last": "Redfearn Sr.", "dob": "1948-03-02"},
            home | {"id": 9002, "last": "Redfearn Jr."},
        ]
    )
    assert (9001, 9002) not in link_set(lcf.dedupe(pd.concat([people, father_and_son]), id="id"))
    assert (9001, 9002) in link_set(
        lcf.dedupe(pd.concat([people, father_and_son.assign(last="Redfearn")]), id="id")
    )


def test_firms_in_one_tower_stay_apart():
    rng, source = np.random.default_rng(0), lcf.datasets.people(3000, duplicates=0, noise=0)
    trades = rng.choice(["Tools", "Trading", "Foods", "Consulting", "Partners"], 3000)
    firms = source.assign(company_name=source["first"] + " " + source["last"] + " " + trades)
    firms = firms[["id", "company_name", "street", "zip", "person"]]
    firms = firms.drop_duplicates("street")[:1000]
    firms.iloc[:20, 2:4] = ["1 Tower Plaza", "44122"]
    duplicates = firms[::4].assign(
        id=lambda frame: frame["id"] + 5000,
        company_name=lambda frame: frame["company_name"].str.upper() + " LIMITED",
    )
    records = pd.concat([firms.assign(company_name=firms["company_name"] + " Ltd."), duplicates])
    out = lcf.dedupe(records, id="id")
    assert out.evaluate(entities(records)).f1 == 1
    assert "subclass" not in out.fit.model.formula


@pytest.mark.parametrize(
    "name",
    [("UNKNOWN", "UNKNOWN"), ("John", "Doe"), ("Baby Girl", "NULL"), ("Onbekend", "Onbekend")],
)
def test_placeholder_names_count_as_blanks(name):
    records = lcf.datasets.people(2000)
    rows = records.drop_duplicates("person").index[:40]
    named, blank = records.copy(), records.copy()
    named.loc[rows, ["first", "last"]], blank.loc[rows, ["first", "last"]] = name, None
    with pytest.warns(lcf.DataWarning, match="40 records share a placeholder"):
        actual = lcf.dedupe(named, id="id").evaluate(entities(records))
    expected = lcf.dedupe(blank, id="id").evaluate(entities(records))
    assert actual.links - actual.true_links <= expected.links - expected.true_links + 1
    assert actual.f1 > expected.f1 - 0.01


def test_a_real_john_doe_is_no_placeholder(people):
    rows = people.dropna()[:1].assign(first="John", last="Doe").sample(60, replace=True)
    linker = lcf.Linker(pd.concat([people, rows.assign(id=range(9000, 9060))]), id="id")
    assert not linker.schema.columns["last"].has_placeholders


def test_placeholders_can_be_listed_or_turned_off():
    records = pd.DataFrame({"id": [1, 2], "first": "Unknown", "last": "Zzz", "dob": "1911-11-11"})

    def levels_with(placeholders):
        return level_of(lcf.Linker(records, id="id", placeholders=placeholders), 0, 1)

    assert levels_with(None) == [None, "exact", "exact"]
    assert levels_with(False) == ["exact", "exact", "exact"]
    assert levels_with(["ZZZ"]) == [None, None, "exact"]
    assert levels_with({"DOB": ["1911-11-11"]}) == [None, "exact", None]


def test_raw_names_do_as_well_as_split_ones():
    case = real("fec")
    records = case.records.assign(name=pd.read_parquet(shared("records/real/fec.parquet"))["name"])
    raw, split = (
        lcf.link(*(part.drop(columns=unused) for _, part in records.groupby("file")), id="id")
        for unused in (["first", "last"], ["name"])
    )
    truth = [case.truth[file["id"]] for file in case.files]
    assert raw.evaluate(truth).f1 > split.evaluate(truth).f1 - 0.001


def test_a_saved_model_reads_new_files_as_it_did():
    files = halves(["surname_first", "ages", "nicknames"], homes=True)
    out = lcf.link(*files, id="id", nicknames={"Jose": "Pepe"}, placeholders=["Zzz"])
    reloaded = lcf.link(*files, id="id", model=lcf.read_json(out.fit.to_json()))
    for part in ("compare", "block", "placeholders"):
        assert reloaded.fit.linkage[part] == out.fit.linkage[part]
    assert len(link_set(reloaded) ^ link_set(out)) < 5


def test_a_frozen_model_of_such_files_opens():
    files = halves(["surname_first", "ages", "nicknames"], seed=1)
    assert f1(files, model=DATA / "linkage-v2-values.json") > f1(files) - 0.005


def test_the_profile_shows_shapes_and_no_values():
    left, right = halves(["surname_first", "lost_zeros", "birth_month"], homes=True)
    out = lcf.link(left, right, id="id")
    table = out.profile.table
    assert table.loc[("first", "right"), "written"] == "AAA, Aaa"
    assert table.loc[("phone", "left"), "blank"] == pytest.approx(left["phone"].isna().mean())
    assert "zeros restored" in table.loc[("zip", "right"), "read"]
    assert set(out.profile.differences) == {"first", "last", "dob", "zip"}
    assert "AAA, Aaa" in out.report()
    assert not any(name in out.report() for name in ("Margaret", "William"))
    assert {"left_first", "right_name", "left_last"} <= set(out.review_sample(20).columns)


def test_values_that_only_one_file_has_make_no_other_value_look_rare():
    people = lcf.datasets.people(10_000)[["id", "first", "last", "sex", "dob", "person"]]
    left, right = people[:5000], people[5000:]
    truth = [file.set_index("id")["person"] for file in (left, right)]

    def f1_with_years_for(share):
        dates = right["dob"].mask(right["id"] % 10 < 10 * share, right["dob"].str[:4])
        return lcf.link(left, right.assign(dob=dates), id="id").evaluate(truth).f1

    assert f1_with_years_for(0.7) > f1_with_years_for(1) - 0.01


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4)), min_size=2, max_size=30))
def test_the_typical_count_is_that_of_the_pairs_that_are_formed(records):
    """File 0 is paired within itself, and files 1 and 2 are not."""
    counts = np.bincount([value for _, value in records], minlength=5)
    by_file = np.array([[records.count((file, v)) for file in (1, 2)] for v in range(5)])
    agreeing = [(a, b) for a, b in itertools.permutations(records, 2) if a[1] == b[1]]
    formed = [(a, b) for a, b in agreeing if a[0] != b[0] or a[0] == 0] or agreeing
    weighted = [(a[1], len(agreeing) / len(formed)) for a, _ in formed]
    weighted += [(value, 1) for _, value in records]
    naive = sum(weight for _, weight in weighted) / sum(w / counts[v] for v, w in weighted)
    parts = [CountSums.from_counts(counts[part], by_file[part]) for part in np.s_[:2, 2:]]
    assert Frequencies.from_sums(parts).typical_count == pytest.approx(naive, rel=1e-3)

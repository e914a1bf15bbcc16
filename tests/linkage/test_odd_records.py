"""Records as they really come: written differently, repeated, crowded or sparse."""

import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from tests.benchmarks.records import HOUSEHOLD_KINDS
from tests.support import entities, link_set


@pytest.fixture(scope="module")
def many_people():
    return lcf.datasets.people(20_000)


@pytest.fixture(scope="module")
def baseline(many_people):
    return lcf.dedupe(many_people, id="id")


def f1(out, *files):
    return out.evaluate(list(map(entities, files))).f1


def with_new_ids(*parts):
    return pd.concat(parts, ignore_index=True).assign(id=lambda records: records.index)


@pytest.mark.parametrize(
    ("column", "rewrite"),
    [
        ("first", lambda names: names.str[:1]),
        ("first", lambda names: names + " J"),
        ("dob", lambda dates: dates.str[:4]),
        ("dob", lambda dates: dates.str[:4] + "-01-01"),
        ("first", lambda names: names.sample(frac=1, random_state=0).to_numpy()),
        ("dob", lambda dates: dates.sample(frac=1, random_state=0).to_numpy()),
    ],
)
def test_a_column_that_one_file_writes_differently(many_people, column, rewrite):
    left, right = many_people[:10_000], many_people[10_000:]
    right = right.assign(**{column: rewrite(right[column])})
    with pytest.warns(lcf.DataWarning, match=f"'{column}', which the files seem to write"):
        out = lcf.link(left, right, id="id")
    without_column = lcf.link(left.drop(columns=column), right, id="id")
    assert f1(out, left, right) > f1(without_column, left, right) - 0.01
    assert "write differently" in str(out) and "write differently" in out.report()


def test_birth_years_in_place_of_dates(many_people):
    assert (
        f1(lcf.dedupe(many_people.assign(dob=many_people["dob"].str[:4]), id="id"), many_people)
        > 0.95
    )


@pytest.mark.parametrize("repeated", ["city", "coordinates", "date"])
def test_columns_that_repeat_others(many_people, baseline, repeated):
    address, dob = many_people["street"] + many_people["zip"], many_people["dob"]
    address_code = address.map(lambda text: sum(text.encode()), "ignore")
    columns, kind = {
        "city": ({"city": "town" + many_people["zip"].str[:2]}, "place"),
        "coordinates": ({"north": address, "east": address_code}, "category"),
        "date": ({"year": dob.str[:4], "month": dob.str[5:7], "day": dob.str[8:]}, "category"),
    }[repeated]
    out = lcf.dedupe(
        many_people.assign(**columns),
        id="id",
        compare=HOUSEHOLD_KINDS | dict.fromkeys(columns, kind),
    )
    assert f1(out, many_people) > f1(baseline, many_people) - 0.01


def test_care_homes_leave_the_other_links_alone(many_people, baseline):
    residents = lcf.datasets.people(2000, seed=1, duplicates=0)
    home = (residents.index % 40 + 10).astype(str)
    residents = residents.assign(
        id=-residents["id"],
        person=-1 - residents["person"],
        street=home + " Care Road",
        zip="770" + home,
        phone="55501020" + home,
    )
    records = pd.concat([many_people, residents], ignore_index=True)
    out = lcf.dedupe(records, id="id")
    assert f1(out, records) > f1(baseline, many_people) - 0.01
    assert len(link_set(out) ^ link_set(baseline)) < 0.02 * len(baseline.links)


def test_the_place_of_a_middle_name_does_not_matter(many_people):
    given_names = many_people.dropna().drop_duplicates("person")["first"].to_numpy()
    records = many_people.assign(middle=given_names[many_people["person"] * 7 % len(given_names)])
    after, before = (lcf.dedupe(frame, id="id") for frame in (records, records.iloc[:, ::-1]))
    assert link_set(after) == link_set(before)


def visits(people, counts, seed=0):
    """Each person so many times, with a blank or a slip in some of the values."""
    rng = np.random.default_rng(seed)
    rows = people.loc[people.index.repeat(counts)].reset_index(drop=True)
    for name in ("first", "last", "street", "phone"):
        characters = list("0123456789" if name == "phone" else "aeiou")
        slips = rows[name].str[:-1] + rng.choice(characters, len(rows))
        rows[name] = rows[name].mask(rng.random(len(rows)) < 0.05, slips)
        rows[name] = rows[name].mask(rng.random(len(rows)) < 0.03)
    return rows


@pytest.mark.parametrize(
    "counts",
    [[1000], [20_000], [500] * 40, np.random.default_rng(0).zipf(2, 5000).clip(max=2000)],
    ids=["1,000 rows", "20,000 rows", "40 with 500", "skewed"],
)
def test_people_with_many_rows(people, counts):
    frequent = lcf.datasets.people(30_000, seed=2, duplicates=0).dropna().drop_duplicates("street")
    frequent = visits(frequent[: len(counts)].assign(person=-1 - np.arange(len(counts))), counts)
    records = with_new_ids(people, frequent)
    out = lcf.dedupe(records, id="id")
    assert f1(out, records) > 0.995
    clusters = out.clusters["cluster"][len(people) :]
    assert clusters.nunique() <= 1.01 * len(counts) + 0.001 * len(frequent)
    assert out.blocking.pairs < 100 * len(records)


def test_seeds_and_ids_hardly_matter():
    records = lcf.datasets.people(2000, seed=11)
    usual = link_set(lcf.link(records[:1000], records[1000:], id="id"))
    for seed in range(1, 6):
        shifted = records.assign(id=records["id"] + 10_000 * seed)
        out = lcf.link(shifted[:1000], shifted[1000:], id="id", seed=seed)
        assert len(usual ^ {(a % 10_000, b % 10_000) for a, b in link_set(out)}) <= 2


def test_a_sparse_record_between_two_people_is_undecided(people):
    pair = people.dropna()[:2].assign(first="Zebulon", last="Quarrington", sex="M")
    records = with_new_ids(pair, pair, pair[["first", "last"]][:1], people.drop(pair.index))
    out = lcf.dedupe(records, id="id")
    assert out.clusters["cluster"][:5].tolist() == [0, 1, 0, 1, 4]
    assert set(out.review.query("right_id == 4")["left_id"]) == {0, 1, 2, 3}


def test_duplicates_in_one_file_are_learned(two_files):
    left, right = two_files
    twice = with_new_ids(right, right[::2])
    out = lcf.link(left, twice, id="id")
    assert f1(out, left, twice) > 0.97
    assert "Duplicates in the left file give hardly any of its matches" in str(out)


@pytest.mark.parametrize("home", [{}, dict.fromkeys(["street", "zip", "phone"], "category")])
def test_households_are_not_passed_off_as_people(people, home):
    rng = np.random.default_rng(0)
    scrambled = {name: rng.permutation(people[name].to_numpy()) for name in ("first", "dob", "sex")}
    with pytest.warns(lcf.NoSecondClassWarning):
        out = lcf.dedupe(people.assign(**scrambled), id="id", compare=HOUSEHOLD_KINDS | home)
    assert out.links.empty


def test_a_fit_that_does_not_settle_gives_no_links(people, monkeypatch):
    monkeypatch.setattr("lcformula.linkage.model.training._TOLERANCE", -np.inf)
    with pytest.raises(lcf.EstimationError, match="had not settled"):
        lcf.dedupe(people[["id", "first", "last", "dob"]][:200], id="id")

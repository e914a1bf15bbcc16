"""``resolve``: any number of files."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lcformula as lcf
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.schema.pairing import Pairing
from tests.benchmarks.registers import f1_of, three_files
from tests.support import entities, link_set


@pytest.fixture(scope="module")
def files():
    return three_files(6000)


@pytest.fixture(scope="module")
def resolved(files):
    return lcf.resolve(files, id="id", unique=True)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-1, 3))), st.tuples(*[st.booleans()] * 3))
def test_blocks_pair_what_the_policy_allows(records, within):
    by_file = sorted(records, key=lambda record: record[0])
    sources, keys = np.array(by_file, dtype=int).reshape(-1, 2).T
    blocks = Blocks(keys, Pairing(within).side_labels(sources))
    pairs = []
    for chunk in map(blocks.build_chunk, blocks.chunk_starts):
        pairs += zip(*chunk.left_and_right(chunk.rows), strict=True)
    expected = [
        (a, b)
        for a, b in itertools.combinations(range(len(keys)), 2)
        if keys[a] == keys[b] >= 0 and (sources[a] != sources[b] or within[sources[a]])
    ]
    assert sorted(pairs) == expected


def test_three_files_do_as_well_as_two_at_a_time(files, resolved):
    pairwise_links = pd.concat(
        lcf.link(left, right, id="id", one_to_one=True).links
        for left, right in itertools.combinations(files.values(), 2)
    )
    assert f1_of(resolved.links, files) >= max(f1_of(pairwise_links, files), 0.997)
    assert not resolved.clusters.duplicated(["file", "cluster"]).any()
    truth = resolved.evaluate({name: entities(file) for name, file in files.items()})
    assert truth.f1 == pytest.approx(f1_of(resolved.links, files))
    assert (
        resolved.files["links"].to_dict()
        == resolved.links.groupby(["left_file", "right_file"]).size().to_dict()
    )


def test_dedupe_and_link_are_special_cases(people, deduped, two_files):
    one_file = lcf.resolve({"only": people}, id="id")
    pd.testing.assert_frame_equal(one_file.links[deduped.links.columns], deduped.links)
    both_files = lcf.resolve(dict(zip("ab", two_files, strict=True)), id="id", unique=["a", "b"])
    linked = lcf.link(*two_files, id="id", one_to_one=True)
    pd.testing.assert_frame_equal(both_files.links[linked.links.columns], linked.links)


def test_the_order_of_files_hardly_matters(files, resolved):
    backward = lcf.resolve(dict(reversed(files.items())), id="id", unique=True)
    assert len({(b, a) for a, b in link_set(backward)} ^ link_set(resolved)) <= 2


def test_duplicates_are_learned_for_each_file(files):
    with_duplicates = pd.concat([files["b"], files["b"][::3].assign(id=lambda table: -table["id"])])
    out = lcf.resolve(files | {"b": with_duplicates}, id="id")
    links = out.files["links"]
    assert links["b", "b"] >= 0.98 * len(files["b"]) / 3
    assert links["a", "a"] + links["c", "c"] < 15
    assert f1_of(out.links, files | {"b": with_duplicates}) > 0.99


def test_each_pair_of_files_has_its_own_m(files):
    rng = np.random.default_rng(0)
    moved = files["c"].assign(
        **{
            name: rng.permutation(files["c"][name].to_numpy())
            for name in ("street", "zip", "phone")
        }
    )
    out = lcf.resolve(files | {"c": moved}, id="id", unique=True)
    m = out.files["m(street)"]
    assert m["a", "b"] > 0.7
    assert m["a", "c"] < 0.1
    assert f1_of(out.links, files) > 0.98


@pytest.mark.parametrize(
    "variations",
    [
        ["surname_first"],
        ["birth_year"],
        ["ages"],
        ["initials"],
        ["sex_codes"],
        ["swapped_names"],
    ],
    ids="+".join,
)
def test_one_odd_file_costs_the_others_nothing(files, resolved, variations):
    odd = three_files(6000, variations=variations)["c"].drop(columns="phone")
    odd = odd.rename(columns={"id": "number", "street": "address"})
    ids = {"a": "id", "b": "id", "c": "number"}
    out = lcf.resolve(files | {"c": odd}, id=ids, unique=True)
    assert f1_of(out.links, files) > 0.985
    assert out.files["m(dob)"]["a", "b"] == pytest.approx(
        resolved.files["m(dob)"]["a", "b"], abs=0.06
    )
    assert np.isnan(out.files["m(phone)"]["a", "c"])
    assert "Match rates" in out.report()


def test_day_numbers_in_one_of_three_files(files, resolved):
    days = (pd.to_datetime(files["b"]["dob"], errors="coerce") - pd.Timestamp("1960-01-01")).dt.days
    out = lcf.resolve(files | {"b": files["b"].assign(dob=days)}, id="id", unique=True)
    assert out.files["m(dob)"].min() > 0.85


def test_columns_by_file_and_ids_of_several_types(files):
    renamed = files["b"].rename(columns={"last": "nom"})
    renamed["id"] = "b" + renamed["id"].astype(str)
    compare = {
        "first": "given_name",
        ("last", "nom", "last"): "surname",
        "dob": "date",
        ("zip", None, "zip"): "postcode",
    }
    out = lcf.resolve(files | {"b": renamed}, id="id", compare=compare, block=[["dob"], ["last"]])
    assert set(out.links.query("right_file == 'b'")["right_id"]) <= set(renamed["id"])
    assert set(out.links.query("left_file == 'a'")["left_id"]) <= set(files["a"]["id"])
    assert out.pairs.query("right_file == 'b'")["zip"].isna().all()


def test_a_sample_of_many_files_is_judged(files, resolved):
    sample, truth = resolved.review_sample(200), entities(pd.concat(files.values()))
    sample["match"] = truth[sample["left_id"]].array == truth[sample["right_id"]].array
    assert {"left_file", "right_file", "left_dob"} <= set(sample)
    assert resolved.evaluate(sample).precision > 0.98


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda files: files, {"unique": ["d"]}, "unique='d' is not known"),
        (lambda files: files, {"id": {"a": "id"}}, "a name for each file"),
        (lambda files: list(files.values()), {}, "files by name"),
        (lambda files: files["a"], {}, "files by name"),
        (lambda files: {"a": files["a"]}, {"unique": True}, "nothing to resolve"),
        (
            lambda files: files | {"c": files["c"][["id", "person"]]},
            {},
            "No compared column is in the file 'c'",
        ),
        (lambda files: files | {"c": files["c"][:0]}, {}, "the file 'c' has 0 records"),
        (lambda files: dict.fromkeys(range(33), files["a"]), {}, "limit of 32"),
    ],
)
def test_bad_input(files, change, options, message):
    with pytest.raises(lcf.LcformulaError, match=message):
        lcf.resolve(change(files), **{"id": "id"} | options)

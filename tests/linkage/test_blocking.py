"""Blocking rules: the pairs that they make, their counts, and their automatic choice."""

import itertools

import jellyfish
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lcformula as lcf
from lcformula.linkage.blocking import blocks
from lcformula.linkage.engines import local_cache
from tests.support import entities, link_set, shared


@given(
    st.lists(st.integers(-1, 3), min_size=1, max_size=30),
    st.none() | st.integers(0, 30),
    st.integers(1, 20),
)
def test_chunks_hold_each_pair_once(keys, left_size, chunk_pairs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "CHUNK_PAIRS", chunk_pairs)
        sides = None if left_size is None else np.arange(len(keys)) >= left_size
        rule_blocks = blocks.Blocks(np.array(keys), sides)
        pairs = [
            pair
            for chunk in map(rule_blocks.build_chunk, rule_blocks.chunk_starts)
            for pair in zip(*chunk.left_and_right(chunk.rows), strict=True)
        ]
    expected = [
        (i, j)
        for i, j in itertools.combinations(range(len(keys)), 2)
        if keys[i] == keys[j] >= 0 and (left_size is None or i < left_size <= j)
    ]
    assert sorted(pairs) == expected
    assert rule_blocks.pairs == len(expected)


def test_a_union_of_rules_against_joins(people):
    out = lcf.dedupe(
        people,
        id="id",
        block=[["dob"], [lcf.Prefix("last", 2), "zip"], ["first:phonetic", "street"]],
    )

    keys = people.assign(
        start=people["last"].str.lower().str[:2],
        sound=people["first"].map(jellyfish.soundex, "ignore"),
        street=people["street"].str.lower().str.replace(" ", ""),
    )
    expected = set()
    for rule in (["dob"], ["start", "zip"], ["sound", "street"]):
        pairs = keys.dropna(subset=rule).merge(keys, on=rule).query("id_x < id_y")
        expected |= set(zip(pairs["id_x"], pairs["id_y"], strict=True))
    assert list(zip(out.pairs["left_id"], out.pairs["right_id"], strict=True)) == sorted(expected)


def test_blank_keys_reach_nothing():
    records = pd.DataFrame(
        {"id": range(4), "key": ["K1", "", " ", np.nan], "first": ["Ann", "Bo", "Cy", "Di"]}
    )
    records = records.assign(
        last=["Lee", "Ng", "Roe", "Poe"], dob=[f"199{i}-0{i + 1}-2{i}" for i in range(4)]
    )
    out = lcf.link(records, records, id="id", block=[["key"]])
    assert len(out.pairs) == 1
    assert out.blocking.unreachable == 6
    assert "6 records could be reached by no rule" in str(out)


def test_a_rule_without_pairs(people):
    records = people.assign(unique=people["id"])
    with pytest.warns(lcf.DataWarning, match="rule unique makes no pairs"):
        lcf.dedupe(records, id="id", block=[["unique"], ["dob"]])
    with pytest.raises(lcf.DataError, match="unique makes no pairs"):
        lcf.dedupe(records, id="id", block=[["unique"]])
    with pytest.raises(lcf.DataError, match="list of rules"):
        lcf.dedupe(records, id="id", block=["dob", "last"])


def test_a_placeholder_key_is_counted_and_named():
    records = lcf.datasets.people(200_000)
    records.loc[records.index % 5 < 2, "dob"] = "1900-01-01"
    linker = lcf.Linker(records[:100_000], records[100_000:], id="id")
    with pytest.raises(lcf.LimitError, match="1,600,000,000 of them.*'1900-01-01'"):
        linker.block([["dob"]])
    assert linker.block().pairs < 10_000_000


def test_automatic_rules_lose_few_matches(people, deduped):
    evaluation = deduped.evaluate(entities(people))
    assert evaluation.true_candidates / evaluation.true_pairs > 0.995
    assert len(deduped.pairs) < 500_000
    assert len(lcf.dedupe(people[:1000], id="id").pairs) == 1000 * 999 // 2


def test_matches_lost_to_narrow_blocking_are_estimated():
    records = lcf.datasets.people(20_000, seed=3)
    out = lcf.dedupe(records, id="id", block=[["dob", "zip"]])
    evaluation = out.evaluate(entities(records))
    assert out.errors["lost_to_blocking"] == pytest.approx(
        evaluation.true_pairs - evaluation.true_candidates, rel=0.15
    )
    assert out.fit.population["matches"] == pytest.approx(evaluation.true_pairs, rel=0.05)


def test_blocking_is_not_taken_for_the_matches():
    records = pd.read_csv(shared("records/rldata500.csv"))
    compare = {"fname_c1": "given_name", "lname_c1": "surname"} | dict.fromkeys(
        ["by", "bm", "bd"], "category"
    )
    out = lcf.dedupe(
        records, id="row", compare=compare, block=[["by", "bm"], ["by", "bd"], ["bm", "bd"]]
    )
    assert len(out.pairs) == 571
    assert out.fit.prevalence == pytest.approx(0.086, abs=0.005)


def test_spilling_to_disk_changes_nothing(people, deduped, monkeypatch):
    monkeypatch.setattr(local_cache, "MEMORY_FOR_PAIRS", 1000)
    spilled = lcf.dedupe(people, id="id")
    assert spilled._compared._cache._file._rolled
    assert link_set(spilled) == link_set(deduped)

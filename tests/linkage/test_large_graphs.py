"""What only large files meet: a fit on a sample, and people resolved in parts."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import lcformula as lcf
from lcformula.linkage.engines.shards import as_shard
from lcformula.linkage.records.trigrams import BUCKET_BITS, TrigramVectors, trigrams
from lcformula.linkage.resolve.edges import component_labels
from lcformula.patterns.distinct import dense_ranks, find_hashes, find_sorted
from tests.benchmarks.records import repeated
from tests.support import link_set


@pytest.fixture(scope="module")
def records():
    return lcf.datasets.people(30_000, seed=8)


def use_small_samples(monkeypatch):
    """Make fits sample their pairs and records, as they do for very large files."""
    monkeypatch.setattr("lcformula.linkage.model.graph.MOST_UNSAMPLED_PAIRS", 1000)
    monkeypatch.setattr("lcformula.linkage.records.hash_samples._SAMPLE_RECORDS", 2000)


def halves(records):
    return records[::2], records[1::2]


JOBS = {
    "dedupe": lambda records: lcf.dedupe(records, id="id", rule={"probability": (0.2, 0.9)}),
    "a target": lambda records: lcf.dedupe(
        records, id="id", block=[["dob"], ["phone"]], rule={"false_nonmatch": 0.001}
    ),
    "one to one": lambda records: lcf.link(*halves(records), id="id", one_to_one=True),
    "many copies": lambda records: lcf.dedupe(
        pd.concat([records, *[records[:40]] * 30]).assign(id=range(len(records) + 1200)), id="id"
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_parts_change_nothing(records, job, monkeypatch):
    whole = JOBS[job](records[:6000])
    monkeypatch.setattr("lcformula.linkage.engines.local_pairs.PART_PAIRS", 40)
    split = JOBS[job](records[:6000])
    assert len(split._decided.parts.gather(id)) > 2
    for name in ("clusters", "links", "review", "files"):
        pd.testing.assert_frame_equal(getattr(split, name), getattr(whole, name), rtol=1e-9)
    pd.testing.assert_series_equal(split.errors, whole.errors, rtol=1e-9)
    pd.testing.assert_series_equal(split.count_people(), whole.count_people())
    assert str(split) == str(whole)


@pytest.mark.parametrize("two_files", [False, True])
def test_a_fit_on_a_sample_agrees_with_one_on_all_pairs(records, two_files, monkeypatch):
    files = halves(records) if two_files else (records, None)
    options = {"id": "id", "block": [["dob"], ["street"], ["phone"], ["first", "last"]]}
    whole = lcf.link(*files, **options)
    use_small_samples(monkeypatch)
    sampled = lcf.link(*files, **options)
    likely = sampled._model.attempt.final_state.likely_pairs
    assert len(likely.graph.left) < 0.9 * likely.counted.sum()
    by_pattern = np.bincount(
        likely.graph.pattern_places, likely.graph.pair_counts, len(likely.counted)
    )
    np.testing.assert_allclose(by_pattern, likely.counted)
    assert ["connected component" in out.report() for out in (sampled, whole)] == [True, False]
    np.testing.assert_allclose(sampled.fit.m, whole.fit.m, atol=0.01)
    assert sampled.fit.prevalence == pytest.approx(whole.fit.prevalence, rel=0.01)
    assert len(link_set(sampled) ^ link_set(whole)) < 0.01 * len(whole.links)


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1, max_size=40))
def test_components_are_scipys(pairs):
    left, right = np.array(pairs).T
    labels = connected_components(sparse.coo_array((left + 1, (left, right)), (30, 30)), False)[1]
    assert component_labels(left, right, 30).tolist() == [
        list(labels).index(label) for label in labels
    ]


@pytest.mark.parametrize("size", [0, 5, 50_000])
def test_numbers_are_found_and_ranked(size):
    rng = np.random.default_rng(size)
    numbers = rng.integers(0, 200_000, size).astype(np.uint64)
    wanted = rng.integers(0, 200_000, 1000).astype(np.uint64)
    (first, ranks), (ordered, inverse) = (
        dense_ranks(numbers),
        np.unique(numbers, return_inverse=True),
    )
    assert (numbers[first] == ordered).all() and (ranks == inverse).all()
    for find in (find_sorted, find_hashes):
        assert (find(ordered, wanted) == pd.Index(ordered).get_indexer(wanted)).all()


@given(
    st.lists(
        st.text("abc1ж -", max_size=14) | st.text("abcdefgh ", max_size=150),
        min_size=2,
        max_size=12,
    ),
    st.floats(0.05, 0.95),
    st.integers(0, 3),
)
def test_cosines_are_those_of_dense_vectors_and_no_signature_hides_one(values, least, seed):
    text = pa.array(values, pa.large_string())
    weights = np.random.default_rng(seed).uniform(1, 10, 1 << BUCKET_BITS).astype(np.float32)
    has_trigram = trigrams(text).tocsc()
    used = np.flatnonzero(np.diff(has_trigram.indptr))
    dense = has_trigram[:, used].toarray() * weights[used]
    dense /= np.maximum(np.linalg.norm(dense, axis=1, keepdims=True), 1e-9)
    left, right = np.indices((len(values),) * 2).reshape(2, -1)
    expected, vectors = (dense @ dense.T).ravel(), TrigramVectors(text, weights)
    cosines = vectors.cosines(left, right)
    np.testing.assert_allclose(cosines, expected, atol=1e-5)
    assert (cosines == vectors.cosines(right, left)).all()
    assert vectors.may_reach(least, np.arange(len(values)), left, right)[expected >= least].all()


def test_a_shard_is_numbered_alike_whatever_the_order_of_its_pieces(records):
    engine = lcf.Linker(records[:300], records[300:500], id="id").engine
    pieces = [engine.records.take(np.arange(start, 500, 3)) for start in range(3)]
    first, second = (as_shard(engine.schema.sources, pieces[::step]) for step in (1, -1))
    assert first.ids == second.ids
    rows = engine.records.rows_of(first.keys)
    for name, (codes, values) in engine.records.columns.items():
        column = first.columns[name]
        assert (column.codes == second.columns[name].codes).all()
        assert column.values.text.take(column.codes) == values.text.take(codes[rows])


@pytest.mark.parametrize("rate", [0.0005, 0.001, 0.002, 0.004])
def test_rounded_scores_still_meet_a_target(records, rate):
    rule = {"false_discovery": rate}
    out = lcf.dedupe(records[:6000], id="id", term_frequency=False, rule=rule)
    assert out.errors["false_links"] <= rate * len(out.links)
    bits, masses = out.histogram
    assert masses[:, bits > out.thresholds.upper - 1e-9].sum() == pytest.approx(len(out.links))


def test_a_sample_allows_for_files_that_share_their_ids(records, monkeypatch):
    use_small_samples(monkeypatch)
    people = records.drop_duplicates("person")
    out = lcf.link(people, people, id="id", block=[["dob", "first"], ["phone", "first"]])
    attempt = out._model.attempt
    assert len(attempt.people.keys) < len(people)
    assert attempt.people_weights.sum() == pytest.approx(2 * len(people), rel=0.1)


def test_surplus_records_are_left_out_of_a_large_fit(monkeypatch):
    case = repeated(8000, 40)
    whole = lcf.dedupe(case.records, id="id")
    monkeypatch.setattr("lcformula.linkage.model.graph.MOST_UNSAMPLED_PAIRS", 1000)
    out = lcf.dedupe(case.records, id="id")
    likely = out._model.attempt.final_state.likely_pairs
    assert len(likely.iterated_graph.left) < len(likely.graph.left) / 2
    assert out.evaluate(case.truth).f1 > whole.evaluate(case.truth).f1 - 0.02


def test_the_users_table_is_neither_changed_nor_followed(records):
    table = records[:1000].rename(columns={"person": 7}).copy()
    before, out = table.copy(), lcf.dedupe(table, id="id")
    pd.testing.assert_frame_equal(table, before)
    table.loc[:, "id"] += 5000
    pd.testing.assert_frame_equal(out.clusters, lcf.dedupe(before, id="id").clusters)

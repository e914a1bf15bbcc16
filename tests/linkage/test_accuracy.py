"""Default settings on public files with known truth."""

import pytest

import lcformula as lcf
from tests.benchmarks.records import DATASETS


def link_and_evaluate(name, **options):
    case = DATASETS[name]()
    left, right = [*case.files, None][:2]
    out = lcf.link(left, right, id="id", compare=case.compare, **options)
    return out, out.evaluate([case.truth[file["id"]] for file in case.files])


LEAST_F1 = {
    "union_army": 0.80,
    "fec": 0.925,
    "shiw": 0.45,
    "dblp_acm": 0.95,
    "chicago": 0.88,
    "patstat": 0.82,
    "cddb": 0.60,
    "febrl3": 0.999,
    "historical_50k": 0.954,
    "rldata500": 0.97,
    "households_20k": 0.98,
}


def test_f1_and_expected_false_links():
    shortfalls, ratios = {}, {}
    for name, least_f1 in LEAST_F1.items():
        out, quality = link_and_evaluate(name)
        assert out.fit.converged and out.fit.identified, name
        if quality.f1 < least_f1:
            shortfalls[name] = quality.f1
        # The truth of fec gives a new id to a person who runs for another office.
        if (false_links := quality.links - quality.true_links) > 50 and name != "fec":
            ratios[name] = out.errors["false_links"] / false_links
    assert not shortfalls
    assert sum(0.5 < ratio < 2 for ratio in ratios.values()) >= 0.75 * len(ratios), ratios
    assert min(ratios.values()) > 0.2, ratios


@pytest.mark.parametrize(
    ("name", "least_f1"), [("union_army", 0.83), ("fec", 0.96), ("shiw", 0.68), ("dblp_acm", 0.985)]
)
def test_files_declared_free_of_duplicates(name, least_f1):
    out, quality = link_and_evaluate(name, one_to_one=True)
    assert quality.f1 >= least_f1
    for side in ("left_id", "right_id"):
        assert out.links[side].is_unique
        assert out.pairs.groupby(side)["probability"].sum().max() < 1.02

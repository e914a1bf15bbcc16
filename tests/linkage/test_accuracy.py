"""Default settings on public files with known truth."""

import pytest

import lcformula as lcf
from tests.benchmarks.records import DATASETS


def linked(name, **options):
    case = DATASETS[name]()
    out = lcf.link(*[*case.files, None][:2], id="id", compare=case.compare, **options)
    return out, out.evaluate([case.truth[file["id"]] for file in case.files])


# The last number is how many times too high or too low the expected false links may be.
@pytest.mark.parametrize(
    ("name", "least", "factor"),
    [
        ("union_army", 0.80, 2),
        ("fec", 0.925, None),
        ("shiw", 0.45, 2),
        ("dblp_acm", 0.95, 2),
        ("chicago", 0.88, 2),
        ("patstat", 0.82, 5),
        ("cddb", 0.60, 2),
        ("febrl3", 0.999, 2),
        ("historical_50k", 0.954, 2),
        ("rldata500", 0.97, 2),
        ("households_20k", 0.98, 2),
    ],
)
def test_f1_and_expected_false_links(name, least, factor):
    out, found = linked(name)
    false = found.links - found.true_links
    assert found.f1 >= least
    assert false <= 50 or not factor or 1 / factor < out.errors["false_links"] / false < factor
    assert out.fit.converged and out.fit.identified


@pytest.mark.parametrize(
    ("name", "least"), [("union_army", 0.83), ("fec", 0.96), ("shiw", 0.68), ("dblp_acm", 0.985)]
)
def test_files_declared_free_of_duplicates(name, least):
    out, found = linked(name, one_to_one=True)
    assert found.f1 >= least
    for side in ("left_id", "right_id"):
        assert out.links[side].is_unique
        assert out.pairs.groupby(side)["probability"].sum().max() < 1.02

import pytest

import lcformula as lcf

TOTALS = [590_128, 14_665_148, 331_637, 732_897, 150_000, 150_000]


@pytest.mark.parametrize(("name", "pairs"), list(zip(lcf.datasets.NAMES, TOTALS, strict=True)))
def test_published_totals_and_credit(name, pairs):
    dataset = lcf.datasets.load(name)
    assert dataset.data["count"].sum() == pairs
    assert "Xu" in dataset.description
    assert ("recovered" in dataset.description) == (name == "cancer_lnsex")
    if not name.startswith("hospital"):
        assert dataset.review["reviewed_matches"].sum() / pairs == pytest.approx(
            dataset.prevalence, abs=1e-4
        )

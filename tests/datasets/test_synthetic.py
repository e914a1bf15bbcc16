import pytest

import lcformula as lcf


def test_people_are_seeded_and_have_what_makes_linkage_hard():
    records = lcf.datasets.people(20_000, seed=1)
    assert records.equals(lcf.datasets.people(20_000, seed=1))
    assert records["person"].nunique() == 16_000
    assert records["phone"].isna().mean() == pytest.approx(0.2, abs=0.02)
    complete = records.dropna()
    relatives = complete.merge(complete, on=["street", "zip", "last"]).query("person_x < person_y")
    assert len(relatives) > 5000
    assert 0.001 < (relatives["dob_x"] == relatives["dob_y"]).mean() < 0.02
    repeats = complete.merge(complete, on="person").query("id_x < id_y")
    assert 0.15 < (repeats["street_x"] != repeats["street_y"]).mean() < 0.35


@pytest.mark.parametrize("variations", [["zip_plus_4", "lost_zeros"], ["birth_year", "ages"]])
def test_variations_that_cannot_go_together(variations):
    with pytest.raises(lcf.DataError, match=f"The variation '{variations[1]}' needs"):
        lcf.datasets.people(100, variations=variations)

import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from lcformula.cli import main
from tests.linkage.test_comparisons import level_of
from tests.support import entities, link_set

ALIVE = "right.died >= left.seen"


@pytest.fixture(scope="module")
def files():
    """A cohort and a file of deaths, in which only a name and a year tell who is who."""
    people = lcf.datasets.people(12_000, duplicates=0.3, variations=["birth_year"])
    people = people[["id", "first", "last", "birth_year", "person"]]
    rng, start = np.random.default_rng(0), pd.Timestamp("2000-01-01")
    died = rng.integers(0, 9000, 12_000)[people["person"]]
    seen = died - rng.integers(0, 700, 12_000)
    cohort = people.assign(seen=start + pd.to_timedelta(seen, "D"))[:6000]
    deaths = people.assign(died=(start + pd.to_timedelta(died, "D")).strftime("%d %b %Y"))[6000:]
    return cohort, deaths


def test_a_death_before_the_last_contact_counts_against_a_pair(files):
    out = lcf.link(*files, id="id", compare={"alive": lcf.Conditions(ALIVE)})
    pairs = out.pairs.merge(files[0], left_on="left_id", right_on="id")
    pairs = pairs.merge(files[1], left_on="right_id", right_on="id")
    assert ((pairs["alive"] == ALIVE) == (pd.to_datetime(pairs["died"]) >= pairs["seen"])).all()
    assert out.fit.weights().loc[("alive", "otherwise"), "estimate"] < -5
    truth = list(map(entities, files))
    assert out.evaluate(truth).precision > lcf.link(*files, id="id").evaluate(truth).precision


def test_text_functions_saved_models_and_the_command_line_agree(files, tmp_path):
    soon = "0 <= right.died - left['seen'] <= 700"
    out = lcf.link(*files, id="id", compare={"timing": lcf.Conditions(soon, ALIVE, role="nobody")})
    functions = lcf.Conditions(
        lambda left, right: 0 <= (right["died"] - left["seen"]).days <= 700,
        lambda left, right: right["died"] >= left["seen"],
        left=["seen"],
        right=["died"],
        role="nobody",
    )
    by_function = lcf.link(*files, id="id", compare={"timing": functions})
    assert link_set(by_function) == link_set(out)
    with pytest.raises(lcf.DataError, match="same compare= again"):
        lcf.link(*files, id="id", model=by_function)
    reloaded = lcf.link(*files, id="id", model=lcf.read_json(out.fit.to_json()))
    assert reloaded.fit.linkage["compare"] == out.fit.linkage["compare"]
    assert len(link_set(reloaded) ^ link_set(out)) < 5

    paths = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    for file, path in zip(files, paths, strict=True):
        file.to_csv(path, index=False)
    options = ["--id", "id", "--conditions", f"timing:nobody={soon};{ALIVE}"]
    assert main(["link", *paths, *options, "--out", str(tmp_path / "out")]) == 0
    assert len(lcf.read_output(tmp_path / "out" / "links.csv")) == len(out.links)


def test_within_one_file_a_condition_must_hold_both_ways():
    records = pd.DataFrame(
        {
            "id": range(4),
            "first": "Ann",
            "seen": [1, 5, 9, 2],
            "died": [None, 6, None, None],
            "ward": "A",
        }
    )
    condition = f"{ALIVE} and left.ward == 'a' and abs(left.seen - right.seen) < 9"
    linker = lcf.Linker(records, id="id", compare={"x": lcf.Conditions(condition), "first": "text"})
    levels = [level_of(linker, *pair)[0] for pair in [(0, 1), (1, 0), (1, 2), (2, 1), (0, 3)]]
    assert levels == [condition, condition, "otherwise", "otherwise", None]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("right.died >=", "cannot be read"),
        ("right.dead > left.seen", "Did you mean 'died'"),
        ("right.died > left.first", "needs a date, and has a text"),
        ("right.died - left.seen", "not true or false"),
        ("left.first < right.first", "Text has no order"),
        ("left.seen.year > 2000", "cannot hold"),
        ("print(left.seen) > 0", "cannot hold"),
        ("1 < 2", "name no column"),
    ],
)
def test_slips_are_named(files, condition, message):
    with pytest.raises(lcf.DataError, match=message):
        lcf.Linker(*files, id="id", compare={"x": lcf.Conditions(condition)})

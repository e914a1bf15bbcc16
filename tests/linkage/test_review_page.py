"""The review page, in a real browser."""

import shutil

import pandas as pd
import pytest

import lcformula as lcf
from tests.support import entities, link_set

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("The review page is tested in Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser):
    """A browser tab, in which a page must raise no error and ask for nothing but its own file."""
    tab, events = browser.new_context(offline=True).new_page(), []
    tab.on("pageerror", lambda error: events.append(str(error)))
    tab.on("request", lambda request: events.append(request.url))
    yield tab
    assert all(event.startswith(("file:", "blob:")) for event in events)


def export_decisions(page, path):
    with page.expect_download() as download:
        page.keyboard.press("e")
    download.value.save_as(path)
    return path


def test_decisions_survive_a_reload_and_become_rulings(people, deduped, page, tmp_path):
    deduped.review_page(tmp_path / "review.html", deduped.links[:5], columns=["person"])
    page.goto((tmp_path / "review.html").as_uri())
    assert page.locator("table:visible").count() == 1
    assert "person" in page.locator("table:visible").inner_text()
    for key in ("y", "y", "ArrowLeft", "N", "u"):
        page.keyboard.press(key)
    page.reload()
    assert page.locator("#status").inner_text() == "Pair 4 of 5; 3 answered"
    page.get_by_role("button", name="Yes").click()
    path = export_decisions(page, tmp_path / "rulings.csv")
    assert lcf.read_table(path)["match"].fillna("").tolist() == ["yes", "no", "", "yes", ""]
    refused = tuple(deduped.links.iloc[1][:2])
    assert refused not in link_set(lcf.dedupe(people, id="id", rulings=path))


def test_a_sample_keeps_its_design(people, deduped, page, tmp_path):
    sample, truth = deduped.review_sample(40), entities(people)
    sample["match"] = truth[sample["left_id"]].array == truth[sample["right_id"]].array
    deduped.review_page(tmp_path / "sample.html", sample)
    page.goto((tmp_path / "sample.html").as_uri())
    page.keyboard.type("".join("ny"[is_match] for is_match in sample["match"]))
    evaluation = deduped.evaluate(export_decisions(page, tmp_path / "rulings.csv"))
    pd.testing.assert_frame_equal(evaluation.metrics, deduped.evaluate(sample).metrics)


def test_text_stays_text_and_differences_are_marked(people, page, tmp_path):
    ids, markup = ['=1+1,"x"', "</script>\n<b>"], "<img src=x onerror=alert(1)>"
    pair = (
        people.dropna()[:1]
        .sample(2, replace=True)
        .assign(id=ids, first=["Joanna", "JOHANNA"], street=markup)
    )
    records = pd.concat([pair, people[:1500].astype({"id": str})])
    out = lcf.dedupe(records, id="id")
    out.review_page(tmp_path / "odd.html", pd.DataFrame({"left_id": ids[:1], "right_id": ids[1:]}))
    page.goto((tmp_path / "odd.html").as_uri())
    assert page.locator("mark").all_inner_texts() == ["H"]
    assert markup in page.locator("table").inner_text()
    page.keyboard.press("n")
    path = export_decisions(page, tmp_path / "rulings.csv")
    assert "\"'=1+1" in path.read_text(encoding="utf-8")
    assert lcf.dedupe(records, id="id", rulings=path).rulings.iloc[0].tolist() == [*ids, "no"]


def test_the_page_is_written_only_on_request(deduped, tmp_path):
    deduped.save(tmp_path)
    assert [path.name for path in tmp_path.glob("*.html")] == ["report.html"]
    deduped.review_page(tmp_path / "doubts.html", 7)
    assert (tmp_path / "doubts.html").read_text(encoding="utf-8").count("<table") == 7

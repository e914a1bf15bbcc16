import csv
import io

import pytest

from tests.support import fit, table_t

ODD = "<b>&_%{x}"


@pytest.fixture(scope="module")
def odd_fit():
    return fit(
        f'Q("{ODD}"):Q("=1+1") | M', table_t().rename(columns={"a": ODD, "b": "=1+1", "c": "$\\x$"})
    )


def test_the_summary_leads_with_what_people_report(ssn_fit):
    text = str(ssn_fit.summary())
    places = [
        text.index(part)
        for part in ("0.8588 [0.8543, 0.8633]", "2,956.77 on 19 df", "0.5082", "Coefficients")
    ]
    assert places == sorted(places)
    assert "2,440,401.47" in text


def test_names_stay_text_in_html(odd_fit):
    for page in (odd_fit.summary().as_html(), odd_fit._repr_html_(), odd_fit.report()):
        assert "<b>" not in page
        assert "&lt;b&gt;&amp;_%{x}" in page


def test_names_stay_text_in_latex(odd_fit):
    latex = odd_fit.summary().as_latex()
    assert r"\textless{}b\textgreater{}\&\_\%\{x\}" in latex
    assert r"\$\textbackslash{}x\$" in latex
    assert ODD not in latex


def test_names_stay_text_in_spreadsheets(odd_fit):
    cells = {cell for row in csv.reader(io.StringIO(odd_fit.summary().as_csv())) for cell in row}
    assert {"'=1+1", ODD, "-2.1972"} <= cells
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)

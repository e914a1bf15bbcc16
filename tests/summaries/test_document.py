import csv
import io

import pytest

from tests.support import fit, table_t

MARKUP = "<b>&_%{x}"


@pytest.fixture(scope="module")
def awkward_fit():
    """A fit whose field names mean something in HTML, in LaTeX or in a spreadsheet."""
    table = table_t().rename(columns={"a": MARKUP, "b": "=1+1", "c": "$\\x$"})
    return fit(f'Q("{MARKUP}"):Q("=1+1") | M', table)


def test_the_summary_leads_with_what_people_report(ssn_fit):
    text = str(ssn_fit.summary())
    positions = [
        text.index(part)
        for part in ("0.8588 [0.8543, 0.8633]", "2,956.77 on 19 df", "0.5082", "Coefficients")
    ]
    assert positions == sorted(positions)
    assert "2,440,401.47" in text


def test_names_stay_text_in_html(awkward_fit):
    for page in (awkward_fit.summary().as_html(), awkward_fit._repr_html_(), awkward_fit.report()):
        assert "<b>" not in page
        assert "&lt;b&gt;&amp;_%{x}" in page


def test_names_stay_text_in_latex(awkward_fit):
    latex = awkward_fit.summary().as_latex()
    assert r"\textless{}b\textgreater{}\&\_\%\{x\}" in latex
    assert r"\$\textbackslash{}x\$" in latex
    assert MARKUP not in latex


def test_names_stay_text_in_spreadsheets(awkward_fit):
    cells = {
        cell for row in csv.reader(io.StringIO(awkward_fit.summary().as_csv())) for cell in row
    }
    assert {"'=1+1", MARKUP, "-2.1972"} <= cells
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)

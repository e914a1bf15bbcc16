import numpy as np
import pytest

import lcformula as lcf
from tests.benchmarks.selection import independent_table, planted_table
from tests.support import table_t


def select(table, formula="1", **options):
    return lcf.select(lcf.lca(formula, table, freq_weights="count"), **options)


@pytest.mark.parametrize("name", lcf.datasets.NAMES)
def test_prevalence_on_the_papers_tables(name):
    dataset = lcf.datasets.load(name)
    res = select(dataset.data)
    assert res.prevalence == pytest.approx(
        dataset.prevalence, abs=0.12 if name == "hospital_ssn" else 0.005
    )
    assert res.identified
    assert res.path["prevalence"].iloc[-1] == res.prevalence
    assert res.path["formula"].iloc[-1] == res.model.formula


def test_nothing_is_added_under_independence():
    assert sum(len(select(independent_table(seed)).path) == 1 for seed in range(20)) >= 19


def test_planted_terms_are_found():
    successes = 0
    for seed in range(10):
        table, terms = planted_table(seed)
        formula = select(table).model.formula
        successes += all(term in formula for term in terms)
    assert successes >= 9


def test_a_copied_field_is_freed_in_both_classes():
    res = select(table_t().assign(e=lambda t: t["d"]))
    assert res.model.formula == "(d:e | M==0) + (d:e | M==1)"
    assert res.prevalence == pytest.approx(0.1)


def test_the_given_formula_is_kept():
    res = select(lcf.datasets.load("hospital_ssn").data, "zip:tel | M", max_terms=1)
    assert res.model.formula.startswith("(zip:tel | M) + (")
    assert len(res.path) == 2


def weighted_formula(loadings, size, seed):
    rows = lcf.Scenario(0.4, [0.8] * 5, [0.15] * 5, loadings).simulate(size, seed=seed)
    weights = np.random.default_rng(seed).lognormal(0, 1, size)
    return lcf.select(lcf.lca("1", rows.assign(w=weights), weights="w")).model.formula


def test_survey_weights_bring_no_false_terms():
    assert sum(weighted_formula({}, 600, seed) != "1" for seed in range(20)) <= 1


def test_a_true_term_is_found_under_survey_weights():
    assert weighted_formula({1: {"y1": 1.5, "y2": 1.5}}, 8000, 0) == "(y1:y2 | M==1)"

"""Fit the patterns of a linkage, with priors and a start that say what a match looks like."""

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.starts import set_margins
from lcformula.estimation.structure import Structure, build_structure
from lcformula.exceptions import quietly, warn
from lcformula.formula.description import describe
from lcformula.linkage.model.households import default_formulas, has_households
from lcformula.linkage.schema.schema import Schema
from lcformula.model import LatentClassModel
from lcformula.patterns.table import PatternTable
from lcformula.results.fitted import LatentClassResults

_RIDGE = 0.02
# A match is expected to agree exactly about 20 times as often as it differs outright.
_EXACT_LOG_ODDS = 3.0
# The centre and precision of the log odds that two relatives are twins.
_TWINS = (-4.6, 1.0)
_WEAK, _FIRM = 0.3, 1e7


def fit_records(
    table: PatternTable, schema: Schema, formula: str | None, seed: int
) -> LatentClassResults:
    """Fit ``formula``, or else the richest default whose subclass looks like households."""
    formulas = default_formulas(schema, table) if formula is None else [formula]
    with quietly():
        for precision in (_WEAK, _FIRM):
            for text in formulas:
                fit = _fit(table, schema, text, precision, seed)
                if text == formulas[-1] or has_households(fit, schema):
                    break
            if _looks_like_matches(fit, schema):
                break
    for category, message in fit.findings:
        warn(message, category)
    return fit


def _fit(
    table: PatternTable, schema: Schema, formula: str, precision: float, seed: int
) -> LatentClassResults:
    description = describe(formula, [*table.names, *table.ignored])
    structure = build_structure(description, table.fields)
    penalty = Penalty(
        _RIDGE, _match_priors(structure, schema, precision) | _twin_priors(structure, schema)
    )
    model = LatentClassModel(table, description, penalty=penalty)
    return model.fit(_start(model, schema), seed=seed, maxiter=150)


def _typical_match(size: int) -> Array:
    odds = np.exp(np.append(np.zeros(size - 1), _EXACT_LOG_ODDS))
    return odds / odds.sum()


def _match_priors(
    structure: Structure, schema: Schema, precision: float
) -> dict[str, tuple[float, float]]:
    """Priors that say what a match is. Without them a file with few duplicates defines no class."""
    given = schema.of_kind("given_name")
    stands_alone = bool(structure.shares(0)) and not schema.of_kind("date", "identifier")
    centres = np.zeros((1, len(structure.parameters)))
    priors: dict[str, tuple[float, float]] = {}
    for factor in next(c for c in structure.components if c.klass == 1).factors:
        set_margins(centres, factor, [_typical_match(size)[None] for size in factor.shape])
        # With no other personal field, matches whose given names differ look just like relatives.
        is_lone = stands_alone and [structure.fields[j].name for j in factor.fields] == given
        own = _FIRM if is_lone else precision
        held = factor.params if own == _FIRM else sum(factor.main_params, ())
        priors |= {structure.names[i]: (float(centres[0, i]), own) for i in held}
    return priors


def _twin_priors(structure: Structure, schema: Schema) -> dict[str, tuple[float, float]]:
    """About one pair of relatives in a hundred are twins. A small file hardly shows how many."""
    dates = schema.of_kind("date")[:1]
    subclasses = [c for c in structure.components if c.klass == 0 and c.share is not None]
    main = structure.components[0].factors
    own = [factor for c in subclasses for factor in c.factors if factor not in main]
    births = [f for f in own if [structure.fields[j].name for j in f.fields] == dates]
    return {structure.names[factor.params[-1]]: _TWINS for factor in births}


def _start(model: LatentClassModel, schema: Schema) -> Array:
    """Non-matches like all pairs, typical matches, and relatives who agree on what they share."""
    table, structure = model.table, model.structure
    weights = table.counts / table.inclusion
    overall = [
        np.bincount(codes + 1, weights, field.size + 1)[1:] + 0.5
        for field, codes in zip(table.fields, table.codes.T, strict=True)
    ]
    overall = [tally / tally.sum() for tally in overall]
    typical = [_typical_match(field.size) for field in table.fields]
    evidence = sum(
        np.append(np.log(m / u), 0)[codes]
        for m, u, codes in zip(typical, overall, table.codes.T, strict=True)
    )
    prevalence = max(table.counts[evidence > np.log(weights.sum() / 100)].sum(), 1) / weights.sum()
    params = np.zeros((1, model.nparams))
    params[0, structure.with_role("class", "share")] = np.log(min(prevalence, 0.5))
    params[0, structure.with_role("loading")] = 0.5
    personal = schema.of_kind("given_name", "date", "sex", "identifier")
    relatives = [
        u if name in personal else m
        for name, m, u in zip(table.names, typical, overall, strict=True)
    ]
    # Main components come last, since they settle the factors that a subclass shares with them.
    for component in sorted(structure.components, key=lambda component: component.share is None):
        is_main = component.share is None
        margins = (
            (overall if is_main else relatives)
            if component.klass == 0
            else typical
            if is_main
            else overall
        )
        for factor in component.factors:
            set_margins(params, factor, [margins[j][None] for j in factor.fields])
    for name, (centre, _) in _twin_priors(structure, schema).items():
        params[0, structure.names.index(name)] = centre
    return params[0]


def _looks_like_matches(fit: LatentClassResults, schema: Schema) -> bool:
    """Whether M==1 mostly agrees on what belongs to a person, and so is not relatives or misfit."""
    if not fit.has_second_class:
        return True
    names = fit.model.table.names
    personal = [
        name
        for kind in ("given_name", "date")
        for name in schema.of_kind(kind)[:1]
        if name in names
    ]
    return bool(fit.m.mean() > 0.4 and (fit.m[personal] > 0.25).all())

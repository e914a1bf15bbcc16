"""The default model of a linkage: its formula, its priors and its start."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from lcformula._typing import Array
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.starts import set_margins
from lcformula.estimation.structure import Structure, build_structure
from lcformula.exceptions import quietly, warn
from lcformula.formula.description import describe
from lcformula.formula.syntax import quote
from lcformula.linkage.layout import HOME_KINDS, Layout
from lcformula.model import LatentClassModel
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable, Rows
from lcformula.results.fitted import LatentClassResults

_MOST_HOME_FIELDS = 4
_RIDGE = 0.02
# A match is expected to agree exactly about 20 times as often as it differs outright.
_EXACT_LOG_ODDS = 3.0
_TWINS = (-4.6, 1.0)
_FEWEST_RELATIVES = 5
_WEAK, _FIRM = 0.3, 1e7
# Relatives seldom share a birth date or a given name. A subclass that does holds matches.
_MOST_SHARED_AMONG_RELATIVES = {"date": 0.15, "given_name": 0.25}


def default_formulas(layout: Layout, names: list[str]) -> Iterator[str]:
    """Formulas to try, the richest first, on the fields among ``names``."""

    def of(*kinds: str) -> list[str]:
        return [quote(name) for name in layout.of_kind(*kinds) if name in names]

    home, given, dates = of(*HOME_KINDS)[:_MOST_HOME_FIELDS], of("given_name")[:1], of("date")
    shared = of("surname", *HOME_KINDS, "email")
    # Relatives and matches differ only in personal fields, and it takes two to tell them apart
    # freely. With one, relatives must behave on it as strangers do.
    is_free = bool(given and (dates or of("identifier")))
    # Given names go with sex, with email addresses, and through language with surnames.
    companions = [
        name for kind in ("sex", *("surname", "email") * is_free) for name in of(kind)[:1]
    ]
    companions = companions if given else []
    groups = len(names) - max(len(home) - 1, 0) - len(companions)
    if groups < 3:
        groups, companions = (
            groups + len(set(companions) - set(of("sex"))),
            of("sex")[:1] * len(given),
        )
    terms = [f"(({' + '.join(home)})**2 | M)"] if len(home) > 1 else []
    if companions:
        terms.append(f"({' + '.join(f'{given[0]}:{other}' for other in companions)} | M==0)")
    if of("address", "postcode", "phone") and len(shared) > 1 and groups >= 3:
        relatives = shared + of("given_name", "sex") * is_free
        for named in dict.fromkeys([(*relatives, *dates * is_free), tuple(relatives)]):
            if len(named) < len(names) or is_free:
                yield " + ".join([f"(subclass({', '.join(named)}) | M==0)", *terms])
    yield " + ".join(terms) or "1"


def fit_records(
    table: PatternTable, layout: Layout, formula: str | None, seed: int
) -> LatentClassResults:
    """Fit ``formula``, or else the richest default whose subclass looks like households."""
    formulas = [formula] if formula is not None else list(default_formulas(layout, table.names))
    if len(formulas) > 1 and not _shows_relatives(table, layout):
        formulas = formulas[-1:]
    with quietly():
        for precision in (_WEAK, _FIRM):
            for text in formulas:
                fit = _fit(table, layout, text, precision, seed)
                if text == formulas[-1] or _has_households(fit, layout):
                    break
            if _looks_like_matches(fit, layout):
                break
    for category, message in fit.findings:
        warn(message, category)
    return fit


def _fit(
    table: PatternTable, layout: Layout, formula: str, precision: float, seed: int
) -> LatentClassResults:
    description = describe(formula, [*table.names, *table.ignored])
    structure = build_structure(description, table.fields)
    penalty = Penalty(
        _RIDGE, _match_priors(structure, layout, precision) | _twin_priors(structure, layout)
    )
    model = LatentClassModel(table, description, penalty=penalty)
    return model.fit(_start(model, layout), seed=seed, maxiter=150)


def _typical_match(size: int) -> Array:
    odds = np.exp(np.append(np.zeros(size - 1), _EXACT_LOG_ODDS))
    return odds / odds.sum()


def _match_priors(
    structure: Structure, layout: Layout, precision: float
) -> dict[str, tuple[float, float]]:
    """Priors that say what a match is. Without them a file with few duplicates defines no class."""
    given = layout.of_kind("given_name")
    stands_alone = bool(structure.shares(0)) and not layout.of_kind("date", "identifier")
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


def _twin_priors(structure: Structure, layout: Layout) -> dict[str, tuple[float, float]]:
    """About one pair of relatives in a hundred are twins. A small file hardly shows how many."""
    dates = layout.of_kind("date")[:1]
    subclasses = [c for c in structure.components if c.klass == 0 and c.share is not None]
    main = structure.components[0].factors
    own = [factor for c in subclasses for factor in c.factors if factor not in main]
    births = [f for f in own if [structure.fields[j].name for j in f.fields] == dates]
    return {structure.names[factor.params[-1]]: _TWINS for factor in births}


def _start(model: LatentClassModel, layout: Layout) -> Array:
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
    personal = layout.of_kind("given_name", "date", "sex", "identifier")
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
    for name, (centre, _) in _twin_priors(structure, layout).items():
        params[0, structure.names.index(name)] = centre
    return params[0]


def _agreement_by_component(fit: LatentClassResults, names: list[str]) -> Array:
    """P(top level | component) for some fields: (components, fields)."""
    table = fit.model.table
    codes = np.full((len(names) + 1, len(table.fields)), MISSING)
    for row, name in enumerate(names):
        place = table.names.index(name)
        codes[row, place] = table.fields[place].top
    joint = fit.estimate.component_log_joint(Rows(codes))
    return np.exp(joint[:, :-1] - joint[:, -1:])


def _has_households(fit: LatentClassResults, layout: Layout) -> bool:
    """Whether the subclass is there, is identified, and is neither matches nor mere neighbours."""
    estimate = fit.estimate
    size = estimate.class_sizes[0] * expit(estimate.params[estimate.structure.shares(0)[0]])
    if (
        size < _FEWEST_RELATIVES
        or not fit.converged
        or (fit.has_second_class and not fit.identified)
    ):
        return False
    names = fit.model.table.names
    agreement = dict(zip(names, _agreement_by_component(fit, names)[1], strict=True))

    def most(*kinds: str) -> float:
        return max(
            (agreement[name] for name in layout.of_kind(*kinds) if name in agreement),
            default=np.nan,
        )

    is_personal = any(most(kind) > limit for kind, limit in _MOST_SHARED_AMONG_RELATIVES.items())
    return bool(most(*HOME_KINDS) > 0.5 and not most("surname") < 0.2 and not is_personal)


def _shows_relatives(table: PatternTable, layout: Layout) -> bool:
    """Whether the counts leave room for households, which take far longer to fit than to rule out.

    Among pairs with the same surname and home, errors in matches make the given name and the birth
    date differ more or less independently. Relatives make both differ at once.
    """
    given, date, surname, homes = (
        [table.names.index(name) for name in layout.of_kind(*kinds) if name in table.names]
        for kinds in (["given_name"], ["date"], ["surname"], ["address", "postcode", "phone"])
    )
    if not (given and date and homes):
        return True
    agrees = table.codes == [field.top for field in table.fields]
    at_home = agrees[:, homes].sum(axis=1) >= min(len(homes), 2)
    at_home &= agrees[:, surname[:1]].all(axis=1) & (table.codes[:, [given[0], date[0]]] >= 0).all(
        axis=1
    )
    differs = table.codes[at_home][:, [given[0], date[0]]] <= 1
    neither, date_only, given_only, both = np.bincount(differs @ [2, 1], table.counts[at_home], 4)
    in_excess = both > neither / 4 or both * neither > 4 * date_only * given_only
    return bool(both >= _FEWEST_RELATIVES and in_excess)


def _looks_like_matches(fit: LatentClassResults, layout: Layout) -> bool:
    """Whether M==1 mostly agrees on what belongs to a person, and so is not relatives or misfit."""
    if not fit.has_second_class:
        return True
    names = fit.model.table.names
    personal = [
        name
        for kind in ("given_name", "date")
        for name in layout.of_kind(kind)[:1]
        if name in names
    ]
    return bool(fit.m.mean() > 0.4 and (fit.m[personal] > 0.25).all())

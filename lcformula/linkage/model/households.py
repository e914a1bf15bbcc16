"""The default formula for records, and whether the data bear its households out."""

import numpy as np
from scipy.special import expit

from lcformula._typing import Array
from lcformula.formula.syntax import quote
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable, Rows
from lcformula.results.fitted import LatentClassResults

_HOME_KINDS = ("address", "postcode", "place", "phone")
_MOST_HOME_FIELDS = 4
_FEWEST_RELATIVES = 5
_FEWEST_GROUPS = 3
# Relatives seldom share a birth date or a given name. A subclass that does holds matches.
_MOST_SHARED_AMONG_RELATIVES = {"date": 0.15, "given_name": 0.25}


def default_formulas(schema: Schema, table: PatternTable) -> list[str]:
    """Formulas to try, the richest first. The last has no subclass."""

    def of(*kinds: str) -> list[str]:
        return [quote(name) for name in schema.of_kind(*kinds) if name in table.names]

    home, given = of(*_HOME_KINDS)[:_MOST_HOME_FIELDS], of("given_name")[:1]
    # Relatives and matches differ only in personal fields, and it takes two to tell them apart
    # freely. With one, relatives must behave on it as strangers do.
    is_free = bool(given and of("date", "identifier"))
    # Given names go with sex, with email addresses, and through language with surnames.
    companions = of("sex")[:1] if given else []
    groups = len(table.fields) - len(home[1:]) - len(companions)
    further = of("surname")[:1] + of("email")[:1]
    if is_free and groups - len(further) >= _FEWEST_GROUPS:
        companions += further

    terms = []
    if len(home) > 1:
        terms.append(f"(({' + '.join(home)})**2 | M)")
    if companions:
        terms.append(f"({' + '.join(f'{given[0]}:{other}' for other in companions)} | M==0)")

    shared, subclasses = of("surname", *_HOME_KINDS, "email"), []
    has_homes = of("address", "postcode", "phone") and len(shared) > 1
    if has_homes and groups >= _FEWEST_GROUPS and _shows_relatives(table, schema):
        relatives = shared + of("given_name", "sex")
        subclasses = [relatives + of("date"), relatives] if is_free else [shared]
    rich = [" + ".join([f"(subclass({', '.join(named)}) | M==0)", *terms]) for named in subclasses]
    return [*dict.fromkeys(rich), " + ".join(terms) or "1"]


def _agreement_by_component(fit: LatentClassResults, names: list[str]) -> Array:
    """P(top level | component) for some fields: (components, fields)."""
    table = fit.model.table
    codes = np.full((len(names) + 1, len(table.fields)), MISSING)
    for row, name in enumerate(names):
        place = table.names.index(name)
        codes[row, place] = table.fields[place].top
    joint = fit.estimate.component_log_joint(Rows(codes))
    return np.exp(joint[:, :-1] - joint[:, -1:])


def has_households(fit: LatentClassResults, schema: Schema) -> bool:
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
            (agreement[name] for name in schema.of_kind(*kinds) if name in agreement),
            default=np.nan,
        )

    is_personal = any(most(kind) > limit for kind, limit in _MOST_SHARED_AMONG_RELATIVES.items())
    return bool(most(*_HOME_KINDS) > 0.5 and not most("surname") < 0.2 and not is_personal)


def _shows_relatives(table: PatternTable, schema: Schema) -> bool:
    """Whether the counts leave room for households, which take far longer to fit than to rule out.

    Among pairs with the same surname and home, errors in matches make the given name and the birth
    date differ more or less independently. Relatives make both differ at once.
    """
    given, date, surname, homes = (
        [table.names.index(name) for name in schema.of_kind(*kinds) if name in table.names]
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

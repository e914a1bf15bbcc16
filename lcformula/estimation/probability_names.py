"""The names by which users refer to probabilities, as in ``fixed=`` and ``priors=``."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeVar

from lcformula.estimation.odds import ClassLevel, all_levels, class_share
from lcformula.estimation.structure import Structure
from lcformula.exceptions import DataError, suggestion

PREVALENCE = class_share(1)

_Meaning = TypeVar("_Meaning")


class NamedProbability(NamedTuple):
    """The probability of a level, or its complement, as a specificity is the complement of u."""

    level: ClassLevel
    is_complement: bool = False

    @property
    def sign(self) -> int:
        """The factor that turns the level's log odds into this probability's."""
        return -1 if self.is_complement else 1


def probability_names(structure: Structure) -> dict[str, NamedProbability]:
    """Every probability by name. With groups, each also has names like ``prevalence[site=a]``."""
    names = _overall_names(structure)
    if structure.group is None:
        return names
    group_field = structure.fields[structure.group]
    for name, (level, is_complement) in list(names.items()):
        for group, label in enumerate(group_field.levels):
            in_group = NamedProbability(level._replace(group=group), is_complement)
            names[f"{name}[{group_field.name}={label}]"] = in_group
    return names


def _overall_names(structure: Structure) -> dict[str, NamedProbability]:
    names = {}
    if structure.classes > 1:
        names["prevalence"] = NamedProbability(PREVALENCE)
        for klass in range(structure.classes):
            names[f"P(M=={klass})"] = NamedProbability(class_share(klass))
    for level in all_levels(structure):
        field, probability = structure.fields[level.field], NamedProbability(level)
        if field.is_group:
            continue
        if structure.classes == 2 and field.ordered and level.level == field.top:
            if level.klass == 1:
                names[f"m({field.name})"] = names[f"sensitivity({field.name})"] = probability
            else:
                names[f"u({field.name})"] = probability
                names[f"specificity({field.name})"] = NamedProbability(level, is_complement=True)
        names[f"P({field.name}=={field.levels[level.level]} | M=={level.klass})"] = probability
    return names


def look_up(name: str, meanings: Mapping[str, _Meaning], option: str) -> _Meaning:
    """What a name means. If it is unknown, the error blames ``option`` and suggests others."""
    if name not in meanings:
        raise DataError(
            f"{option} names {name!r}, which is not known. {suggestion(name, meanings)}"
        )
    return meanings[name]


def find_probabilities(
    names: Collection[str], structure: Structure, option: str
) -> list[NamedProbability]:
    """The probability of each name that the user gave to ``option``, such as ``"priors="``."""
    if not names:
        return []
    meanings = probability_names(structure)
    return [look_up(name, meanings, option) for name in names]

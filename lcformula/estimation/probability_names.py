"""The names by which users mean probabilities, as in ``fixed=`` and ``priors=``."""

from collections.abc import Collection
from typing import NamedTuple

from lcformula.estimation.odds import SHARE, ClassLevel, all_levels
from lcformula.estimation.structure import Structure
from lcformula.exceptions import DataError, suggestion

PREVALENCE = ClassLevel(1, SHARE, 0)


class NamedProbability(NamedTuple):
    """The probability of a level, or else its complement."""

    level: ClassLevel
    is_complement: bool = False

    @property
    def sign(self) -> int:
        """Of its log odds against the level's."""
        return -1 if self.is_complement else 1


def probability_names(structure: Structure) -> dict[str, NamedProbability]:
    """Every name. With groups, each also has a form such as ``prevalence[site=a]``."""
    names = {"prevalence": NamedProbability(PREVALENCE)} if structure.classes > 1 else {}
    for klass in range(structure.classes * (structure.classes > 1)):
        names[f"P(M=={klass})"] = NamedProbability(ClassLevel(klass, SHARE, 0))
    for level in all_levels(structure):
        field = structure.fields[level.field]
        if field.is_group:
            continue
        if structure.classes == 2 and field.ordered and level.level == field.top:
            linkage, medical = ("m", "sensitivity") if level.klass else ("u", "specificity")
            names[f"{linkage}({field.name})"] = NamedProbability(level)
            names[f"{medical}({field.name})"] = NamedProbability(level, not level.klass)
        names[f"P({field.name}=={field.levels[level.level]} | M=={level.klass})"] = (
            NamedProbability(level)
        )
    if structure.group is None:
        return names
    groups = structure.fields[structure.group]
    return names | {
        f"{name}[{groups.name}={label}]": named._replace(level=named.level._replace(group=number))
        for name, named in names.items()
        for number, label in enumerate(groups.levels)
    }


def find_probabilities(
    wanted: Collection[str], structure: Structure, option: str
) -> list[NamedProbability]:
    names = probability_names(structure) if wanted else {}
    for name in (name for name in wanted if name not in names):
        raise DataError(f"{option} names {name!r}, which is not known. {suggestion(name, names)}")
    return [names[name] for name in wanted]

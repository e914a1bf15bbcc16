"""The parts that a structure is made of: parameters, factors and components."""

import dataclasses
from dataclasses import dataclass
from itertools import accumulate, pairwise

from lcformula._typing import Array


@dataclass(frozen=True)
class Parameter:
    """One coefficient of a model.

    Attributes
    ----------
    label : str
        Its name without the class, such as ``"zip[T.2]"``.
    klass : int or None
        The class that it belongs to, or None if all classes share it.
    role : {"class", "share", "main", "interaction", "threshold", "loading"}
        "class" is a coefficient of class membership, and "share" the log odds of a component
        within its class. The next two are log-linear, and the last two belong to a probit.
    term : str
        The term of the formula that it comes from, such as ``"zip"``.
    """

    label: str
    klass: int | None
    role: str
    term: str = dataclasses.field(compare=False)

    @property
    def name(self) -> str:
        """The name in ``params``, such as ``"zip[T.2] | M==1"``."""
        return self._with_class(self.label)

    @property
    def term_name(self) -> str:
        """The name of its term, such as ``"zip | M==1"``."""
        return self._with_class(self.term)

    def _with_class(self, text: str) -> str:
        if self.role == "class":
            return f"logit(M=={self.klass})" + (f":{text}" if text else "")
        return text if self.klass is None else f"{text} | M=={self.klass}"


@dataclass(frozen=True)
class Factor:
    """The joint distribution of a group of fields, either log-linear or a probit.

    Attributes
    ----------
    fields : tuple of int
        The indices of its fields.
    shape : tuple of int
        The number of levels of each.
    params : tuple of int
        The indices of its parameters. The main effects or thresholds come first, field by field.
    design : (cells, parameters) array or None
        The log-linear design over all patterns of its fields. A probit has none.
    """

    fields: tuple[int, ...]
    shape: tuple[int, ...]
    params: tuple[int, ...]
    design: Array | None = dataclasses.field(compare=False, default=None)

    @property
    def is_probit(self) -> bool:
        return self.design is None

    @property
    def main_params(self) -> list[tuple[int, ...]]:
        """The indices of the main effects or thresholds of each field."""
        bounds = accumulate((size - 1 for size in self.shape), initial=0)
        return [self.params[start:end] for start, end in pairwise(bounds)]

    @property
    def dependence_params(self) -> tuple[int, ...]:
        """The indices of the interactions or loadings."""
        return self.params[sum(self.shape) - len(self.shape) :]

    @property
    def field_loadings(self) -> tuple[int, ...]:
        """The index of each field's loading in a probit. With ``equal=True`` all are the same."""
        loadings = self.dependence_params
        return loadings * len(self.fields) if len(loadings) == 1 else loadings


@dataclass(frozen=True)
class Component:
    """A part of a class: a product of ``factors``, or a point mass on one ``pattern``.

    ``share`` is the index of the parameter for its log odds against the first component of its
    class. The first component has none.
    """

    klass: int
    label: str = ""
    factors: tuple[Factor, ...] = ()
    pattern: tuple[int, ...] | None = None
    share: int | None = None

    @property
    def is_point_mass(self) -> bool:
        return self.pattern is not None

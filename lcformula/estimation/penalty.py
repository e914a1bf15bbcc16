"""Priors, as a penalty on the log-likelihood."""

from dataclasses import dataclass, field

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.structure import Structure


@dataclass(frozen=True)
class Penalty:
    """The priors of a fit: normal ones on parameters, and Beta ones on probabilities.

    A normal prior takes ``precision * (parameter - centre) ** 2 / 2`` from the log-likelihood.

    Attributes
    ----------
    ridge : float
        The precision of a prior with centre 0 on every parameter. The log odds of classes and
        components are exempt, because their shares can rightly be tiny.
    priors : dict
        By parameter name, a centre and a precision that replace the ridge's.
    beta : dict
        By the name of a probability, the two shapes of a Beta prior. These add to the others.
    """

    ridge: float = 0.0
    priors: dict[str, tuple[float, float]] = field(default_factory=dict)
    beta: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        """Whether there is any normal prior."""
        return bool(self.ridge or self.priors)

    def centres_and_precisions(self, structure: Structure) -> tuple[Array, Array]:
        """The normal prior of each parameter. A precision of 0 stands for none."""
        centres, precisions = np.zeros((2, len(structure.parameters)))
        if self.ridge:
            precisions[:] = self.ridge
            precisions[structure.with_role("class", "share")] = 0
        for i, name in enumerate(structure.names):
            if name in self.priors:
                centres[i], precisions[i] = self.priors[name]
        return centres, precisions

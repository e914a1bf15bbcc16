"""Priors, as a penalty on the log-likelihood."""

from dataclasses import dataclass, field

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.structure import Structure


@dataclass(frozen=True)
class Penalty:
    """Half of precision times squared distance from a centre, summed over the parameters.

    Attributes
    ----------
    ridge : float
        The precision about 0 of every coefficient. Shares have none: they are rightly tiny.
    priors : dict
        By parameter name, a centre and a precision in place of those.
    beta : dict
        By the name of a probability, the two shapes of a Beta prior. These come on top.
    """

    ridge: float = 0.0
    priors: dict[str, tuple[float, float]] = field(default_factory=dict)
    beta: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.ridge or self.priors)

    def arrays(self, structure: Structure) -> Array:
        """Each parameter's centre, and its precision."""
        arrays = np.zeros((2, len(structure.parameters)))
        if self.ridge:
            arrays[1] = [
                self.ridge * (p.role not in ("class", "share")) for p in structure.parameters
            ]
        for place, name in enumerate(structure.names):
            if name in self.priors:
                arrays[:, place] = self.priors[name]
        return arrays

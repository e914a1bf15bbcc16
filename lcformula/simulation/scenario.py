"""A two-class population, stated by its prevalence, m, u and dependence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit

from lcformula.estimation.estimate import Estimate
from lcformula.estimation.fixed import FixedValues
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.sampling import can_list, pattern_space
from lcformula.estimation.stated import ByField, by_field, stated_params
from lcformula.estimation.structure import build_structure
from lcformula.exceptions import DataError, LimitError, check_choice
from lcformula.formula.description import describe
from lcformula.formula.syntax import quote
from lcformula.patterns.fields import Field, decode_patterns
from lcformula.patterns.table import PatternTable
from lcformula.results.prediction import simulate


@dataclass(frozen=True)
class Scenario:
    """Binary fields under the paper's model: random effects and point masses, both optional.

    Parameters
    ----------
    prevalence : float
    m, u : dict or list
        Each field's marginal chance of agreeing, point masses included. The fields of a list are
        named y1, y2 and so on.
    loadings : dict, optional
        By class, each dependent field's loading: ``{1: {"zip": 1.0, "tel": 2.0}}``.
    shares : dict, optional
        By class, the share that always agrees (1) or never does (0): ``{1: 0.05, 0: 0.2}``.
    """

    prevalence: float
    m: ByField
    u: ByField
    loadings: Mapping[int, Mapping[str, float]] = field(default_factory=dict)
    shares: Mapping[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for klass in [*self.loadings, *self.shares]:
            check_choice("class", klass, (0, 1))
        if not all(0 <= share < 1 for share in self.shares.values()):
            raise DataError("Each of shares must be at least 0 and below 1.")
        if not self.truth.params.size:
            raise DataError("A scenario needs fields.")

    @property
    def fields(self) -> list[str]:
        if hasattr(self.m, "keys"):
            return list(self.m.keys())
        if np.ndim(self.m) != 1:
            raise DataError("m needs a value for each field, as a list or a dictionary.")
        return [f"y{j + 1}" for j in range(np.size(np.asarray(self.m)))]

    @property
    def formula(self) -> str:
        """The formula of the true model."""
        parts = [f"(re({', '.join(map(quote, own))}) | M=={k})" for k, own in self.loadings.items()]
        parts += [f"(fm() | M=={klass})" for klass, share in self.shares.items() if share]
        return " + ".join(parts) or "1"

    @property
    def named_params(self) -> dict[str, float]:
        """The loadings and shares, under the names that a fit gives them."""
        named = {f"fm() | M=={k}": float(logit(share)) for k, share in self.shares.items() if share}
        for klass, own in self.loadings.items():
            named |= {f"re({quote(name)}) | M=={klass}": value for name, value in own.items()}
        return named

    @cached_property
    def truth(self) -> Estimate:
        fields = tuple(Field(name, (0, 1)) for name in self.fields)
        structure = build_structure(describe(self.formula, self.fields), fields)
        params = stated_params(structure, self.prevalence, self.m, self.u, self.named_params)
        table = PatternTable(fields, np.zeros((1, len(fields)), dtype=np.int8), np.ones(1))
        return Estimate(Objective(Likelihood(structure, table), FixedValues()), params)

    @property
    def values(self) -> dict[str, float]:
        """Prevalence, m and u, under the names that a study gives its estimates."""
        values = {"prevalence": self.prevalence}
        for option, own in (("m", self.m), ("u", self.u)):
            pairs = zip(self.fields, by_field(own, self.fields, option).tolist(), strict=True)
            values |= {f"{option}({name})": value for name, value in pairs}
        return values

    def simulate(
        self, n: int, *, seed: int | None = 0, counts: bool = False, truth: bool = False
    ) -> pd.DataFrame:
        """As :meth:`LatentClassResults.simulate`."""
        return simulate(self.truth, n, seed, counts, truth)

    def expected(self, n: float) -> pd.DataFrame:
        """Every pattern's expected ``count``, ``matches`` and ``nonmatches`` among ``n`` pairs."""
        if not can_list(self.truth.table):
            raise LimitError(f"The patterns of {len(self.fields)} fields are too many to list.")
        rows = pattern_space(self.truth, np.random.default_rng(0)).rows
        nonmatches, matches = n * np.exp(self.truth.log_joint(rows))
        frame = decode_patterns(self.truth.table.fields, rows.codes)
        return frame.assign(count=matches + nonmatches, matches=matches, nonmatches=nonmatches)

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
from lcformula.estimation.pattern_space import can_list, pattern_space
from lcformula.estimation.stated import ByField, read_field_values, stated_params
from lcformula.estimation.structure import build_structure
from lcformula.exceptions import DataError, LimitError, check_choice
from lcformula.formula.description import parse_dependence
from lcformula.formula.syntax import quote
from lcformula.patterns.fields import Field, decode_patterns
from lcformula.patterns.table import PatternTable
from lcformula.results.prediction import simulate


@dataclass(frozen=True)
class Scenario:
    """A population of two classes with binary fields, to simulate from.

    The fields are independent within each class, unless ``loadings`` give them a Gaussian random
    effect or ``shares`` add point masses. Class 1 is the matches, and class 0 the non-matches.

    Parameters
    ----------
    prevalence : float
        The share of class 1, above 0 and below 1.
    m : dict or list of float
        Each field's marginal chance of agreeing in class 1, point masses included: a test's
        sensitivity. The fields of a list are named y1, y2 and so on.
    u : dict, list of float or float
        The same in class 0: one less a test's specificity. A single number stands for every field.
    loadings : dict, optional
        By class, the probit loading of each dependent field on that class's random effect, as in
        ``{1: {"zip": 1.0, "tel": 2.0}}``.
    shares : dict, optional
        The share of class 1 that agrees on every field, and of class 0 that agrees on none, as in
        ``{1: 0.05, 0: 0.2}``.

    Raises
    ------
    DataError
        If no population has these values, as when an m is below the share that always agrees.

    See Also
    --------
    run_study : Fit formulas to many tables from each scenario.
    LatentClassResults.simulate : Simulate from a fit.

    References
    ----------
    Xu, H., Li, X., Shen, C., Hui, S. L. and Grannis, S. (2019). Incorporating conditional
    dependence in latent class models for probabilistic record linkage: does it matter?
    Annals of Applied Statistics. doi:10.1214/19-AOAS1256.

    Examples
    --------
    >>> import lcformula as lcf
    >>> scenario = lcf.Scenario(0.2, m={"name": 0.9, "dob": 0.95, "zip": 0.7}, u=0.05)
    >>> round(lcf.lca("1", scenario.simulate(100_000)).fit().prevalence, 2)
    0.2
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
        # Building the true model here also refuses a prevalence, m or u that it cannot have.
        if not self._true_model.params.size:
            raise DataError("A scenario needs fields.")

    @property
    def fields(self) -> list[str]:
        """The names of the fields, in the order of ``m``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> lcf.Scenario(0.2, m=[0.9, 0.8, 0.7], u=0.1).fields
        ['y1', 'y2', 'y3']
        """
        if hasattr(self.m, "keys"):
            return list(self.m.keys())
        if np.ndim(self.m) != 1:
            raise DataError("m needs a value for each field, as a list or a dictionary.")
        return [f"y{j + 1}" for j in range(np.size(np.asarray(self.m)))]

    @property
    def formula(self) -> str:
        """The formula of the true model, as :func:`lca` takes it.

        Examples
        --------
        >>> import lcformula as lcf
        >>> loadings = {1: {"y1": 1.0, "y2": 2.0, "y3": 0.5}}
        >>> lcf.Scenario(0.2, [0.9] * 5, 0.1, loadings, shares={0: 0.2}).formula
        '(re(y1, y2, y3) | M==1) + (fm() | M==0)'
        """
        parts = []
        for klass, loadings in self.loadings.items():
            parts.append(f"(re({', '.join(map(quote, loadings))}) | M=={klass})")
        parts += [f"(fm() | M=={klass})" for klass, share in self.shares.items() if share]
        return " + ".join(parts) or "1"

    @property
    def values(self) -> dict[str, float]:
        """The true prevalence, m and u, under the names that :func:`run_study` gives its estimates.

        Examples
        --------
        >>> import lcformula as lcf
        >>> lcf.Scenario(0.2, m={"name": 0.9, "zip": 0.7}, u=0.05).values
        {'prevalence': 0.2, 'm(name)': 0.9, 'm(zip)': 0.7, 'u(name)': 0.05, 'u(zip)': 0.05}
        """
        values = {"prevalence": self.prevalence}
        for symbol, given in (("m", self.m), ("u", self.u)):
            probabilities = read_field_values(given, self.fields, symbol).tolist()
            for name, probability in zip(self.fields, probabilities, strict=True):
                values[f"{symbol}({name})"] = probability
        return values

    @property
    def dependence_params(self) -> dict[str, float]:
        """The log odds of the shares, and the loadings, under the names that a fit gives them.

        :meta private:
        """
        params = {
            f"fm() | M=={klass}": float(logit(share))
            for klass, share in self.shares.items()
            if share
        }
        for klass, loadings in self.loadings.items():
            for name, loading in loadings.items():
                params[f"re({quote(name)}) | M=={klass}"] = loading
        return params

    @cached_property
    def _true_model(self) -> Estimate:
        fields = tuple(Field(name, (0, 1)) for name in self.fields)
        structure = build_structure(parse_dependence(self.formula, self.fields), fields)
        params = stated_params(structure, self.prevalence, self.m, self.u, self.dependence_params)
        # An estimate needs a table. One complete row says that no field is ever blank.
        table = PatternTable(fields, np.zeros((1, len(fields)), dtype=np.int8), np.ones(1))
        return Estimate(Objective(Likelihood(structure, table), FixedValues()), params)

    def simulate(
        self, n: int, *, seed: int | None = 0, counts: bool = False, truth: bool = False
    ) -> pd.DataFrame:
        """Draw pairs from the population.

        Parameters
        ----------
        n : int
            The number of pairs.
        seed : int or None, default 0
            The same seed gives the same pairs, and None gives new ones each time.
        counts : bool, default False
            Give a row for each pattern drawn, with a ``count``, in place of a row for each pair.
        truth : bool, default False
            Add the true class as the column ``M``.

        Returns
        -------
        DataFrame
            A column for each field, with 1 for agreement and 0 for disagreement.

        Examples
        --------
        >>> import lcformula as lcf
        >>> scenario = lcf.Scenario(0.2, m={"name": 0.9, "zip": 0.7}, u=0.05)
        >>> scenario.simulate(100_000, truth=True).groupby("M").mean().round(2)
           name   zip
        M
        0  0.05  0.05
        1  0.90  0.70
        """
        return simulate(self._true_model, n, seed, counts, truth)

    def expected(self, n: float) -> pd.DataFrame:
        """Tabulate how often each pattern is expected.

        Parameters
        ----------
        n : float
            The number of pairs. With 1, the counts are probabilities.

        Returns
        -------
        DataFrame
            A row for every pattern: the fields, its expected ``count``, and how many of those are
            ``matches`` and ``nonmatches``.

        Raises
        ------
        LimitError
            If there are more than 17 fields, whose patterns are too many to list.

        Examples
        --------
        >>> import lcformula as lcf
        >>> lcf.Scenario(0.2, m={"name": 0.9, "zip": 0.7}, u=0.05).expected(1000).round(1)
           name  zip  count  matches  nonmatches
        0     0    0  728.0      6.0       722.0
        1     0    1   52.0     14.0        38.0
        2     1    0   92.0     54.0        38.0
        3     1    1  128.0    126.0         2.0
        """
        model = self._true_model
        if not can_list(model.table):
            raise LimitError(f"The patterns of {len(self.fields)} fields are too many to list.")
        rows = pattern_space(model, np.random.default_rng(0)).rows
        nonmatches, matches = n * np.exp(model.log_joint(rows))
        frame = decode_patterns(model.table.fields, rows.codes)
        return frame.assign(count=matches + nonmatches, matches=matches, nonmatches=nonmatches)

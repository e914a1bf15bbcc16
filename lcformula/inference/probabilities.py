"""Class shares, level probabilities and test accuracy, with intervals."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit

from lcformula._typing import Array
from lcformula.estimation.odds import SHARE, ClassLevel, LevelOdds, all_levels, share_odds
from lcformula.estimation.probability_names import NamedProbability
from lcformula.inference.covariance import NEGLIGIBLE_COUNT, critical_value
from lcformula.inference.intervals import Intervals
from lcformula.inference.profile_likelihood import LogOddsOf

LogOdds = tuple[Array, Array]
_ENDS = ["estimate", "lower", "upper"]


def _log_ratio(top: LogOdds, bottom: LogOdds) -> LogOdds:
    """Of two probabilities, from their log odds. The gradients have an axis of parameters."""
    slopes = [gradient * expit(-value)[..., None, :] for value, gradient in (top, bottom)]
    return log_expit(top[0]) - log_expit(bottom[0]), slopes[0] - slopes[1]


def _complement(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(
        estimate=1 - frame["estimate"], lower=1 - frame["upper"], upper=1 - frame["lower"]
    )


class Probabilities:
    """The reported probabilities of a fit. An interval is computed once, and only if asked for."""

    def __init__(self, intervals: Intervals):
        self.intervals, self.estimate, self.covariance = (
            intervals,
            intervals.estimate,
            intervals.covariance,
        )
        structure = self.estimate.structure
        self.fields, self.classes = structure.fields, structure.classes
        self.levels = [level for level in all_levels(structure) if level.field != structure.group]
        self.ordered = [j for j, field in enumerate(self.fields) if field.ordered]
        self._rows: dict[tuple[ClassLevel, float, str], tuple[float, ...]] = {}

    def log_odds_of(self, levels: Sequence[ClassLevel]) -> LogOddsOf:
        return LevelOdds(self.estimate.likelihood, self.estimate.params, levels).log_odds

    def _at_estimate(self, levels: Sequence[ClassLevel]) -> LogOdds:
        values, gradients = self.log_odds_of(levels)(self.estimate.params[None])
        return values[0], gradients[0]

    def _cases(self, levels: Sequence[ClassLevel]) -> Array:
        """How many observations each probability is a share of."""
        sizes, group = self.estimate.class_sizes, self.estimate.structure.group
        by_group = np.zeros((self.classes, 0))
        if group is not None:
            within = [
                ClassLevel(k, group, g)
                for k in range(self.classes)
                for g in range(self.fields[group].size)
            ]
            by_group = sizes[:, None] * expit(self._at_estimate(within)[0]).reshape(
                self.classes, -1
            )
        cases = np.column_stack([by_group, sizes])
        return np.array(
            [
                cases[:, at.group].sum() if at.field == SHARE else cases[at.klass, at.group]
                for at in levels
            ]
        )

    def _as_upper(self, named: NamedProbability) -> NamedProbability:
        """Of two outcomes, the second stands for both."""
        level = named.level
        if level.field == SHARE and self.classes == 2 and not level.klass:
            return NamedProbability(level._replace(klass=1), not named.is_complement)
        if level.field != SHARE and self.fields[level.field].size == 2 and not level.level:
            return NamedProbability(level._replace(level=1), not named.is_complement)
        return named

    def of(
        self, wanted: Sequence[NamedProbability], alpha: float = 0.05, method: str = "auto"
    ) -> pd.DataFrame:
        wanted = list(map(self._as_upper, wanted))
        lacking = list(
            dict.fromkeys(n.level for n in wanted if (n.level, alpha, method) not in self._rows)
        )
        if lacking:
            frame = self.intervals.frame(
                self.log_odds_of(lacking), self._cases(lacking), alpha, method
            )
            self._rows |= zip(
                ((level, alpha, method) for level in lacking),
                frame.itertuples(index=False, name=None),
                strict=True,
            )
        columns = ["estimate", "std_err", "lower", "upper", "boundary"]
        frame = pd.DataFrame(
            [self._rows[named.level, alpha, method] for named in wanted], columns=columns
        )
        return _complement(frame).where(
            pd.Series([n.is_complement for n in wanted], dtype=bool), frame, axis=0
        )

    def _among_all_pairs(self) -> LogOddsOf:
        return share_odds(
            self.estimate.likelihood, self.estimate.params, range(self.classes), True
        ).log_odds

    def shares(
        self, alpha: float = 0.05, all_pairs: bool = False, method: str = "auto"
    ) -> pd.DataFrame:
        if all_pairs:
            frame = self.intervals.frame(
                self._among_all_pairs(), self.estimate.stratum_sizes.sum(), alpha, method
            )
        else:
            frame = self.of(
                [NamedProbability(ClassLevel(k, SHARE, 0)) for k in range(self.classes)],
                alpha,
                method,
            )
        return frame.rename_axis("M")

    def _tops(self, klass: int) -> list[ClassLevel]:
        return [ClassLevel(klass, j, self.fields[j].top) for j in self.ordered]

    def agreement(self, klass: int, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """P(top level | class) for each ordered field."""
        frame = self.of(list(map(NamedProbability, self._tops(klass))), alpha, method)
        return frame.set_axis([self.fields[j].name for j in self.ordered])

    def table(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """Every class share, then every level's probability in every class."""
        labels = [(klass, "(share)", "") for klass in range(self.classes)]
        labels += [(k, self.fields[j].name, self.fields[j].levels[i]) for k, j, i, _ in self.levels]
        levels = [*(ClassLevel(klass, SHARE, 0) for klass in range(self.classes)), *self.levels]
        frame = self.of(list(map(NamedProbability, levels)), alpha, method)
        return pd.concat([pd.DataFrame(labels, columns=["M", "field", "level"]), frame], axis=1)

    def undetermined_fields(self) -> list[str]:
        """Fields with a probability that is off the boundary, and yet not determined."""
        values, gradients = self._at_estimate(self.levels)
        inside = expit(-np.abs(values)) * self._cases(self.levels) >= NEGLIGIBLE_COUNT
        loose = np.flatnonzero(self.covariance.undetermined(gradients) & inside)
        return list(dict.fromkeys(self.fields[self.levels[i].field].name for i in loose))

    def difference(
        self, first: NamedProbability, second: NamedProbability, alpha: float, method: str
    ) -> pd.Series:
        """Half of one plus the difference is a probability, and gets its interval as one."""
        both, signs = (
            self.log_odds_of([first.level, second.level]),
            np.array([first.sign, -second.sign]),
        )

        def halfway(params: Array) -> LogOdds:
            values, gradients = both(params)
            chances, others = expit(values * signs), expit(-values * signs)
            above, below = (
                np.maximum(part.mean(axis=1, keepdims=True), 1e-100) for part in (chances, others)
            )
            slope = (gradients * (signs * chances * others)[:, None]).mean(axis=2, keepdims=True)
            return np.log(above / below), slope / (above * below)[:, None]

        cases = self._cases([first.level, second.level]).min()
        row = (
            self.intervals.frame(halfway, cases, alpha, method)
            .iloc[0]
            .drop("boundary")
            .astype(float)
        )
        return 2 * row - row.index.isin(_ENDS)

    def weights(self, alpha: float = 0.05) -> pd.DataFrame:
        """log2(m / u) of every level, from the marginal probabilities, floored as in scoring."""
        values, gradients = (np.split(part, 2, axis=-1) for part in self._at_estimate(self.levels))
        ratio, gradient = _log_ratio((values[1], gradients[1]), (values[0], gradients[0]))
        std_err = self.covariance.std_err(gradient)
        reach = critical_value(alpha) * std_err
        floors = np.log(np.minimum(0.5 / np.maximum(self.estimate.class_sizes, 1), 0.05))
        u, m = (
            np.maximum(log_expit(value), floor) for value, floor in zip(values, floors, strict=True)
        )
        frame = pd.DataFrame(
            {"estimate": ratio, "std_err": std_err, "lower": ratio - reach, "upper": ratio + reach}
        )
        frame = frame.mask(pd.Series(np.abs(m - u - ratio) > 1e-9), axis=0).assign(estimate=m - u)
        labels = [
            (self.fields[j].name, self.fields[j].levels[i]) for k, j, i, _ in self.levels if k
        ]
        return frame.set_axis(
            pd.MultiIndex.from_tuples(labels, names=["field", "level"])
        ) / math.log(2)

    def _derived(self, tops: LogOddsOf, shares: LogOddsOf, params: Array) -> LogOdds:
        """For all tests, the log odds of both predictive values and the logs of both ratios."""
        m, u = zip(*(np.split(part, 2, axis=-1) for part in tops(params)), strict=True)
        positive, negative = _log_ratio(m, u), _log_ratio((-m[0], -m[1]), (-u[0], -u[1]))
        values, gradients = (
            np.concatenate([prior[..., 1:] + plus, prior[..., :1] - minus, plus, minus], axis=-1)
            for prior, plus, minus in zip(shares(params), positive, negative, strict=True)
        )
        return values, gradients

    def accuracy(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """Each ordered field as a test that is positive at its top level."""
        healthy, ill = self.estimate.class_sizes
        self.table(alpha, method)
        m, u = (self.agreement(klass, alpha, method).reset_index(drop=True) for klass in (1, 0))
        positives = (ill * m["estimate"] + healthy * u["estimate"]).to_numpy()
        derived = partial(
            self._derived, self.log_odds_of(self._tops(1) + self._tops(0)), self._among_all_pairs()
        )
        cases = np.concatenate(
            [positives, ill + healthy - positives, np.repeat([healthy, ill], len(m))]
        )
        frame = self.intervals.frame(derived, cases, alpha, method)
        ppv, npv, *ratios = (frame[n * len(m) :][: len(m)].reset_index(drop=True) for n in range(4))

        def as_ratio(found: pd.DataFrame, top: pd.DataFrame, bottom: pd.DataFrame) -> pd.DataFrame:
            """The ratio was handled as the odds of a probability."""
            odds, is_edge = (
                found[_ENDS] / (1 - found[_ENDS]),
                (top["estimate"] == 0) | (bottom["estimate"] == 0),
            )
            std_err = (found["std_err"] / (1 - found["estimate"]) ** 2).mask(is_edge)
            return found.assign(**odds).assign(
                estimate=top["estimate"] / bottom["estimate"], std_err=std_err, boundary=is_edge
            )

        measures = {
            "sensitivity": m,
            "specificity": _complement(u),
            "positive predictive value": ppv,
            "negative predictive value": npv,
            "positive likelihood ratio": as_ratio(ratios[0], m, u),
            "negative likelihood ratio": as_ratio(ratios[1], _complement(m), _complement(u)),
        }
        table = pd.concat(measures, names=["measure", "test"]).swaplevel()
        table = table.loc[[(place, measure) for place in range(len(m)) for measure in measures]]
        return table.rename(
            dict(enumerate(self.fields[j].name for j in self.ordered)), level="test"
        )

"""Class shares, level probabilities and test accuracy, with intervals."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit

from lcformula._typing import Array
from lcformula.estimation.estimate import probability_floor
from lcformula.estimation.odds import (
    SHARE,
    ClassLevel,
    LevelOdds,
    all_levels,
    class_share,
    share_odds,
)
from lcformula.estimation.probability_names import NamedProbability
from lcformula.inference.covariance import NEGLIGIBLE_COUNT, critical_value
from lcformula.inference.intervals import Intervals
from lcformula.inference.profile_likelihood import LogOddsFunction

# Some (..., quantities) values, and their (..., parameters, quantities) gradients.
_WithGradients = tuple[Array, Array]

_COLUMNS = ["estimate", "std_err", "lower", "upper", "boundary"]
# These columns hold values of the quantity itself, and so change scale with it.
_VALUE_COLUMNS = ["estimate", "lower", "upper"]
# A weight that moves by more than this rounding error has been changed by a floor.
_FLOOR_ROUNDING = 1e-9
# Probabilities are kept above this, so that a product of two can still be divided by.
_LEAST_PROBABILITY = 1e-100


class Probabilities:
    """The reported probabilities of a fit. An interval is computed once, and only if asked for.

    Unless a method says otherwise, its table has the columns of :meth:`Intervals.frame`.
    ``ordered_field_indices`` has the indices of the ``fields`` whose levels are ordered.
    """

    def __init__(self, intervals: Intervals):
        self.intervals = intervals
        self.estimate, self.covariance = intervals.estimate, intervals.covariance
        structure = self.estimate.structure
        self.fields, self.classes = structure.fields, structure.classes
        self._levels = [level for level in all_levels(structure) if level.field != structure.group]
        self.ordered_field_indices = [j for j, field in enumerate(self.fields) if field.ordered]
        # The rows computed so far, by alpha and method, and then by level.
        self._cache: dict[tuple[float, str], dict[ClassLevel, tuple[float, ...]]] = {}

    def _log_odds_function(self, levels: Sequence[ClassLevel]) -> LogOddsFunction:
        return LevelOdds(self.estimate.likelihood, self.estimate.params, levels).log_odds

    def _population_share_function(self) -> LogOddsFunction:
        """The log odds of each class among all pairs, before blocking."""
        likelihood, params = self.estimate.likelihood, self.estimate.params
        return share_odds(likelihood, params, range(self.classes), all_pairs=True).log_odds

    def _estimated_log_odds(self, levels: Sequence[ClassLevel]) -> _WithGradients:
        values, gradients = self._log_odds_function(levels)(self.estimate.params[None])
        return values[0], gradients[0]

    def _cases(self, levels: Sequence[ClassLevel]) -> Array:
        """How many observations each probability is a share of."""
        # ALL_GROUPS is -1, and so picks the last column.
        sizes = np.column_stack([self._group_sizes(), self.estimate.class_sizes])
        cases = [
            sizes[:, group].sum() if field == SHARE else sizes[klass, group]
            for klass, field, _, group in levels
        ]
        return np.array(cases)

    def _group_sizes(self) -> Array:
        """The expected (classes, groups) observations. Without groups it has no columns."""
        group_field = self.estimate.structure.group
        if group_field is None:
            return np.zeros((self.classes, 0))
        levels = [
            ClassLevel(klass, group_field, group)
            for klass in range(self.classes)
            for group in range(self.fields[group_field].size)
        ]
        group_prob = expit(self._estimated_log_odds(levels)[0]).reshape(self.classes, -1)
        return self.estimate.class_sizes[:, None] * group_prob

    def _canonical(self, probability: NamedProbability) -> NamedProbability:
        """The first of two outcomes as the complement of the second, so that one profile serves."""
        level, is_complement = probability
        if level.field == SHARE and self.classes == 2 and level.klass == 0:
            return NamedProbability(level._replace(klass=1), not is_complement)
        if level.field != SHARE and self.fields[level.field].size == 2 and level.level == 0:
            return NamedProbability(level._replace(level=1), not is_complement)
        return probability

    def interval_frame(
        self, probabilities: Sequence[NamedProbability], alpha: float = 0.05, method: str = "auto"
    ) -> pd.DataFrame:
        """A row for each of these probabilities, in their order."""
        probabilities = list(map(self._canonical, probabilities))
        levels = [probability.level for probability in probabilities]
        rows = self._cache.setdefault((alpha, method), {})
        new_levels = [level for level in dict.fromkeys(levels) if level not in rows]
        if new_levels:
            function, cases = self._log_odds_function(new_levels), self._cases(new_levels)
            new_rows = self.intervals.frame(function, cases, alpha, method)
            rows.update(zip(new_levels, new_rows.itertuples(index=False, name=None), strict=True))
        frame = pd.DataFrame([rows[level] for level in levels], columns=_COLUMNS)
        is_complement = [probability.is_complement for probability in probabilities]
        return _complement(frame).where(pd.Series(is_complement, dtype=bool), frame, axis=0)

    def _level_frame(self, levels: Sequence[ClassLevel], alpha: float, method: str) -> pd.DataFrame:
        return self.interval_frame(list(map(NamedProbability, levels)), alpha, method)

    @property
    def _share_levels(self) -> list[ClassLevel]:
        return [class_share(klass) for klass in range(self.classes)]

    def _top_levels(self, klass: int) -> list[ClassLevel]:
        return [ClassLevel(klass, j, self.fields[j].top) for j in self.ordered_field_indices]

    @property
    def _ordered_names(self) -> list[str]:
        return [self.fields[j].name for j in self.ordered_field_indices]

    def _label(self, level: ClassLevel) -> tuple[str, object]:
        """The name of a level's field, and the level as the user knows it."""
        field = self.fields[level.field]
        return field.name, field.levels[level.level]

    def shares(
        self, alpha: float = 0.05, all_pairs: bool = False, method: str = "auto"
    ) -> pd.DataFrame:
        """Each class's share of the candidate pairs or of all pairs, indexed by M."""
        if all_pairs:
            cases = self.estimate.stratum_sizes.sum()
            frame = self.intervals.frame(self._population_share_function(), cases, alpha, method)
        else:
            frame = self._level_frame(self._share_levels, alpha, method)
        return frame.rename_axis("M")

    def agreement(self, klass: int, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """P(top level | class), indexed by the names of the ordered fields."""
        frame = self._level_frame(self._top_levels(klass), alpha, method)
        return frame.set_axis(self._ordered_names)

    def table(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """Every class's share, and then every level's probability in every class.

        The columns ``M``, ``field`` and ``level`` come first, and say which each row is.
        """
        share_labels = [(klass, "(share)", "") for klass in range(self.classes)]
        level_labels = [(level.klass, *self._label(level)) for level in self._levels]
        labels = pd.DataFrame([*share_labels, *level_labels], columns=["M", "field", "level"])
        frame = self._level_frame(self._share_levels + self._levels, alpha, method)
        return pd.concat([labels, frame], axis=1)

    def undetermined_fields(self) -> list[str]:
        """The fields with a probability that is off the boundary, and yet not determined."""
        log_odds, gradients = self._estimated_log_odds(self._levels)
        is_interior = expit(-np.abs(log_odds)) * self._cases(self._levels) >= NEGLIGIBLE_COUNT
        indices = np.flatnonzero(self.covariance.is_undetermined(gradients) & is_interior)
        return list(dict.fromkeys(self.fields[self._levels[i].field].name for i in indices))

    def difference(
        self, first: NamedProbability, second: NamedProbability, alpha: float, method: str
    ) -> pd.Series:
        """The ``estimate``, ``std_err``, ``lower`` and ``upper`` of ``first - second``.

        The mean of ``first`` and ``1 - second`` is a probability, and gets its interval as one.
        The difference is twice that mean, less 1.
        """
        levels, signs = [first.level, second.level], np.array([first.sign, -second.sign])
        function = self._log_odds_function(levels)

        def log_odds_of_mean(params: Array) -> _WithGradients:
            log_odds, gradients = function(params)
            p, q = expit(log_odds * signs), expit(-log_odds * signs)
            mean_p = np.maximum(p.mean(axis=1, keepdims=True), _LEAST_PROBABILITY)
            mean_q = np.maximum(q.mean(axis=1, keepdims=True), _LEAST_PROBABILITY)
            mean_gradient = (gradients * (signs * p * q)[:, None]).mean(axis=2, keepdims=True)
            return np.log(mean_p / mean_q), mean_gradient / (mean_p * mean_q)[:, None]

        frame = self.intervals.frame(log_odds_of_mean, self._cases(levels).min(), alpha, method)
        difference = 2 * frame.iloc[0].drop("boundary").astype(float)
        difference[_VALUE_COLUMNS] -= 1
        return difference

    def weights(self, alpha: float = 0.05) -> pd.DataFrame:
        """log2(m / u) of every level, from the marginal probabilities, indexed by field and level.

        Intervals are Wald's, and there is no ``boundary``. Each probability has the floor that a
        binary field has in scoring, and a weight that a floor changes has only its ``estimate``.
        """
        u, m = _halves(self._estimated_log_odds(self._levels))
        log_ratio, gradients = _log_ratio(m, u)
        std_err = self.covariance.std_err(gradients)
        margin = critical_value(alpha) * std_err
        frame = pd.DataFrame(
            {
                "estimate": log_ratio,
                "std_err": std_err,
                "lower": log_ratio - margin,
                "upper": log_ratio + margin,
            }
        )
        u_floor, m_floor = np.log(
            [probability_floor(2, size) for size in self.estimate.class_sizes]
        )
        floored_ratio = np.maximum(log_expit(m[0]), m_floor) - np.maximum(log_expit(u[0]), u_floor)
        is_floored = pd.Series(np.abs(floored_ratio - log_ratio) > _FLOOR_ROUNDING)
        frame = frame.mask(is_floored, axis=0).assign(estimate=floored_ratio)
        labels = [self._label(level) for level in self._levels if level.klass == 1]
        index = pd.MultiIndex.from_tuples(labels, names=["field", "level"])
        return frame.set_axis(index) / math.log(2)

    def accuracy(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """Six measures of each ordered field, as a test that is positive at its top level.

        The index is test and measure.
        """
        n_healthy, n_ill = self.estimate.class_sizes
        # This profiles all probabilities as one batch, and the next line finds them in the cache.
        self.table(alpha, method)
        u, m = (self._level_frame(self._top_levels(klass), alpha, method) for klass in (0, 1))
        n_tests = len(m)
        n_positive = (n_ill * m["estimate"] + n_healthy * u["estimate"]).to_numpy()
        n_negative = n_ill + n_healthy - n_positive
        cases = np.concatenate([n_positive, n_negative, np.repeat([n_healthy, n_ill], n_tests)])
        function = partial(
            _predictive_log_odds,
            self._log_odds_function(self._top_levels(1) + self._top_levels(0)),
            self._population_share_function(),
        )
        frame = self.intervals.frame(function, cases, alpha, method)
        ppv, npv, positive_ratio, negative_ratio = (
            frame[i * n_tests : (i + 1) * n_tests].reset_index(drop=True) for i in range(4)
        )
        false_negative, specificity = _complement(m), _complement(u)
        measures = {
            "sensitivity": m,
            "specificity": specificity,
            "positive predictive value": ppv,
            "negative predictive value": npv,
            "positive likelihood ratio": _as_ratio(positive_ratio, m, u),
            "negative likelihood ratio": _as_ratio(negative_ratio, false_negative, specificity),
        }
        table = pd.concat(measures, names=["measure", "test"]).swaplevel()
        table = table.loc[[(test, measure) for test in range(n_tests) for measure in measures]]
        return table.rename(dict(enumerate(self._ordered_names)), level="test")


def _halves(quantities: _WithGradients) -> tuple[_WithGradients, _WithGradients]:
    """The first half of some quantities, and the second."""
    values, gradients = (np.split(part, 2, axis=-1) for part in quantities)
    return (values[0], gradients[0]), (values[1], gradients[1])


def _log_ratio(numerator: _WithGradients, denominator: _WithGradients) -> _WithGradients:
    """The log of the ratio of two probabilities, from their log odds."""
    numerator_gradients, denominator_gradients = (
        gradients * expit(-log_odds)[..., None, :]
        for log_odds, gradients in (numerator, denominator)
    )
    log_ratio = log_expit(numerator[0]) - log_expit(denominator[0])
    return log_ratio, numerator_gradients - denominator_gradients


def _predictive_log_odds(
    m_and_u: LogOddsFunction, class_shares: LogOddsFunction, params: Array
) -> _WithGradients:
    """Four blocks of values, each with an entry for every test.

    They are the log odds of the positive and the negative predictive value, and the logs of the
    positive and the negative likelihood ratio.
    """
    m, u = _halves(m_and_u(params))
    positive_ratio = _log_ratio(m, u)
    negative_ratio = _log_ratio((-m[0], -m[1]), (-u[0], -u[1]))

    def blocks(prior: Array, positive: Array, negative: Array) -> Array:
        # Bayes's rule is a sum on this scale, and so serves for values and gradients alike.
        ppv, npv = prior[..., 1:] + positive, prior[..., :1] - negative
        return np.concatenate([ppv, npv, positive, negative], axis=-1)

    values, gradients = map(blocks, class_shares(params), positive_ratio, negative_ratio)
    return values, gradients


def _complement(frame: pd.DataFrame) -> pd.DataFrame:
    """The table of 1 - p, from that of p."""
    return frame.assign(
        estimate=1 - frame["estimate"], lower=1 - frame["upper"], upper=1 - frame["lower"]
    )


def _as_ratio(
    frame: pd.DataFrame, numerator: pd.DataFrame, denominator: pd.DataFrame
) -> pd.DataFrame:
    """The table of a ratio r of two probabilities, from the ``frame`` of r / (1 + r)."""
    on_boundary = (numerator["estimate"] == 0) | (denominator["estimate"] == 0)
    return frame.assign(
        estimate=numerator["estimate"] / denominator["estimate"],
        std_err=(frame["std_err"] / (1 - frame["estimate"]) ** 2).mask(on_boundary),
        lower=frame["lower"] / (1 - frame["lower"]),
        upper=frame["upper"] / (1 - frame["upper"]),
        boundary=on_boundary,
    )

"""Class shares, level probabilities and test accuracy, with intervals."""

import math

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.odds import Level, all_levels, level_odds, share_odds
from lcformula.inference.covariance import (
    NEGLIGIBLE_COUNT,
    Covariance,
    Interval,
    critical_value,
)

LogOdds = tuple[Array, Array]


class Probabilities:
    """The reported probabilities of a fit, held as log odds and their gradients."""

    def __init__(self, estimate: Estimate, covariance: Covariance):
        self.estimate, self.covariance = estimate, covariance
        self.fields, self.classes = estimate.structure.fields, estimate.structure.classes
        self.levels = all_levels(estimate.structure)
        values, gradients = level_odds(estimate.structure, self.levels).log_odds(
            estimate.params[None]
        )
        self._levels = values[0], gradients[0]
        self.ordered = [j for j, field in enumerate(self.fields) if field.ordered]

    def _shares(self, all_pairs: bool = False) -> LogOdds:
        params = self.estimate.params
        odds = share_odds(self.estimate.likelihood, params, range(self.classes), all_pairs)
        values, gradients = odds.log_odds(params[None])
        return values[0], gradients[0]

    def _tops(self, klass: int) -> LogOdds:
        wanted = [self.levels.index(Level(klass, j, self.fields[j].top)) for j in self.ordered]
        return self._levels[0][wanted], self._levels[1][:, wanted]

    def _frame(self, log_odds: LogOdds, sizes: Array | float, alpha: float) -> pd.DataFrame:
        """At a boundary the interval is the exact binomial one for no cases in ``sizes``."""
        interval = self.covariance.probability(*log_odds, alpha)
        sizes = np.maximum(sizes, 1e-9)
        empty = expit(-np.abs(log_odds[0])) * sizes < NEGLIGIBLE_COUNT
        boundary = empty & np.isnan(interval.std_err) & (sizes > 1)
        at_zero, reach = log_odds[0] < 0, -np.expm1(math.log(alpha / 2) / sizes)
        edge = np.where(at_zero, 0.0, 1.0)
        held = (interval.std_err < 1e-12) & (np.abs(log_odds[0]) > 29)
        return pd.DataFrame(
            {
                "estimate": np.where(boundary | held, edge, interval.estimate),
                "std_err": interval.std_err,
                "lower": np.where(boundary, np.where(at_zero, 0, 1 - reach), interval.lower),
                "upper": np.where(boundary, np.where(at_zero, reach, 1), interval.upper),
                "boundary": boundary,
            }
        )

    def shares(self, alpha: float = 0.05, all_pairs: bool = False) -> pd.DataFrame:
        frame = self._frame(self._shares(all_pairs), self.estimate.stratum_sizes.sum(), alpha)
        return frame.rename_axis("M")

    def agreement(self, klass: int, alpha: float = 0.05) -> pd.DataFrame:
        """P(top level | class) for each ordered field."""
        frame = self._frame(self._tops(klass), self.estimate.class_sizes[klass], alpha)
        return frame.set_axis([self.fields[j].name for j in self.ordered])

    def _level_frame(self, alpha: float) -> pd.DataFrame:
        sizes = self.estimate.class_sizes[[level.klass for level in self.levels]]
        return self._frame(self._levels, sizes, alpha)

    def table(self, alpha: float = 0.05) -> pd.DataFrame:
        """Every class share, then every level's probability in every class."""
        labels = [(klass, "(share)", "") for klass in range(self.classes)]
        labels += [(k, self.fields[j].name, self.fields[j].levels[i]) for k, j, i in self.levels]
        frame = pd.concat([self.shares(alpha), self._level_frame(alpha)], ignore_index=True)
        return pd.concat([pd.DataFrame(labels, columns=["M", "field", "level"]), frame], axis=1)

    def undetermined_fields(self) -> list[str]:
        """Fields with a probability that is off the boundary, and yet not determined."""
        sizes = self.estimate.class_sizes[[level.klass for level in self.levels]]
        inside = expit(-np.abs(self._levels[0])) * sizes >= NEGLIGIBLE_COUNT
        loose = np.flatnonzero(self.covariance.undetermined(self._levels[1]) & inside)
        return list(dict.fromkeys(self.fields[self.levels[i].field].name for i in loose))

    def _log_ratio(self, top: LogOdds, bottom: LogOdds, alpha: float) -> Interval:
        value = log_expit(top[0]) - log_expit(bottom[0])
        std_err = self.covariance.std_err(top[1] * expit(-top[0]) - bottom[1] * expit(-bottom[0]))
        reach = critical_value(alpha) * std_err
        return Interval(value, std_err, value - reach, value + reach)

    def weights(self, alpha: float = 0.05) -> pd.DataFrame:
        """log2(m / u) of every level, from the marginal probabilities, floored as in scoring."""
        values, gradients = np.split(self._levels[0], 2), np.split(self._levels[1], 2, axis=1)
        ratio = self._log_ratio((values[1], gradients[1]), (values[0], gradients[0]), alpha)
        floors = np.log(np.minimum(0.5 / np.maximum(self.estimate.class_sizes, 1), 0.05))
        u, m = (
            np.maximum(log_expit(value), floor) for value, floor in zip(values, floors, strict=True)
        )
        floored = np.abs(m - u - ratio.estimate) > 1e-9
        frame = (
            pd.DataFrame(ratio._asdict()).mask(pd.Series(floored), axis=0).assign(estimate=m - u)
        )
        labels = [(field.name, level) for field in self.fields for level in field.levels]
        return frame.set_axis(
            pd.MultiIndex.from_tuples(labels, names=["field", "level"])
        ) / math.log(2)

    def accuracy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each ordered field as a test that is positive at its top level."""
        sizes = self.estimate.class_sizes
        m, u = self._tops(1), self._tops(0)
        not_m, not_u = (-m[0], -m[1]), (-u[0], -u[1])
        prior_value, prior_gradient = self._shares(all_pairs=True)

        def predictive(top: LogOdds, bottom: LogOdds, klass: int) -> pd.DataFrame:
            value = prior_value[klass] + log_expit(top[0]) - log_expit(bottom[0])
            gradient = top[1] * expit(-top[0]) - bottom[1] * expit(-bottom[0])
            tested = sizes[klass] * expit(top[0]) + sizes[1 - klass] * expit(bottom[0])
            return self._frame((value, gradient + prior_gradient[:, [klass]]), tested, alpha)

        def likelihood_ratio(top: LogOdds, bottom: LogOdds, klass_sizes: Array) -> pd.DataFrame:
            ratio = self._log_ratio(top, bottom, alpha)
            ends = [
                self._frame(o, n, alpha).estimate
                for o, n in zip((top, bottom), klass_sizes, strict=True)
            ]
            value = ends[0] / ends[1]
            edge = (ends[0] == 0) | (ends[1] == 0)
            spread = {
                "std_err": value * ratio.std_err,
                "lower": np.exp(ratio.lower),
                "upper": np.exp(ratio.upper),
            }
            return pd.DataFrame(
                {
                    "estimate": value,
                    **{k: pd.Series(v).mask(edge) for k, v in spread.items()},
                    "boundary": edge,
                }
            )

        measures = {
            "sensitivity": self._frame(m, sizes[1], alpha),
            "specificity": self._frame(not_u, sizes[0], alpha),
            "positive predictive value": predictive(m, u, 1),
            "negative predictive value": predictive(not_u, not_m, 0),
            "positive likelihood ratio": likelihood_ratio(m, u, sizes[::-1]),
            "negative likelihood ratio": likelihood_ratio(not_m, not_u, sizes[::-1]),
        }
        frames = {
            (self.fields[j].name, measure): frame.iloc[place]
            for place, j in enumerate(self.ordered)
            for measure, frame in measures.items()
        }
        return pd.DataFrame(frames).T.infer_objects().rename_axis(["test", "measure"])

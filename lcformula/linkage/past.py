"""What a run takes over from earlier ones: a register's clusters, its fit, and rulings."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lcformula.exceptions import DataError
from lcformula.linkage.blocking.plan import Newcomers
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.outputs import CLUSTERS, MODEL, RULINGS
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.review.listed import read_listing
from lcformula.linkage.review.register import Register, read_register
from lcformula.linkage.review.rulings import Rulings, read_rulings, tables_of
from lcformula.loading import read_json
from lcformula.model_results import LatentClassResults


class PastDecisions(NamedTuple):
    """The rulings and the register of a run, by the keys of its records."""

    rulings: Rulings
    register: Register | None

    def newcomers(self, engine: Engine) -> Newcomers | None:
        return None if self.register is None else self.register.newcomers(engine)

    def settled(self, caution: float) -> KnownLinks:
        return KnownLinks.nothing() if self.register is None else self.register.known(caution)


class EarlierRun(NamedTuple):
    """What ``previous=`` and ``model=`` gave, before any record is read."""

    clusters: pd.DataFrame | None
    rulings: list[Any]
    fit: LatentClassResults | None

    @property
    def is_register(self) -> bool:
        """Whether its clusters can stand as they are. That takes their probabilities, and a fit."""
        has_fit = self.fit is not None and self.fit.has_second_class
        return has_fit and self.clusters is not None and "probability" in self.clusters

    def past(self, engine: Engine, further_rulings: Any, unique: Sequence[bool]) -> PastDecisions:
        rulings = read_rulings([*self.rulings, *tables_of(further_rulings)], engine, unique)
        register = None if self.clusters is None else read_register(self.clusters, engine)
        if register is not None and self.is_register:
            register = register.settled(rulings.known.keys)
        return PastDecisions(rulings, register)


def read_earlier(previous: Any, model: Any) -> EarlierRun:
    """Results, and the folder that they were saved to, bring their rulings and their fit."""
    clusters, rulings, own_model = previous, [], None
    if hasattr(type(previous), "rulings"):
        clusters, rulings, own_model = previous.clusters, [previous.rulings], previous
    elif isinstance(previous, str | os.PathLike) and Path(previous).is_dir():
        clusters, ruled, fitted = (Path(previous, name) for name in (CLUSTERS, RULINGS, MODEL))
        if not clusters.exists():
            raise DataError(f"{previous} is no folder of saved results: it has no {CLUSTERS}.")
        rulings, own_model = [ruled] * ruled.exists(), fitted if fitted.exists() else None
    if clusters is not None:
        clusters = read_listing(clusters, ["id", "cluster"])
    earlier = EarlierRun(clusters, rulings, _fit(own_model if model is None else model))
    return earlier if model is not None or earlier.is_register else earlier._replace(fit=None)


def _fit(model: Any) -> Any:
    fit = read_json(model) if isinstance(model, str | os.PathLike) else getattr(model, "fit", model)
    if fit is not None and getattr(fit, "linkage", None) is None:
        raise DataError("model= takes the fit of an earlier linkage, or its saved file.")
    return fit

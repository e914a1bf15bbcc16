"""What a run takes over from earlier ones: a register's clusters, its fit, and rulings."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lcformula.exceptions import DataError
from lcformula.linkage.blocking.plan import Newcomers
from lcformula.linkage.engines.interface import Engine, records_checksum
from lcformula.linkage.model.saved import fitted_records
from lcformula.linkage.outputs import CLUSTERS, MODEL, REVIEW, RULINGS
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.review.listed import read_id_table
from lcformula.linkage.review.register import Register, read_register
from lcformula.linkage.review.rulings import Rulings, read_rulings, ruling_tables
from lcformula.loading import read_json
from lcformula.model_results import LatentClassResults

# A model is learned afresh once the records are over this many times those it was learned from. In
# made-up households, one from a twentieth of the records made three quarters more errors than a new
# fit, and one from a quarter or a half made about as many.
_MOST_GROWTH = 2


class PastDecisions(NamedTuple):
    """The rulings and the register of a run, by the keys of its records.

    ``why_relinked`` is a sentence for the summary, if the register's clusters could not stand.
    """

    rulings: Rulings
    register: Register | None
    why_relinked: str = ""

    def newcomers(self, engine: Engine) -> Newcomers | None:
        """The records that no register has settled, or None if that is all of them."""
        return None if self.register is None else self.register.newcomers(engine)

    def settled_links(self, caution: float) -> KnownLinks:
        """The clusters that stand as the register has them. See ``Register.settled_links``."""
        if self.register is None:
            return KnownLinks.nothing()
        return self.register.settled_links(caution)


class EarlierRun(NamedTuple):
    """What ``previous=`` and ``model=`` gave, before any record is read.

    Attributes
    ----------
    clusters : DataFrame, optional
    rulings : list of tables or paths
        Those that came with ``previous=``.
    fit : LatentClassResults, optional
        The fit whose m and u are carried over.
    is_fit_chosen : bool
        Whether the user asked for that fit with ``model=``, so that it is never replaced.
    """

    clusters: pd.DataFrame | None
    rulings: list[Any]
    fit: LatentClassResults | None
    is_fit_chosen: bool = False

    @property
    def is_register(self) -> bool:
        """Whether its clusters can stand as they are. That takes their probabilities, and a fit."""
        has_fit = self.fit is not None and self.fit.has_second_class
        return has_fit and self.clusters is not None and "probability" in self.clusters

    def is_outgrown(self, engine: Engine) -> bool:
        """Whether a register's fit was learned from too few of the present records to serve."""
        if self.fit is None or self.clusters is None or self.is_fit_chosen:
            return False
        learned_from = fitted_records(self.fit).get("learned_from", len(self.clusters))
        return sum(engine.sizes) > _MOST_GROWTH * learned_from

    def read_past_decisions(
        self, engine: Engine, new_rulings: Any, is_unique: Sequence[bool]
    ) -> PastDecisions:
        """Find its clusters and rulings, and those of ``rulings=``, among the engine's records."""
        register = None if self.clusters is None else read_register(self.clusters, engine)
        rulings = read_rulings([*self.rulings, *ruling_tables(new_rulings)], engine, is_unique)
        if register is None or not self.is_register:
            return PastDecisions(rulings, register)
        if self.is_outgrown(engine):
            why = "The records have more than doubled, so all were linked by a new model."
        elif fitted_records(self.fit).get("checksum") != records_checksum(engine, register.keys):
            why = "The earlier records are not known to be unchanged, so all were compared again."
        else:
            return PastDecisions(rulings, register.settled_except(rulings.known.keys))
        return PastDecisions(rulings, register, why)


def read_earlier_run(previous: Any, model: Any) -> EarlierRun:
    """Read the options ``previous=`` and ``model=``, of which the second has the last word."""
    clusters, rulings, previous_model = _unpack_previous(previous)
    if clusters is not None:
        clusters = read_id_table(clusters, ["id", "cluster"])
    if model is not None:
        return EarlierRun(clusters, rulings, _read_fit(model), is_fit_chosen=True)
    earlier = EarlierRun(clusters, rulings, _read_fit(previous_model))
    return earlier if earlier.is_register else earlier._replace(fit=None)


def _unpack_previous(previous: Any) -> tuple[Any, list[Any], Any]:
    """The clusters, rulings and model of results or of their folder. A table has only the first."""
    # LinkageResults lies above this module, and so is known by its attribute.
    if hasattr(type(previous), "rulings"):
        return previous.clusters, [previous.rulings], previous
    if not (isinstance(previous, str | os.PathLike) and Path(previous).is_dir()):
        return previous, [], None
    clusters, rulings, model = (Path(previous, name) for name in (CLUSTERS, RULINGS, MODEL))
    if not clusters.exists():
        raise DataError(f"{previous} is no folder of saved results: it has no {CLUSTERS}.")
    tables: list[Any] = [rulings] if rulings.exists() else []
    if _has_decisions(review := Path(previous, REVIEW)):
        tables.append(review)
    return clusters, tables, model if model.exists() else None


def _has_decisions(review: Path) -> bool:
    """Whether someone has added a match column to a saved queue for review."""
    # Most queues are untouched, and an empty one could not be read as a table.
    if not review.exists() or b"match" not in review.read_bytes().lower():
        return False
    return "match" in read_id_table(review, ["left_id"])


def _read_fit(model: Any) -> LatentClassResults | None:
    """The fit of a linkage, from its results, the fit itself or its saved file."""
    fit = read_json(model) if isinstance(model, str | os.PathLike) else getattr(model, "fit", model)
    if fit is not None and getattr(fit, "linkage", None) is None:
        raise DataError("model= takes the fit of an earlier linkage, or its saved file.")
    return fit

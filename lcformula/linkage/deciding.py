"""From a fit and what is already known, the decision on each part of the likely pairs."""

import numpy as np
import pandas as pd

from lcformula.decision.thresholds import Targets
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.resolve.cutoffs import DecidedParts, decide
from lcformula.linkage.resolve.decision import ScoredPairs
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.resolve.parts import Parts, SinglePart, itself, joined
from lcformula.linkage.resolve.people import CopySets


def decide_links(
    engine: Engine,
    attempt: Attempt,
    copies: CopySets,
    known: KnownLinks,
    targets: Targets,
    here: bool,
) -> DecidedParts:
    """Decide where the pairs lie, or else ``here``, in one part."""
    likely, odds = attempt.outcome.likely.parts, attempt.odds
    # What is known can join records of any two parts.
    if here or len(known.keys):
        likely = SinglePart(joined(likely.gather(itself)))
    pairs = likely.map(lambda part: odds.of_candidates(part).knowing(known))
    if odds.overlap.unique.any():
        pairs = _with_ties_broken(pairs, engine)
    may_link = attempt.has_matches or attempt.evidence.table.is_batch
    return decide(
        pairs,
        copies,
        targets if may_link else None,
        attempt.unlikely_candidates,
        odds.overlap.log_odds,
        odds.caution,
    )


def _with_ties_broken(pairs: Parts[ScoredPairs], engine: Engine) -> Parts[ScoredPairs]:
    keys, sources = map(np.concatenate, zip(*pairs.gather(ScoredPairs.tied_records), strict=True))
    if not len(keys):
        return pairs
    written = np.zeros(len(keys), dtype=np.uint64)
    for source in np.unique(sources).tolist():
        written[sources == source] = engine.spellings(source, keys[sources == source])
    spellings = pd.Series(written, keys)
    return pairs.map(lambda part: part.with_ties_broken(spellings))

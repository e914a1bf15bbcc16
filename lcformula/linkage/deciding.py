"""Decide which pairs are linked, given a finished fit and the links that are known already."""

import numpy as np
import pandas as pd

from lcformula.decision.thresholds import Targets
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.resolve.cutoffs import DecidedParts, decide
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.resolve.parts import Parts, SinglePart, concatenate_rows, itself
from lcformula.linkage.resolve.people import CopySets
from lcformula.linkage.resolve.scored_pairs import ScoredPairs


def decide_links(
    engine: Engine,
    attempt: Attempt,
    copies: CopySets,
    known: KnownLinks,
    targets: Targets,
    in_one_part: bool,
) -> DecidedParts:
    """Score the likely candidates, cluster them, and link them by the targets.

    Each part of the pairs is decided where it lies. With ``in_one_part``, all are first
    gathered into one part in this process.
    """
    likely_pairs, odds = attempt.final_state.likely_pairs.parts, attempt.odds
    # A known link can join the records of any two parts, so it too needs all pairs in one.
    if in_one_part or len(known.keys):
        likely_pairs = SinglePart(concatenate_rows(likely_pairs.gather(itself)))
    pairs = likely_pairs.map(lambda part: odds.score_candidates(part).with_known_links(known))
    if odds.overlap.unique.any():
        pairs = _break_ties(pairs, engine)
    # A batch without matches still has the links of its register.
    may_link = attempt.has_matches or attempt.evidence.table.is_batch
    return decide(
        pairs,
        copies,
        targets if may_link else None,
        attempt.unlikely_candidates,
        odds.overlap.log_odds,
        odds.caution,
    )


def _break_ties(pairs: Parts[ScoredPairs], engine: Engine) -> Parts[ScoredPairs]:
    """Of rivals that tie, let a record win if it was written exactly like its partner."""
    keys, sources = map(np.concatenate, zip(*pairs.gather(ScoredPairs.tied_records), strict=True))
    if not len(keys):
        return pairs
    hashes = np.zeros(len(keys), dtype=np.uint64)
    for source in np.unique(sources).tolist():
        hashes[sources == source] = engine.spelling_hashes(source, keys[sources == source])
    spellings = pd.Series(hashes, keys)
    return pairs.map(lambda part: part.with_ties_broken(spellings))

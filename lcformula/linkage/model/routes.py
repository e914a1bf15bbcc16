"""The other routes that a fit takes when the usual one fails its checks or leaves doubt."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.checks import seldom_agreeing
from lcformula.linkage.model.learned_mixture import FEW_MATCHES, LearnedMixture, Route
from lcformula.linkage.model.likeness import upper_half
from lcformula.linkage.model.near_copies import near_copies
from lcformula.linkage.model.training import Training
from lcformula.linkage.resolve.clustering import SURE
from lcformula.linkage.resolve.competition import UNIQUE
from lcformula.linkage.schema.comparisons import PERSONAL, Role
from lcformula.linkage.schema.roles import has_households, naming_fields, whole_name

# These are F1s that a fit expects of itself. From the first on, no other route can gain anything.
# From the second, its class stands apart. Below the third, it may be no class at all.
BEYOND_DOUBT, DECISIVE, DOUBTFUL = 0.99, 0.9, 0.85
# A doubtful fit allows for duplicates in two files only if it then expects this much more.
_CLEARLY_BETTER = 0.05
_MOST_NARROW_ROUTES = 3


def _merit(attempt: Attempt) -> tuple[bool, float]:
    """A fit that finds no matches yields only to one that is decisive about those it finds."""
    return not attempt.fault, attempt.decisiveness if attempt.has_matches else DECISIVE


def may_be_too_narrow(usual: Attempt) -> bool:
    """Whether the strangers' dependence may have swallowed matches that share little but a name.

    Between files, competition keeps the broad route in check. Within one, it is open only if
    most records share their name, so that large clusters can bear it out.
    """
    schema = usual.schema
    if not naming_fields(schema) or has_households(schema) or _merit(usual) > (True, DECISIVE):
        return False
    if schema.pairing.files > 1:
        return not schema.with_role(Role.NAME)
    is_known = schema.with_role(Role.NAME, Role.TITLE)
    names = [whole_name(schema)] if is_known else [[j] for j in naming_fields(schema)]
    sharing = (near_copies(usual.evidence.compared, name).among for name in names)
    return any(records > usual.evidence.table.sizes[0] / 2 for records in sharing)


def is_broad_better(usual: Attempt, broad: Attempt) -> bool:
    if broad.schema.pairing.files > 1:
        return _merit(broad) > _merit(usual)
    clusters = broad.people.clustering.cluster
    in_large_clusters = broad.stands_for[np.bincount(clusters)[clusters] > 2].sum()
    is_borne_out = in_large_clusters > sum(broad.evidence.table.sizes) / 2
    return is_borne_out and _merit(broad) > max(_merit(usual), (True, DOUBTFUL))


def without_twins(usual: Attempt) -> Attempt:
    """The usual fit, unless one that starts with the twins among the relatives is more decisive.

    Where true matches are few, the counts hardly say which class twins and namesakes belong to.
    """
    table = usual.evidence.table
    if not has_households(usual.schema) or _merit(usual) >= (True, DECISIVE):
        return usual
    surest = _surest_matches(usual, [])
    surest *= (table.patterns.codes[:, usual.schema.with_role(*PERSONAL)] != 0).all(axis=1)
    mixture = LearnedMixture(table, Route())
    mixture.matches.update(table.patterns, surest)
    start = Training.start(mixture, table, usual.training.unique, surest.sum())
    return max(usual, Attempt.run(usual.evidence, start), key=_merit)


def narrowed(usual: Attempt) -> Attempt:
    """The usual fit, unless one that keeps look-alikes out of the matches is far more decisive."""
    table, astray = usual.evidence.table, _fields_gone_astray(usual)
    surest = _surest_matches(usual, astray)
    fields: list[int | None] = [*_narrowing_fields(usual)[:_MOST_NARROW_ROUTES]]
    best, bar = usual, BEYOND_DOUBT
    for field in fields or [None] * bool(astray):
        if _merit(best) >= (True, bar) or not (best.fault or best.has_matches):
            break
        mixture = LearnedMixture(table, Route(narrow=field))
        if astray or surest.sum() > FEW_MATCHES:
            mixture.anchor(table, surest)
        narrow = Attempt.run(usual.evidence, Training.start(mixture, table, usual.training.unique))
        # Any narrower class is a little more decisive, so it must remove half the doubt.
        if astray or usual.fault or 1 - narrow.decisiveness < (1 - usual.decisiveness) / 2:
            best = max(best, narrow, key=_merit)
        bar = DECISIVE
    return best


def _fields_gone_astray(attempt: Attempt) -> list[int]:
    """Where a fit is faulty or doubtful, the telling fields on which its matches seldom agree."""
    if not attempt.has_matches or _merit(attempt) >= (True, DOUBTFUL):
        return []
    schema, fields = attempt.schema, seldom_agreeing(attempt.margins)
    # Two files seldom write a text alike, so that is no sign of a wrong class.
    excused = schema.texts if schema.pairing.files > 1 and not attempt.fault else []
    return [
        j for j in fields if schema.names[j] not in excused and j in attempt.evidence.table.used
    ]


def _surest_matches(attempt: Attempt, astray: list[int]) -> Array:
    """By pattern, the sure matches that agree on most fields on which the fit has strayed."""
    graph, beliefs, patterns = (
        attempt.outcome.graph,
        attempt.outcome.beliefs,
        attempt.evidence.table.patterns,
    )
    is_sure = (beliefs.own_log_odds > SURE) & (beliefs.log_odds > 0)
    counts = np.bincount(graph.places, is_sure * beliefs.weights * graph.counts, len(patterns))
    return counts * (2 * patterns.in_upper_half[:, astray].sum(axis=1) >= len(astray))


def _narrowing_fields(attempt: Attempt) -> list[int]:
    """The fields on which look-alikes may be taken to differ, the most telling first."""
    schema, used = attempt.schema, attempt.evidence.table.used
    # Two files may write any text but the title so differently that matches would be lost.
    texts = [schema.names.index(name) for name in schema.texts]
    fields = schema.with_role(Role.TITLE) if schema.pairing.files > 1 else texts
    fields = [j for j in fields if j in used and not has_households(schema)]
    return sorted(fields, key=lambda j: upper_half(attempt.margins.strangers[j]))


def without_doubtful_duplicates(attempt: Attempt) -> Attempt:
    """In place of a doubtful fit, one for files without duplicates, unless that is clearly worse.

    Where matches are doubtful, look-alikes pass for duplicates, and then nothing competes.
    """
    files = attempt.schema.pairing.files
    is_open = files > 1 and not all(attempt.training.unique)
    if not is_open or _merit(attempt) >= (True, DOUBTFUL):
        return attempt
    overlap = attempt.training.overlap._replace(repeats=(UNIQUE,) * files)
    training = replace(deepcopy(attempt.training), overlap=overlap, unique=(True,) * files)
    unique = Attempt.run(attempt.evidence, training)
    is_as_good = attempt.fault or unique.decisiveness > attempt.decisiveness - _CLEARLY_BETTER
    return unique if is_as_good and not unique.fault else attempt

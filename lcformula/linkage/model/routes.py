"""The other routes that a fit takes when the usual one fails its checks or leaves doubt.

A route is a further attempt under other assumptions. Attempts are ranked by whether they are sound,
and then by their decisiveness: the F1 that each expects of itself.
"""

from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.checks import seldom_agreeing_fields
from lcformula.linkage.model.learned_mixture import FEW_MATCHES, LearnedMixture, Route
from lcformula.linkage.model.likeness import upper_half_chance
from lcformula.linkage.model.near_copies import near_copies
from lcformula.linkage.model.training import Training
from lcformula.linkage.resolve.competition import UNIQUE
from lcformula.linkage.resolve.merging import SURE
from lcformula.linkage.schema.comparisons import PERSONAL_ROLES, Role
from lcformula.linkage.schema.roles import has_households, naming_fields, whole_name_fields

# These are levels of decisiveness. Higher ones would try more routes, each at the cost of a fit.
# From this level on, no other route can gain anything.
BEYOND_DOUBT = 0.99
# From this level on, the class of matches stands apart.
DECISIVE = 0.9
# Below this level, the matches may be no class at all.
DOUBTFUL = 0.85
# A doubtful fit keeps its duplicates only if it is this much more decisive than one without.
_CLEARLY_BETTER = 0.05
# Any narrower class is a little more decisive, so it may leave only this share of the doubt.
_DOUBT_LEFT_BY_NARROWING = 0.5
# Each field that is tried costs a fit, and the most telling ones are tried first.
_MOST_NARROW_ROUTES = 3


class _Merit(NamedTuple):
    """The rank of an attempt. Merits compare as tuples, so any sound fit beats any faulty one."""

    is_sound: bool
    decisiveness: float


def _merit(attempt: Attempt) -> _Merit:
    """An attempt's rank. One that finds no matches yields only to one that is decisive."""
    return _Merit(not attempt.fault, attempt.decisiveness if attempt.has_matches else DECISIVE)


def _reaches(attempt: Attempt, decisiveness: float) -> bool:
    """Whether an attempt is sound, and at least this decisive."""
    merit = _merit(attempt)
    return merit.is_sound and merit.decisiveness >= decisiveness


def may_be_too_narrow(usual: Attempt) -> bool:
    """Whether the strangers' dependence may have swallowed matches that share little but a name.

    Between files, competition keeps the broad route in check. Within one, the route is open only if
    most records share their name with another, so that large clusters can bear it out.
    """
    schema = usual.schema
    if not naming_fields(schema) or has_households(schema):
        return False
    # The comparison is strict, so that a fit without matches is tried again.
    if _merit(usual) > _Merit(True, DECISIVE):
        return False
    if schema.pairing.file_count > 1:
        return not schema.places_with_role(Role.NAME)
    if schema.places_with_role(Role.NAME, Role.TITLE):
        possible_names = [whole_name_fields(schema)]
    else:
        possible_names = [[j] for j in naming_fields(schema)]
    record_count = usual.evidence.table.file_sizes[0]
    return any(
        near_copies(usual.evidence.compared, name_fields).linked_record_count > record_count / 2
        for name_fields in possible_names
    )


def is_broad_better(usual: Attempt, broad: Attempt) -> bool:
    """Whether the fit by the broad route should replace the usual one.

    Within one file it must also not be doubtful, and put most records in clusters of over two.
    """
    if broad.schema.pairing.file_count > 1:
        return _merit(broad) > _merit(usual)
    clusters = broad.people.clustering.cluster
    in_large_clusters = broad.people_weights[np.bincount(clusters)[clusters] > 2].sum()
    is_borne_out = in_large_clusters > sum(broad.evidence.table.file_sizes) / 2
    return is_borne_out and _merit(broad) > max(_merit(usual), _Merit(True, DOUBTFUL))


def try_second_start(usual: Attempt) -> Attempt:
    """The usual fit, unless one that starts with the twins among the relatives is more decisive.

    Where true matches are few, the counts hardly say which class twins and namesakes belong to.
    """
    if not has_households(usual.schema) or _reaches(usual, DECISIVE):
        return usual
    table = usual.evidence.table
    personal_codes = table.patterns.codes[:, usual.schema.places_with_role(*PERSONAL_ROLES)]
    matches = _sure_matches(usual) * (personal_codes != 0).all(axis=1)
    mixture = LearnedMixture(table, Route())
    mixture.matches.update(table.patterns, matches)
    start = Training.start(mixture, table, usual.training.unique, matches.sum())
    return max(usual, Attempt.run(usual.evidence, start), key=_merit)


def try_narrow_routes(usual: Attempt) -> Attempt:
    """The usual fit, unless one that keeps look-alikes out of the matches is far more decisive."""
    table, strayed_fields = usual.evidence.table, _strayed_fields(usual)
    # The true matches are taken to be the sure ones that agree on half of those fields or more.
    agreements = table.patterns.in_upper_half[:, strayed_fields].sum(axis=1)
    matches = _sure_matches(usual) * (2 * agreements >= len(strayed_fields))
    routes = [Route(narrow_field=j) for j in _narrowing_fields(usual)[:_MOST_NARROW_ROUTES]]
    if strayed_fields and not routes:
        # No subclass can be added, but a fixed m may be enough.
        routes = [Route()]

    best = usual
    for number, route in enumerate(routes):
        is_good_enough = _reaches(best, DECISIVE if number else BEYOND_DOUBT)
        is_soundly_empty = not best.fault and not best.has_matches
        if is_good_enough or is_soundly_empty:
            break
        mixture = LearnedMixture(table, route)
        if strayed_fields or matches.sum() > FEW_MATCHES:
            mixture.fix_matches(table, matches)
        narrow = Attempt.run(usual.evidence, Training.start(mixture, table, usual.training.unique))
        allowed_doubt = _DOUBT_LEFT_BY_NARROWING * (1 - usual.decisiveness)
        if strayed_fields or usual.fault or 1 - narrow.decisiveness < allowed_doubt:
            best = max(best, narrow, key=_merit)
    return best


def _sure_matches(attempt: Attempt) -> Array:
    """The weighted count, by pattern, of the links that are sure from their scores alone."""
    graph, beliefs = attempt.final_state.graph, attempt.final_state.beliefs
    is_sure = (beliefs.pairwise_log_odds > SURE) & (beliefs.log_odds > 0)
    weights = is_sure * beliefs.weights * graph.pair_counts
    return np.bincount(graph.pattern_places, weights, len(attempt.evidence.table.numbers))


def _strayed_fields(attempt: Attempt) -> list[int]:
    """The telling fields on which the matches of a faulty or doubtful fit seldom agree."""
    if not attempt.has_matches or _reaches(attempt, DOUBTFUL):
        return []
    schema, used_fields = attempt.schema, attempt.evidence.table.used_fields
    # Two files seldom write a text alike, so that is no sign of a wrong class.
    excused = schema.text_names if schema.pairing.file_count > 1 and not attempt.fault else []
    return [
        j
        for j in seldom_agreeing_fields(attempt.margins)
        if j in used_fields and schema.names[j] not in excused
    ]


def _narrowing_fields(attempt: Attempt) -> list[int]:
    """The fields on which look-alikes may be taken to differ, the most telling first."""
    schema = attempt.schema
    if has_households(schema):
        return []
    if schema.pairing.file_count > 1:
        # Two files may write any text but the title so differently that matches would be lost.
        fields = schema.places_with_role(Role.TITLE)
    else:
        fields = [schema.names.index(name) for name in schema.text_names]
    fields = [j for j in fields if j in attempt.evidence.table.used_fields]
    return sorted(fields, key=lambda j: upper_half_chance(attempt.margins.strangers[j]))


def try_without_duplicates(attempt: Attempt) -> Attempt:
    """In place of a doubtful fit, one for files without duplicates, unless that is clearly worse.

    Where matches are doubtful, look-alikes pass for duplicates, and then nothing competes.
    """
    file_count = attempt.schema.pairing.file_count
    if file_count == 1 or all(attempt.training.unique) or _reaches(attempt, DOUBTFUL):
        return attempt
    overlap = attempt.training.overlap._replace(repeat_weights=(UNIQUE,) * file_count)
    training = replace(deepcopy(attempt.training), overlap=overlap, unique=(True,) * file_count)
    one_to_one = Attempt.run(attempt.evidence, training)
    is_as_good = attempt.fault or one_to_one.decisiveness > attempt.decisiveness - _CLEARLY_BETTER
    return one_to_one if is_as_good and not one_to_one.fault else attempt

"""Simulated matches, which show how often matches agree on each combination of blocking keys.

Before the first fit they come from guessed error rates, and afterwards from the fit's matches.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.keys import Key, Phonetic, Prefix, RareWord
from lcformula.linkage.blocking.numbering import key_codes
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.records.vocabulary import WORD_PARTS
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.schema import Schema

# The number of simulated matches. More would measure smaller gains, and slow the search for rules.
# It must be a multiple of 64, because the search packs the draws into words of that many bits.
DRAWS = 1 << 14
# One draw in this many copies a real match whole, which keeps any dependence between the fields'
# errors. The others mix the fields of different matches.
DRAWS_PER_INTACT_MATCH = 4
# The guessed share of matches that have an error in any one field. A high guess favours rules that
# still find matches in dirty files. Two sources seldom write a long text exactly alike.
_GUESSED_ERROR_RATE = 0.3
_GUESSED_TEXT_ERROR_RATE = 0.8
# The guess keeps the weight of this many real matches, so that a handful cannot overrule it.
_GUESS_WEIGHT = 20
# For other kinds than names and texts, the prefix that is tried as a key: the year of a date, the
# area of a postcode, and the house number of an address with the first letters of its street.
_PREFIX_LENGTHS = {"date": 4, "month": 4, "postcode": 3, "address": 5}


def _tolerant_keys(name: str, kind: str) -> dict[Key, float]:
    """Return the keys that can agree in spite of an error, and the share of errors each survives.

    The shares are guesses, higher for keys that keep less of the value. Real matches replace them
    after the first fit.
    """
    if kind in ("given_name", "surname"):
        return {Phonetic(name): 0.4, Prefix(name, 2): 0.55, Prefix(name, 1): 0.7}
    if kind in ("text", "organisation"):
        rare_words = [RareWord(name, part) for part in range(1, WORD_PARTS + 1)]
        return dict.fromkeys([Prefix(name, 4), *rare_words], 0.3)
    if kind in _PREFIX_LENGTHS:
        return {Prefix(name, _PREFIX_LENGTHS[kind]): 0.5}
    return {}


class _FieldKeys(NamedTuple):
    """A compared field and the keys that a rule could take from it.

    Attributes
    ----------
    survival : dict
        For each key, the guessed share of the field's errors that leave the key unchanged.
    is_present : (records,) bool array
        Whether the value is neither blank nor a placeholder.
    value_count : int
        The number of distinct values, apart from the blank.
    """

    name: str
    role: Role
    survival: dict[Key, float]
    is_present: Array
    value_count: int


def _usable_fields(records: Records, schema: Schema) -> list[_FieldKeys]:
    """Return the fields that have several values, in an order that their contents fix.

    The fields take their random numbers in turn, so this order keeps the draws from depending on
    the order or the names of the columns, or on a constant column.
    """
    fields = []
    for comparison in schema.comparisons:
        name = comparison.name
        value_count = len(records.columns[name].values) - 1
        if value_count > 1:
            survival = {Key(name): 0.0} if comparison.has_exact else {}
            survival |= _tolerant_keys(name, schema.columns[name].kind)
            is_present = compared_codes(records, schema, name) > 0
            fields.append(_FieldKeys(name, comparison.role, survival, is_present, value_count))
    return sorted(fields, key=lambda field: (field.value_count, field.role, field.is_present.sum()))


class KeyAgreement:
    """Simulates matches among some records.

    Each simulation returns a (DRAWS,) bool array for each key, which says whether each simulated
    match agrees on that key.
    """

    def __init__(self, records: Records, schema: Schema):
        self._records, self._schema = records, schema
        self._fields = _usable_fields(records, schema)
        self._rng = np.random.default_rng(0)

    def from_guess(self, roles: Collection[Role] = tuple(Role)) -> dict[Key, Array]:
        """Simulate pairs that share the fields with these roles, but for errors and blanks.

        With all roles the pairs are matches. With fewer they are look-alikes, such as two people
        in one home. The blanks are those of random pairs of the records.
        """
        left, right = self._random_pairs()
        agreement = {}
        for field in self._fields:
            can_agree = field.is_present[left] & field.is_present[right] & (field.role in roles)
            # Pairs that share a single role, such as a title, get the usual rate for texts too.
            has_text_errors = field.name in self._schema.text_names and len(roles) > 1
            error_rate = _GUESSED_TEXT_ERROR_RATE if has_text_errors else _GUESSED_ERROR_RATE
            # A draw above 1 has no error. Below that it is uniform, and lower for a worse error.
            likeness = self._rng.random(DRAWS) / error_rate
            for key, survival in field.survival.items():
                # An error that spoils a short prefix spoils the longer ones too, whereas each
                # rare word is lost independently.
                key_likeness = self._rng.random(DRAWS) if isinstance(key, RareWord) else likeness
                is_unchanged = (likeness > 1) | (key_likeness > 1 - survival)
                agreement[key] = can_agree & (self._codes(key)[left] > 0) & is_unchanged
        return agreement

    def from_matches(self, left: Array, right: Array) -> dict[Key, Array]:
        """Simulate pairs like the real matches whose records are in these rows.

        Every match that was found agrees on some rule. So most draws take each field from a
        different match, which shows the combinations of errors that the rules so far have missed.
        """
        agreement = self.from_guess()
        real_draws = DRAWS * len(left) // (len(left) + _GUESS_WEIGHT)
        match_count = max(len(left), 1)
        intact = np.arange(real_draws // DRAWS_PER_INTACT_MATCH) % match_count

        def draw_donors() -> Array:
            return np.append(intact, self._rng.integers(0, match_count, real_draws - len(intact)))

        # The fields of a home change together when someone moves, so they share their donors.
        home_donors = draw_donors()
        for field in self._fields:
            donors = home_donors if field.role is Role.HOME else draw_donors()
            for key in field.survival:
                codes = self._codes(key)
                agrees = (codes[left] == codes[right]) & (codes[left] > 0) & field.is_present[left]
                agreement[key][:real_draws] = agrees[donors]
        return agreement

    def _codes(self, key: Key) -> Array:
        return key_codes(self._records, self._schema, key)[0]

    def _random_pairs(self) -> tuple[Array, Array]:
        """Draw the rows of random pairs, in a way that ignores the order of rows and of files."""
        hashes, sources = self._records.hashes, self._records.sources
        order = np.argsort(hashes, kind="stable")
        files = [order]
        if self._schema.pairing.is_between_two_files:
            files = [order[sources[order] == source] for source in (0, 1)]
            files.sort(key=lambda rows: (len(rows), int(hashes[rows].sum())))
        left = files[0][self._rng.integers(0, len(files[0]), DRAWS)]
        right = files[-1][self._rng.integers(0, len(files[-1]), DRAWS)]
        return left, right

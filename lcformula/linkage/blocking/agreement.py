"""On which blocking keys matches agree: at first by a guess, and then as the fit finds."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.keys import Key, Phonetic, Prefix, RareWord, key_codes
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.records.vocabulary import WORD_PARTS
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.schema import Schema

DRAWS = 1 << 14
# Before any match is known, so many of them are taken to have an error in each field.
_FIRST_ERROR_RATE = 0.3
# That guess keeps the weight of so many matches beside those that are found.
_GUESSED_MATCHES = 20


class _Field(NamedTuple):
    """A field's keys, each with the share of errors that it is first taken to survive."""

    name: str
    role: Role
    keys: dict[Key, float]
    is_present: Array


def _rough_keys(name: str, kind: str) -> dict[Key, float]:
    if kind in ("given_name", "surname"):
        return {Phonetic(name): 0.4, Prefix(name, 2): 0.55, Prefix(name, 1): 0.7}
    if kind in ("text", "organisation"):
        return {Prefix(name, 4): 0.3} | {
            RareWord(name, part + 1): 0.3 for part in range(WORD_PARTS)
        }
    lengths = {"date": 4, "month": 4, "postcode": 3, "address": 5}
    return {Prefix(name, lengths[kind]): 0.5} if kind in lengths else {}


class KeyAgreement:
    """Draws of matches, as a bool array for each key that says which of them agree on it."""

    def __init__(self, records: Records, schema: Schema):
        self.records, self.schema = records, schema
        self._rng = np.random.default_rng(0)
        fields = []
        for comparison in schema.comparisons:
            name, kind = comparison.name, schema.columns[comparison.name].kind
            keys = ({Key(name): 0.0} if comparison.has_exact else {}) | _rough_keys(name, kind)
            fields.append(
                _Field(name, comparison.role, keys, compared_codes(records, schema, name) > 0)
            )
        # The draws must not follow the columns' order or names, nor a column with only one value.
        self._fields = sorted(
            (field for field in fields if len(records.columns[field.name].values) > 2),
            key=lambda field: (
                len(records.columns[field.name].values),
                field.role,
                field.is_present.sum(),
            ),
        )

    def guessed(self, roles: Collection[Role] = tuple(Role)) -> dict[Key, Array]:
        """Pairs that have the records' blanks, and mostly agree on the fields with these roles."""
        by_hash = np.argsort(self.records.hashes, kind="stable")
        files = [by_hash]
        if self.schema.pairing.between:
            files = [by_hash[self.records.sources[by_hash] == source] for source in (0, 1)]
        # Nor may they follow the order of the files.
        files.sort(key=lambda rows: (len(rows), int(self.records.hashes[rows].sum())))
        left, right = (
            rows[self._rng.integers(0, len(rows), DRAWS)] for rows in (files[0], files[-1])
        )
        agreement = {}
        for field in self._fields:
            usable = field.is_present[left] & field.is_present[right] & (field.role in roles)
            is_text = field.name in self.schema.texts
            # Two sources seldom write a long text exactly alike.
            damage = self._rng.random(DRAWS) / (
                0.8 if is_text and len(roles) > 1 else _FIRST_ERROR_RATE
            )
            for key, survives in field.keys.items():
                luck = self._rng.random(DRAWS) if isinstance(key, RareWord) else damage
                has_key = key_codes(self.records, self.schema, key)[0][left] > 0
                agreement[key] = usable & has_key & ((damage > 1) | (luck > 1 - survives))
        return agreement

    def found(self, left: Array, right: Array) -> dict[Key, Array]:
        """Pairs like the matches in these rows.

        Every match that was found agrees on some rule. So most draws take each field from another
        match, which shows the combinations of errors that the rules so far have missed.
        """
        agreement = self.guessed()
        real = DRAWS * len(left) // (len(left) + _GUESSED_MATCHES)
        whole = np.arange(real // 4) % max(len(left), 1)

        def donors() -> Array:
            return np.append(whole, self._rng.integers(0, max(len(left), 1), real - len(whole)))

        # The fields of a home change together.
        of_home = donors()
        for field in self._fields:
            chosen = of_home if field.role is Role.HOME else donors()
            for key in field.keys:
                codes = key_codes(self.records, self.schema, key)[0]
                agrees = (codes[left] == codes[right]) & (codes[left] > 0) & field.is_present[left]
                agreement[key][:real] = agrees[chosen]
        return agreement

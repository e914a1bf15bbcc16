"""Synthetic people in households, with duplicates, for examples, tests and benchmarks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.datasets.variations import ENGLISH_NAMES, rewritten
from lcformula.exceptions import DataError, check_count

_ONSETS = [*"bcdfghjklmnprstvwz", "br", "ch", "cl", "dr", "fr", "gr", "sh", "st", "th", "tr"]
_VOWELS = ["a", "e", "i", "o", "u", "a", "e", "i", "o", "ia", "ou", "ee"]
_CODAS = ["", "", "", "n", "l", "r", "s", "m", "t", "ck", "nd"]
_STREET_KINDS = [" street", " road", " avenue", " lane", " drive"]
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_HOUSEHOLD_SIZES = [0.28, 0.34, 0.16, 0.14, 0.06, 0.02]
_LAST_DAY = np.datetime64("2025-12-31")
# For each field, the chance of a typo in a repeated record, and of a blank in any record.
_FAULTS = {
    "first": (0.08, 0.005),
    "last": (0.07, 0.005),
    "sex": (0.0, 0.01),
    "dob": (0.05, 0.02),
    "street": (0.08, 0.03),
    "zip": (0.03, 0.02),
    "phone": (0.04, 0.2),
}


def people(
    n: int = 20_000,
    *,
    seed: int = 0,
    duplicates: float = 0.2,
    twins: float = 0.03,
    movers: float = 0.15,
    noise: float = 1.0,
    english_names: bool = False,
    variations: Sequence[str] = (),
) -> pd.DataFrame:
    """``n`` records of made-up people, some of whom appear more than once.

    Households share an address and a phone, and mostly a surname. Some children are twins, and
    some sons have their father's name. Names are built from syllables, with skewed frequencies.

    Parameters
    ----------
    duplicates : float
        The share of records that repeat an earlier person.
    twins : float
        The chance that a child is the twin of the one before.
    movers : float
        The share of repeated records with a new address.
    noise : float
        Scales the rates of typos, replaced values and blanks.
    english_names : bool
        The commonest given names are English ones, which have nicknames.
    variations : list of str
        Other ways of writing the whole file, from ``datasets.VARIATIONS``. The people and their
        typos stay the same, so rows of two calls with one seed can be linked.

    Returns
    -------
    DataFrame
        ``id``; the fields ``first``, ``last``, ``sex``, ``dob``, ``street``, ``zip`` and
        ``phone``; and the truth, ``person``. Variations change the fields.

    Examples
    --------
    >>> list(lcf.datasets.people(100, variations=["surname_first", "birth_year"]).columns)
    ['id', 'name', 'sex', 'birth_year', 'street', 'zip', 'phone', 'person']
    """
    import pyarrow as pa

    check_count("n", n, least=2)
    if not (0 <= duplicates < 1 and 0 <= twins <= 1 and 0 <= movers <= 1 and 0 <= noise <= 4):
        raise DataError("duplicates, twins and movers are shares, and noise runs from 0 to 4.")
    rng = np.random.default_rng(seed)
    world = _World(rng, n)
    if english_names:
        world.given[: len(ENGLISH_NAMES)] = ENGLISH_NAMES
    originals = max(n - round(n * duplicates), 1)
    person = np.concatenate([np.arange(originals), rng.integers(0, originals, n - originals)])
    facts = {name: values[person] for name, values in world.persons(originals, twins).items()}
    repeated = np.arange(n) >= originals
    world.change(facts, repeated, movers, noise)
    order = rng.permutation(n)
    columns = {"id": pa.array(np.arange(1, n + 1))}
    for name, (typo, blank) in _FAULTS.items():
        text = _mistype(world.spell(name, facts), repeated & (rng.random(n) < typo * noise), rng)
        columns[name] = text.take(pa.array(order, mask=rng.random(n) < blank * noise))
    return rewritten(pa.table(columns | {"person": person[order]}).to_pandas(), variations, seed)


class _World:
    """Vocabularies, and facts about people as numbers that index them."""

    def __init__(self, rng: np.random.Generator, records: int):
        self.rng = rng
        self.given, self.surnames = (
            self._words(2400, 2),
            self._words(min(200 * int(records**0.5), 60_000), 3),
        )
        self.streets = [word + rng.choice(_STREET_KINDS) for word in self._words(3000, 2)]
        self.zips = rng.choice(99_000, min(max(records // 400, 20), 30_000), replace=False) + 1000

    def _words(self, number: int, most_syllables: int) -> list[str]:
        parts = [
            self.rng.choice(pool, (2 * number, most_syllables))
            for pool in (_ONSETS, _VOWELS, _CODAS)
        ]
        syllables = np.char.add(np.char.add(parts[0], parts[1]), parts[2]).tolist()
        lengths = self.rng.integers(2, most_syllables + 1, 2 * number)
        words = dict.fromkeys(
            "".join(own[:length]) for own, length in zip(syllables, lengths, strict=True)
        )
        return list(words)[:number]

    def _skewed(self, size: int, number: int, flatness: float) -> Array:
        """Zipf and Mandelbrot's law: a few values are common, and most are rare."""
        weights = 1 / (np.arange(size) + flatness)
        return self.rng.choice(size, number, p=weights / weights.sum())

    def _first_names(self, sex: Array) -> Array:
        return 2 * self._skewed(len(self.given) // 2, len(sex), 4) + sex

    def _surnames(self, number: int) -> Array:
        return self._skewed(len(self.surnames), number, 12)

    def _homes(self, number: int) -> dict[str, Array]:
        area = self._skewed(len(self.zips), number, len(self.zips) / 4)
        street = (area * 37 + self.rng.integers(0, 40, number)) % len(self.streets)
        phone = (200 + area % 700) * 10**7 + self.rng.integers(2 * 10**6, 10**7, number)
        return {
            "zip": self.zips[area],
            "street": street,
            "number": self.rng.integers(1, 300, number),
            "phone": phone,
        }

    def persons(self, number: int, twins: float) -> dict[str, Array]:
        rng = self.rng
        sizes = rng.choice(len(_HOUSEHOLD_SIZES), number, p=_HOUSEHOLD_SIZES) + 1
        home = np.repeat(np.arange(number), sizes)[:number]
        head = np.searchsorted(home, home)
        rank = np.arange(number) - head
        facts = {name: values[home] for name, values in self._homes(home[-1] + 1).items()}
        sex = rng.integers(0, 2, number)
        sex = np.where((rank == 1) & (rng.random(number) < 0.95), 1 - sex[head], sex)
        age = np.where(sizes[home] > 2, rng.uniform(36, 60, number), rng.uniform(19, 90, number))[
            head
        ]
        age += np.where(rank == 1, rng.normal(0, 3, number), 0) - (rank > 1) * rng.uniform(
            20, 36, number
        )
        days = (age * 365.25).astype(int)
        twin = np.flatnonzero((rank > 2) & (rng.random(number) < twins))
        days[twin] = days[twin - 1]
        first, last = self._first_names(sex), self._surnames(number)
        junior = (rank == 2) & (sex == 0) & (sex[head] == 0) & (rng.random(number) < 0.08)
        keeps_own = rng.random(number) < np.where(rank == 1, 0.25, 0.07)
        first, last = np.where(junior, first[head], first), np.where(keeps_own, last, last[head])
        return facts | {"first": first, "last": last, "sex": sex, "dob": days}

    def change(self, facts: dict[str, Array], repeated: Array, movers: float, noise: float) -> None:
        """What happens between two records of a person, typos aside."""

        def some(chance: float) -> Array:
            return np.flatnonzero(repeated & (self.rng.random(len(repeated)) < chance))

        moved = some(movers)
        for name, values in self._homes(len(moved)).items():
            changes = self.rng.random(len(moved)) < (0.6 if name == "phone" else 1)
            facts[name][moved[changes]] = values[changes]
        married, renamed, redated = some(0.03 * noise), some(0.015 * noise), some(0.01 * noise)
        facts["last"][married] = self._surnames(len(married))
        facts["first"][renamed] = self._first_names(facts["sex"][renamed])
        facts["dob"][redated] = self.rng.integers(0, 30_000, len(redated))
        facts["sex"][some(0.005 * noise)] ^= 1

    def spell(self, name: str, facts: dict[str, Array]) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        values = facts[name]
        if name == "dob":
            return pa.array(_LAST_DAY - values).cast(pa.string())
        if name in ("zip", "phone"):
            return pc.utf8_lpad(pa.array(values).cast(pa.string()), 5, "0")
        words = {
            "first": self.given,
            "last": self.surnames,
            "sex": ["m", "f"],
            "street": self.streets,
        }
        text = pc.utf8_title(pa.array(words[name])).take(values)
        if name == "street":
            return pc.binary_join_element_wise(
                pa.array(facts["number"]).cast(pa.string()), text, " "
            )
        return text


def _mistype(text: Any, chosen: Array, rng: np.random.Generator) -> Any:
    """Replace, drop, double or transpose one character of the chosen values."""
    import pyarrow as pa
    import pyarrow.compute as pc

    mistyped = []
    for word, (where, how, which) in zip(
        text.filter(chosen).to_pylist(), rng.random((chosen.sum(), 3)).tolist(), strict=True
    ):
        at = int(where * len(word))
        at -= word[at] in "- "
        if word[at].isdigit():
            typed = str(int(which * 10))
        else:
            typed = (_LETTERS[int(which * 26)], "", word[at] * 2)[int(how * 3)]
        if how > 0.8 and word[at + 1 : at + 2].isalnum():
            mistyped.append(word[:at] + word[at + 1] + word[at] + word[at + 2 :])
        else:
            mistyped.append(word[:at] + typed + word[at + 1 :])
    return pc.replace_with_mask(text, pa.array(chosen), pa.array(mistyped, pa.string()))

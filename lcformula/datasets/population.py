"""The households behind the made-up records, and what changes in their lives.

The numbers here are judgements, not estimates from any real population. They aim at files in which
relatives, namesakes and movers all occur often enough to matter. A change to any of them, or to the
order of the draws, changes every seeded example and benchmark.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array

# For each fact, such as "first" or "zip", this holds an integer for every person or record.
Facts = dict[str, Array]

# A syllable is an onset, a vowel and a coda. An entry that is repeated is drawn more often.
_ONSETS = [*"bcdfghjklmnprstvwz", "br", "ch", "cl", "dr", "fr", "gr", "sh", "st", "th", "tr"]
_VOWELS = ["a", "e", "i", "o", "u", "a", "e", "i", "o", "ia", "ou", "ee"]
_CODAS = ["", "", "", "n", "l", "r", "s", "m", "t", "ck", "nd"]
# Syllables can spell these words by chance, and the records appear in teaching and on review pages.
_OBSCENE_START = re.compile("f(?=uck)|sh(?=it)|c(?=unt|ock)|d(?=ick)|t(?=its)")
_STREET_KINDS = [" street", " road", " avenue", " lane", " drive"]

# Given names and streets are fixed in number. A larger file has more surnames, as the square root
# of its size, and more postcodes in proportion.
_GIVEN_NAMES, _STREETS = 2400, 3000
_SURNAMES_PER_ROOT, _MAX_SURNAMES = 200, 60_000
_RECORDS_PER_ZIP, _MIN_ZIPS, _MAX_ZIPS = 400, 20, 30_000
# A value's frequency is 1 / (rank + flatness), so given names are more concentrated than surnames.
# For postcodes the flatness is a share of their number: the largest is five times the smallest.
_GIVEN_NAME_FLATNESS, _SURNAME_FLATNESS, _ZIP_FLATNESS_SHARE = 4, 12, 0.25

# Postcodes have five digits, and some start with a zero that a spreadsheet would lose.
_ZIP_DIGITS, _LOWEST_ZIP = 5, 1000
# Each postcode has a run of the streets, which starts this far from that of the one before. So a
# street says much about the postcode, as in real addresses.
_STREETS_PER_ZIP, _STREET_STRIDE = 40, 37
_HOUSE_NUMBERS = (1, 300)
# A phone has an area code that follows from the postcode, and then seven digits.
_LOWEST_AREA_CODE, _AREA_CODES = 200, 700
_LOCAL_NUMBERS = (2 * 10**6, 10**7)

# These are the shares of households with one to six members. The first member is the head, the
# second a partner, and the others are children.
_HOUSEHOLD_SIZES = [0.28, 0.34, 0.16, 0.14, 0.06, 0.02]
_PARTNER, _FIRST_CHILD = 1, 2
_MALE = 0
_OTHER_SEX_PARTNERS = 0.95
# Ages are in years, on a fixed day so that the records do not depend on today's date. A parent is
# at least as old as the greatest age at a birth, so no child is born after that day.
_LAST_DAY, _DAYS_PER_YEAR = np.datetime64("2025-12-31"), 365.25
_ADULT_AGES, _PARENT_AGES, _AGES_AT_BIRTH = (19, 90), (36, 60), (20, 36)
_PARTNER_AGE_SD = 3
# This share of men's first children, if sons, have their father's given name.
_JUNIORS = 0.08
# These shares of partners and of children have another surname than the head's.
_PARTNERS_WITH_OTHER_SURNAME, _CHILDREN_WITH_OTHER_SURNAME = 0.25, 0.07

# This share of movers change their phone too.
_MOVERS_WITH_NEW_PHONE = 0.6
# These are the chances that a repeated record has a wholly different value, at a noise of 1.
_NEW_SURNAME, _NEW_GIVEN_NAME, _WRONG_BIRTH_DATE, _WRONG_SEX = 0.03, 0.015, 0.01, 0.005
# A wrong birth date is any within this many days, which is about a lifetime.
_MAX_WRONG_AGE_DAYS = 30_000


class Population:
    """The names and places for a file of so many records, and the drawing of its people.

    A name or a street is held as its index in a vocabulary, and a birth date as an age in days.
    Only :meth:`spell` makes text. Given names with an even index are men's.
    """

    def __init__(self, rng: np.random.Generator, records: int):
        self.rng = rng
        self.given_names = self._draw_words(_GIVEN_NAMES, max_syllables=2)
        surname_count = min(_SURNAMES_PER_ROOT * int(records**0.5), _MAX_SURNAMES)
        self.surnames = self._draw_words(surname_count, max_syllables=3)
        street_names = self._draw_words(_STREETS, max_syllables=2)
        self.streets = [name + rng.choice(_STREET_KINDS) for name in street_names]
        zip_count = min(max(records // _RECORDS_PER_ZIP, _MIN_ZIPS), _MAX_ZIPS)
        possible_zips = 10**_ZIP_DIGITS - _LOWEST_ZIP
        self.zips = _LOWEST_ZIP + rng.choice(possible_zips, zip_count, replace=False)

    def _draw_words(self, count: int, max_syllables: int) -> list[str]:
        """Distinct words of two syllables or more. Twice as many are drawn, as some will repeat."""
        shape = (2 * count, max_syllables)
        onsets, vowels, codas = (
            self.rng.choice(part, shape) for part in (_ONSETS, _VOWELS, _CODAS)
        )
        syllables = np.char.add(np.char.add(onsets, vowels), codas).tolist()
        lengths = self.rng.integers(2, max_syllables + 1, len(syllables))
        words = ("".join(row[:length]) for row, length in zip(syllables, lengths, strict=True))
        # No word has a "y", so the words stay distinct.
        return [_OBSCENE_START.sub("y", word) for word in list(dict.fromkeys(words))[:count]]

    def _draw_skewed(self, choices: int, count: int, flatness: float) -> Array:
        """Indices below ``choices``, by Zipf and Mandelbrot's law: few are common, most rare."""
        weights = 1 / (np.arange(choices) + flatness)
        return self.rng.choice(choices, count, p=weights / weights.sum())

    def _draw_given_names(self, sex: Array) -> Array:
        names_per_sex = len(self.given_names) // 2
        return 2 * self._draw_skewed(names_per_sex, len(sex), _GIVEN_NAME_FLATNESS) + sex

    def _draw_surnames(self, count: int) -> Array:
        return self._draw_skewed(len(self.surnames), count, _SURNAME_FLATNESS)

    def _draw_homes(self, count: int) -> Facts:
        area = self._draw_skewed(len(self.zips), count, len(self.zips) * _ZIP_FLATNESS_SHARE)
        street = area * _STREET_STRIDE + self.rng.integers(0, _STREETS_PER_ZIP, count)
        area_code = _LOWEST_AREA_CODE + area % _AREA_CODES
        phone = area_code * _LOCAL_NUMBERS[1] + self.rng.integers(*_LOCAL_NUMBERS, count)
        return {
            "zip": self.zips[area],
            "street": street % len(self.streets),
            "house_number": self.rng.integers(*_HOUSE_NUMBERS, count),
            "phone": phone,
        }

    def draw_persons(self, count: int, twins: float) -> Facts:
        """The facts of so many different people, household by household."""
        rng = self.rng
        sizes = rng.choice(len(_HOUSEHOLD_SIZES), count, p=_HOUSEHOLD_SIZES) + 1
        household = np.repeat(np.arange(count), sizes)[:count]
        head = np.searchsorted(household, household)
        rank = np.arange(count) - head
        homes = self._draw_homes(household[-1] + 1)

        sex = rng.integers(0, 2, count)
        is_other_sex = (rank == _PARTNER) & (rng.random(count) < _OTHER_SEX_PARTNERS)
        sex = np.where(is_other_sex, 1 - sex[head], sex)
        age_days = self._draw_ages(head, rank, sizes[household] > _FIRST_CHILD, twins)

        first, last = self._draw_given_names(sex), self._draw_surnames(count)
        is_mans_first_son = (rank == _FIRST_CHILD) & (sex == _MALE) & (sex[head] == _MALE)
        is_junior = is_mans_first_son & (rng.random(count) < _JUNIORS)
        has_other_surname = rng.random(count) < np.where(
            rank == _PARTNER, _PARTNERS_WITH_OTHER_SURNAME, _CHILDREN_WITH_OTHER_SURNAME
        )
        return {name: values[household] for name, values in homes.items()} | {
            "first": np.where(is_junior, first[head], first),
            "last": np.where(has_other_surname, last, last[head]),
            "sex": sex,
            "dob": age_days,
        }

    def _draw_ages(self, head: Array, rank: Array, has_children: Array, twins: float) -> Array:
        """Each person's age in days, which follows from that of the household's head."""
        rng, count = self.rng, len(head)
        parent_age, adult_age = rng.uniform(*_PARENT_AGES, count), rng.uniform(*_ADULT_AGES, count)
        age = np.where(has_children, parent_age, adult_age)[head]
        age += np.where(rank == _PARTNER, rng.normal(0, _PARTNER_AGE_SD, count), 0)
        age -= np.where(rank >= _FIRST_CHILD, rng.uniform(*_AGES_AT_BIRTH, count), 0)
        days = (age * _DAYS_PER_YEAR).astype(int)
        second_twins = np.flatnonzero((rank > _FIRST_CHILD) & (rng.random(count) < twins))
        days[second_twins] = days[second_twins - 1]
        return days

    def apply_changes(self, facts: Facts, is_repeat: Array, movers: float, noise: float) -> None:
        """Give some repeated records a new home, or a wholly different value, in place."""

        def draw_rows(chance: float) -> Array:
            return np.flatnonzero(is_repeat & (self.rng.random(len(is_repeat)) < chance))

        mover_rows = draw_rows(movers)
        for name, values in self._draw_homes(len(mover_rows)).items():
            chance = _MOVERS_WITH_NEW_PHONE if name == "phone" else 1
            is_changed = self.rng.random(len(mover_rows)) < chance
            facts[name][mover_rows[is_changed]] = values[is_changed]
        surname_rows = draw_rows(_NEW_SURNAME * noise)
        given_name_rows = draw_rows(_NEW_GIVEN_NAME * noise)
        birth_date_rows = draw_rows(_WRONG_BIRTH_DATE * noise)
        facts["last"][surname_rows] = self._draw_surnames(len(surname_rows))
        facts["first"][given_name_rows] = self._draw_given_names(facts["sex"][given_name_rows])
        wrong_ages = self.rng.integers(0, _MAX_WRONG_AGE_DAYS, len(birth_date_rows))
        facts["dob"][birth_date_rows] = wrong_ages
        facts["sex"][draw_rows(_WRONG_SEX * noise)] ^= 1

    def spell(self, field: str, facts: Facts) -> Any:
        """One field of the records, as an Arrow array of text."""
        values = facts[field]
        if field == "dob":
            return pa.array(_LAST_DAY - values).cast(pa.string())
        if field in ("zip", "phone"):
            return pc.utf8_lpad(pa.array(values).cast(pa.string()), _ZIP_DIGITS, "0")
        vocabularies = {
            "first": self.given_names,
            "last": self.surnames,
            "sex": ["m", "f"],
            "street": self.streets,
        }
        text = pc.utf8_title(pa.array(vocabularies[field])).take(values)
        if field == "street":
            house_numbers = pa.array(facts["house_number"]).cast(pa.string())
            return pc.binary_join_element_wise(house_numbers, text, " ")
        return text

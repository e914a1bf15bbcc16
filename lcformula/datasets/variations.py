"""Rewrite made-up records in the other ways in which real files hold the same facts."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from lcformula.exceptions import DataError, check_choice

# Men's and women's names alternate, as they do among the population's given names.
_NICKNAMES = {
    "James": "Jim", "Mary": "Molly", "John": "Jack", "Patricia": "Trish", "Robert": "Bob",
    "Jennifer": "Jenny", "Michael": "Mike", "Elizabeth": "Betty", "William": "Bill",
    "Barbara": "Barb", "David": "Dave", "Susan": "Sue", "Richard": "Dick", "Margaret": "Peggy",
    "Joseph": "Joe", "Sarah": "Sally", "Thomas": "Tom", "Dorothy": "Dot", "Charles": "Chuck",
    "Katherine": "Kate", "Anthony": "Tony", "Deborah": "Debbie", "Edward": "Ted",
    "Rebecca": "Becky", "Andrew": "Drew", "Cynthia": "Cindy", "Henry": "Hank", "Virginia": "Ginny",
    "Lawrence": "Larry", "Victoria": "Vicky",
}  # fmt: skip
ENGLISH_NAMES = list(_NICKNAMES)

_INITIALS = np.array(list("ABCDEFGHJKLMNPRSTW"))
# A middle initial and a suffix follow from the person's number, so that all of a person's records
# agree. This stride shares no factor with the number of initials, and so reaches every one.
_INITIAL_STRIDE = 7
# These two are judgements, high enough for a small file to show their effect. One man in so many is
# a "Jr.", and this share of women have a married name.
_JUNIOR_EVERY, _MARRIED_WOMEN = 9, 0.7
# Ages are taken at a visit in the year that follows the last births.
_FIRST_VISIT, _VISIT_DAYS = pd.Timestamp("2026-01-01"), 365
# Postcodes lie on a square grid with this south-west corner, of 2**_GRID_BITS points a side.
_SOUTH, _WEST, _GRID_BITS, _POINTS_PER_DEGREE = 35, -90, 10, 200
# A home lies up to this many steps north and east of its postcode's point, or a few kilometres.
# The two numbers share no factor, so that one hash gives two independent offsets.
_NORTH_STEPS, _EAST_STEPS, _STEPS_PER_DEGREE = 300, 301, 1e4

_PLACEHOLDERS = {
    "first": "Unknown",
    "last": "UNKNOWN",
    "dob": "9999-12-31",
    "street": "N/A",
    "phone": "000-000-0000",
}
_LONG_HEADERS = {
    "first": "PAT_FIRST_NAME",
    "last": "PAT_LAST_NAME",
    "sex": "patientGender",
    "dob": "dateOfBirth",
}

# A variation takes the records and a random generator, which most ignore, and gives new records.
Variation = Callable[[pd.DataFrame, Generator], pd.DataFrame]


def _replace_columns(people: pd.DataFrame, old: list[str], **new: pd.Series) -> pd.DataFrame:
    """The records with the ``new`` columns in the place of the ``old`` ones."""
    position = people.columns.get_loc(old[0])
    others = people.drop(columns=old)
    parts = [others.iloc[:, :position], pd.DataFrame(new), others.iloc[:, position:]]
    return pd.concat(parts, axis=1)


def _nicknames(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    return people.assign(first=people["first"].map(_NICKNAMES).fillna(people["first"]))


def _middle_initials(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    initials = _INITIALS[people["person"] * _INITIAL_STRIDE % len(_INITIALS)]
    return people.assign(first=people["first"] + " " + pd.Series(initials, people.index))


def _titles(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    titles = people["sex"].map({"M": "Mr ", "F": "Mrs. "}).fillna("Dr ")
    return people.assign(first=titles + people["first"])


def _suffixes(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    is_junior = (people["sex"] == "M") & (people["person"] % _JUNIOR_EVERY == 0)
    return people.assign(last=people["last"].mask(is_junior, people["last"] + " Jr."))


def _random_surnames(people: pd.DataFrame, rng: Generator) -> pd.Series:
    surnames = people["last"].dropna().sample(len(people), replace=True, random_state=rng)
    return surnames.set_axis(people.index)


def _double_surnames(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Join another surname to each, as often before it as after."""
    surname, other = people["last"], _random_surnames(people, rng)
    comes_first = rng.random(len(people)) < 0.5
    return people.assign(last=(surname + "-" + other).where(comes_first, other + "-" + surname))


def _maiden_names(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    is_married = (people["sex"] == "F") & (rng.random(len(people)) < _MARRIED_WOMEN)
    last = people["last"].mask(is_married, _random_surnames(people, rng))
    maiden_name = people["last"].where(is_married)
    return _replace_columns(people, ["last"], last=last, maiden_name=maiden_name)


def _full_name(people: pd.DataFrame, rng: Generator, template: str) -> pd.DataFrame:
    names = [
        template.format(given=given, surname=surname, SURNAME=surname.upper()).strip()
        for given, surname in zip(
            people["first"].fillna(""), people["last"].fillna(""), strict=True
        )
    ]
    return _replace_columns(people, ["first", "last"], name=pd.Series(names, people.index))


def _sex_codes(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    return people.assign(sex=people["sex"].map({"M": 1, "F": 2}).astype("Int64"))


def _birth_year(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    return _replace_columns(people, ["dob"], birth_year=people["dob"].str[:4])


def _date_parts(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    dates = people["dob"].str
    return _replace_columns(
        people, ["dob"], birth_year=dates[:4], birth_month=dates[5:7], birth_day=dates[8:]
    )


def _birth_dates(people: pd.DataFrame) -> pd.Series:
    """The birth dates as timestamps. One that a typo has made impossible is missing."""
    return pd.to_datetime(people["dob"], format="%Y-%m-%d", errors="coerce")


def _ages(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    births = _birth_dates(people)
    delays = pd.to_timedelta(rng.integers(0, _VISIT_DAYS, len(people)), "D")
    visits = pd.Series(_FIRST_VISIT + delays, people.index)
    is_before_birthday = visits.dt.strftime("%m-%d") < people["dob"].str[5:].fillna("")
    age = (visits.dt.year - births.dt.year - is_before_birthday).astype("Int64")
    visit_date = visits.dt.strftime("%Y-%m-%d")
    return _replace_columns(people, ["dob"], age=age.where(age >= 0), visit_date=visit_date)


def _sas_timestamps(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Write dates as 03FEB2001:00:00:00. One that a typo has made impossible stays as it is."""
    timestamps = _birth_dates(people).dt.strftime("%d%b%Y:00:00:00").str.upper()
    return people.assign(dob=timestamps.fillna(people["dob"]))


def _compact_timestamps(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    return people.assign(dob=people["dob"].str.replace("-", "") + "000000")


def _flats(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Add a flat's number. It is the length of the address, so that a household shares it."""
    numbers = people["street"].str.len().astype("Int64").astype(str)
    return people.assign(street="Flat " + numbers + ", " + people["street"])


def _random_digits(people: pd.DataFrame, rng: Generator, length: int) -> pd.Series:
    numbers = rng.integers(10 ** (length - 1), 10**length, len(people))
    return pd.Series(numbers, people.index).astype(str)


def _zip_plus_4(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    return people.assign(zip=people["zip"] + "-" + _random_digits(people, rng, length=4))


def _lost_zeros(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    return people.assign(zip=pd.to_numeric(people["zip"]).astype("Int64"))


def _phone_extensions(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    return people.assign(phone=people["phone"] + " x" + _random_digits(people, rng, length=3))


def _coordinates(people: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Add a point for each address. It comes from hashes, so that equal addresses share it."""
    zip_hash, home_hash = (
        pd.util.hash_array(people[name].to_numpy()) for name in ("zip", "street")
    )
    row, column = zip_hash % 2**_GRID_BITS, (zip_hash >> _GRID_BITS) % 2**_GRID_BITS
    north, east = home_hash % _NORTH_STEPS, home_hash % _EAST_STEPS
    points = pd.DataFrame(
        {
            "latitude": _SOUTH + row / _POINTS_PER_DEGREE + north / _STEPS_PER_DEGREE,
            "longitude": _WEST + column / _POINTS_PER_DEGREE + east / _STEPS_PER_DEGREE,
        },
        people.index,
    )
    has_address = people[["zip", "street"]].notna().all(axis=1)
    return people.assign(**points.where(has_address))


# They are applied in this order, so that a name is changed before it is joined to another. A
# variation's place here also seeds its random numbers, so new ones belong at the end.
VARIATIONS: dict[str, Variation] = {
    "nicknames": _nicknames,
    "initials": lambda people, _: people.assign(first=people["first"].str[:1] + "."),
    "middle_initials": _middle_initials,
    "titles": _titles,
    "suffixes": _suffixes,
    "double_surnames": _double_surnames,
    "maiden_names": _maiden_names,
    "swapped_names": lambda people, _: people.assign(first=people["last"], last=people["first"]),
    "full_name": partial(_full_name, template="{given} {surname}"),
    "surname_first": partial(_full_name, template="{SURNAME}, {given}"),
    "surname_first_no_comma": partial(_full_name, template="{surname} {given}"),
    "sex_codes": _sex_codes,
    "birth_month": lambda people, _: people.assign(dob=people["dob"].str[:7]),
    "birth_year": _birth_year,
    "masked_days": lambda people, _: people.assign(dob=people["dob"].str[:8] + "15"),
    "date_parts": _date_parts,
    "ages": _ages,
    "sas_timestamps": _sas_timestamps,
    "compact_timestamps": _compact_timestamps,
    "flats": _flats,
    "zip_plus_4": _zip_plus_4,
    "lost_zeros": _lost_zeros,
    "phone_extensions": _phone_extensions,
    "coordinates": _coordinates,
    "placeholders": lambda people, _: people.fillna(_PLACEHOLDERS),
    "long_headers": lambda people, _: people.rename(columns=_LONG_HEADERS),
}


def apply_variations(people: pd.DataFrame, names: Sequence[str], seed: int) -> pd.DataFrame:
    """The records under these variations, which are applied in the order of ``VARIATIONS``."""
    names = [names] if isinstance(names, str) else names
    for name in names:
        check_choice("variations", name, VARIATIONS)
    if "zip_plus_4" in names and "lost_zeros" in names:
        raise DataError(
            "The variation 'lost_zeros' needs postcodes that are numbers, and those of "
            "'zip_plus_4' are not. Choose one of the two."
        )
    for position, (name, variation) in enumerate(VARIATIONS.items()):
        if name not in names:
            continue
        try:
            people = variation(people, np.random.default_rng([seed, position]))
        except KeyError as error:
            raise DataError(
                f"The variation {name!r} needs the column {error}, which another replaced."
            ) from None
    return people

"""Made-up people's records, written in the other ways that real files have."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError, check_choice

# Men's and women's names alternate, as they do in the generator.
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

Variation = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def _replaced(people: pd.DataFrame, old: Sequence[str], **new: pd.Series) -> pd.DataFrame:
    """New columns in the place of old ones."""
    place, kept = people.columns.get_loc(old[0]), people.drop(columns=list(old))
    return pd.concat([kept.iloc[:, :place], pd.DataFrame(new), kept.iloc[:, place:]], axis=1)


def _initials(people: pd.DataFrame) -> pd.Series:
    return pd.Series(np.array(list("ABCDEFGHJKLMNPRSTW"))[people["person"] * 7 % 18], people.index)


def _full_name(people: pd.DataFrame, pattern: str) -> pd.DataFrame:
    first, last = (people[name].fillna("") for name in ("first", "last"))
    names = (
        pattern.format(given=a, surname=b, SURNAME=b.upper())
        for a, b in zip(first, last, strict=True)
    )
    return _replaced(people, ["first", "last"], name=pd.Series(names, people.index).str.strip())


def _other_surnames(people: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    return (
        people["last"]
        .dropna()
        .sample(len(people), replace=True, random_state=rng)
        .set_axis(people.index)
    )


def _maiden_names(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    is_married = (people["sex"] == "F") & (rng.random(len(people)) < 0.7)
    last = people["last"].mask(is_married, _other_surnames(people, rng))
    return _replaced(people, ["last"], last=last, maiden_name=people["last"].where(is_married))


def _double_surnames(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    other, is_first = _other_surnames(people, rng), rng.random(len(people)) < 0.5
    return people.assign(
        last=(people["last"] + "-" + other).where(is_first, other + "-" + people["last"])
    )


def _days(people: pd.DataFrame) -> pd.Series:
    return pd.to_datetime(people["dob"], format="%Y-%m-%d", errors="coerce")


def _timestamps(people: pd.DataFrame) -> pd.DataFrame:
    """A mistyped date that does not exist stays as it is."""
    stamps = _days(people).dt.strftime("%d%b%Y:00:00:00").str.upper()
    return people.assign(dob=stamps.fillna(people["dob"]))


def _ages(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    born = _days(people)
    seen = pd.Series(
        pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(0, 365, len(people)), "D"),
        people.index,
    )
    is_before_birthday = seen.dt.strftime("%m-%d") < people["dob"].str[5:].fillna("")
    age = (seen.dt.year - born.dt.year - is_before_birthday).astype("Int64")
    return _replaced(
        people, ["dob"], age=age.where(age >= 0), visit_date=seen.dt.strftime("%Y-%m-%d")
    )


def _coordinates(people: pd.DataFrame) -> pd.DataFrame:
    """A postcode's homes lie within a few kilometres."""
    area, home = (pd.util.hash_array(people[name].to_numpy()) for name in ("zip", "street"))
    north, east = (area >> bits & 1023 for bits in (0, 10))
    point = {
        "latitude": 35 + north / 200 + home % 300 / 1e4,
        "longitude": -90 + east / 200 + home % 301 / 1e4,
    }
    return people.assign(
        **pd.DataFrame(point, people.index).where(people[["zip", "street"]].notna().all(axis=1))
    )


def _placeholders(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    fillers = {
        "first": "Unknown",
        "last": "UNKNOWN",
        "dob": "9999-12-31",
        "street": "N/A",
        "phone": "000-000-0000",
    }
    return people.fillna(fillers)


def _digits(people: pd.DataFrame, rng: np.random.Generator, count: int) -> pd.Series:
    return pd.Series(rng.integers(10 ** (count - 1), 10**count, len(people)), people.index).astype(
        str
    )


_HEADERS = {
    "first": "PAT_FIRST_NAME",
    "last": "PAT_LAST_NAME",
    "sex": "patientGender",
    "dob": "dateOfBirth",
}
VARIATIONS: dict[str, Variation] = {
    "nicknames": lambda p, _: p.assign(first=p["first"].map(_NICKNAMES).fillna(p["first"])),
    "initials": lambda p, _: p.assign(first=p["first"].str[:1] + "."),
    "middle_initials": lambda p, _: p.assign(first=p["first"] + " " + _initials(p)),
    "titles": lambda p, _: p.assign(
        first=p["sex"].map({"M": "Mr ", "F": "Mrs. "}).fillna("Dr ") + p["first"]
    ),
    "suffixes": lambda p, _: p.assign(
        last=p["last"].mask((p["sex"] == "M") & (p["person"] % 9 == 0), p["last"] + " Jr.")
    ),
    "double_surnames": _double_surnames,
    "maiden_names": _maiden_names,
    "swapped_names": lambda p, _: p.assign(first=p["last"], last=p["first"]),
    "full_name": lambda p, _: _full_name(p, "{given} {surname}"),
    "surname_first": lambda p, _: _full_name(p, "{SURNAME}, {given}"),
    "surname_first_no_comma": lambda p, _: _full_name(p, "{surname} {given}"),
    "sex_codes": lambda p, _: p.assign(sex=p["sex"].map({"M": 1, "F": 2}).astype("Int64")),
    "birth_month": lambda p, _: p.assign(dob=p["dob"].str[:7]),
    "birth_year": lambda p, _: _replaced(p, ["dob"], birth_year=p["dob"].str[:4]),
    "masked_days": lambda p, _: p.assign(dob=p["dob"].str[:8] + "15"),
    "date_parts": lambda p, _: _replaced(
        p,
        ["dob"],
        birth_year=p["dob"].str[:4],
        birth_month=p["dob"].str[5:7],
        birth_day=p["dob"].str[8:],
    ),
    "ages": _ages,
    "sas_timestamps": lambda p, _: _timestamps(p),
    "compact_timestamps": lambda p, _: p.assign(dob=p["dob"].str.replace("-", "") + "000000"),
    "flats": lambda p, _: p.assign(
        street="Flat " + p["street"].str.len().astype("Int64").astype(str) + ", " + p["street"]
    ),
    "zip_plus_4": lambda p, rng: p.assign(zip=p["zip"] + "-" + _digits(p, rng, 4)),
    "lost_zeros": lambda p, _: p.assign(zip=pd.to_numeric(p["zip"]).astype("Int64")),
    "phone_extensions": lambda p, rng: p.assign(phone=p["phone"] + " x" + _digits(p, rng, 3)),
    "coordinates": lambda p, _: _coordinates(p),
    "placeholders": _placeholders,
    "long_headers": lambda p, _: p.rename(columns=_HEADERS),
}


def rewritten(people: pd.DataFrame, variations: Sequence[str], seed: int) -> pd.DataFrame:
    """In the order of ``VARIATIONS``, so that a name is changed before it is joined."""
    variations = [variations] if isinstance(variations, str) else variations
    for name in variations:
        check_choice("variations", name, VARIATIONS)
    for place, (name, vary) in enumerate(VARIATIONS.items()):
        try:
            people = (
                vary(people, np.random.default_rng([seed, place])) if name in variations else people
            )
        except KeyError as error:
            raise DataError(
                f"The variation {name!r} needs the column {error}, which another replaced."
            ) from None
    return people

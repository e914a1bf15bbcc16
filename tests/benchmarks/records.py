"""Record files with known truth, and how Splink is set up for each."""

import json
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import lcformula as lcf
from tests.support import shared

HOUSEHOLD_KINDS = {
    "first": "given_name",
    "last": "surname",
    "sex": "sex",
    "dob": "date",
    "street": "address",
    "zip": "postcode",
    "phone": "phone",
}


class Case(NamedTuple):
    """Records, which have a column ``file`` if they are two files.

    ``block`` is Splink's blocking, ``training`` the rules of its EM sessions, and ``sure`` the
    rules from which it reckons the share of matches, at a guessed ``recall``.
    """

    records: pd.DataFrame
    truth: pd.Series
    compare: dict
    block: list
    training: list
    sure: list
    recall: float

    @property
    def files(self):
        if "file" not in self.records:
            return [self.records]
        return [part.drop(columns="file") for _, part in self.records.groupby("file")]

    def halved(self):
        return self._replace(records=self.records.assign(file=self.records["id"] % 2))


def _case(records, truth, compare, block, training, sure=None, recall=0.6):
    """By default the sure rule is the first two fields and the date."""
    sure = sure or [[*list(compare)[:2], *(n for n, kind in compare.items() if kind == "date")]]
    ids, columns = range(len(records)), [*compare, *records.columns.intersection(["file"])]
    records = records[columns].astype("string").assign(id=ids).reset_index(drop=True)
    return Case(records, pd.Series(truth.to_numpy(), ids), compare, block, training, sure, recall)


def real(name):
    """A public file, with the kinds and the Splink set-up that come with it."""
    settings = json.loads(shared("records/real/sets.json").read_text())[name]
    records, splink = pd.read_parquet(shared(f"records/real/{name}.parquet")), settings["splink"]
    compare = {
        column: how if isinstance(how, str) else ":".join(map(str, ["within", *how]))
        for column, how in settings["compare"].items()
    }
    rules = (splink["block"], splink["train"], [splink["sure"]])
    block, training, sure = ([rule.split() for rule in part] for part in rules)
    return _case(records, records["entity"], compare, block, training, sure, splink["recall"])


def febrl3():
    records = lcf.read_table(shared("records/febrl3.csv"))
    compare = {
        "given_name": "given_name",
        "surname": "surname",
        "date_of_birth": "date",
        "soc_sec_id": "identifier",
        "street_number": "address",
        "postcode": "postcode",
    }
    block = [["soc_sec_id"], ["given_name"], ["surname"], ["date_of_birth"], ["postcode"]]
    truth = records["rec_id"].str.extract(r"(?P<number>\d+)")["number"]
    return _case(records, truth, compare, block, [["date_of_birth"], ["postcode"]])


def historical_50k():
    records = pd.read_parquet(shared("records/historical_50k.parquet"))
    compare = {
        "first_name": "given_name",
        "surname": "surname",
        "dob": "date",
        "postcode_fake": "postcode",
        "birth_place": "place",
        "occupation": "category",
    }
    block = [
        ["first_name:3", "surname:4"],
        ["surname", "dob"],
        ["first_name", "dob"],
        ["postcode_fake", "first_name"],
        ["postcode_fake", "surname"],
        ["dob", "birth_place"],
        ["postcode_fake:3", "dob"],
        ["postcode_fake:3", "first_name"],
        ["postcode_fake:3", "surname"],
        ["first_name:2", "surname:2", "dob:4"],
    ]
    return _case(records, records["cluster"], compare, block, [["first_name", "surname"], ["dob"]])


def rldata500():
    records = pd.read_csv(shared("records/rldata500.csv"))
    records["dob"] = [f"{y}-{m:02}-{d:02}" for y, m, d in records[["by", "bm", "bd"]].to_numpy()]
    compare = {"fname_c1": "given_name", "lname_c1": "surname", "dob": "date"}
    return _case(
        records,
        records["identity"],
        compare,
        [[name] for name in compare],
        [["fname_c1"], ["lname_c1"]],
        [["fname_c1", "dob"], ["lname_c1", "dob"]],
    )


def households(n):
    records = lcf.datasets.people(n, seed=2027)
    block = [["first", "last"], ["dob", "sex"], ["street", "zip"], ["phone"]]
    return _case(
        records, records["person"], HOUSEHOLD_KINDS, block, [["first", "last"], ["dob", "sex"]]
    )


def long_texts(n):
    """Households with a note of some 500 characters. A person's notes share most of their words."""
    case, rng = households(n), np.random.default_rng(2027)
    words = case.records["last"].dropna().unique().to_numpy(dtype=object)
    ranks = rng.zipf(1.2, (case.truth.max() + 1, 60))[case.truth]
    ranks = np.where(rng.random(ranks.shape) < 0.2, rng.zipf(1.2, ranks.shape), ranks)
    notes = list(map(" ".join, words[ranks % len(words)]))
    return case._replace(
        records=case.records.assign(note=notes), compare=case.compare | {"note": "text"}
    )


def repeated(n, times):
    """Each record of some households so many times, as visits are, with a tenth of fields blank."""
    case = households(n // times)
    records = case.records.loc[case.records.index.repeat(times), list(case.compare)]
    blanks = np.random.default_rng(2027).random(records.shape) < 0.1
    truth = case.truth.repeat(times)
    return _case(records.mask(blanks), truth, case.compare, case.block, case.training)


TWO_FILES = ("union_army", "fec", "shiw", "dblp_acm")
REAL = (*TWO_FILES, "chicago", "patstat", "cddb")
DATASETS = {
    **{name: partial(real, name) for name in REAL},
    "febrl3": febrl3,
    "historical_50k": historical_50k,
    "rldata500": rldata500,
    "households_20k": lambda: households(20_000),
    "long_texts_50k": lambda: long_texts(50_000),
    "repeated_100k": lambda: repeated(100_000, 40),
    "households_1m": lambda: households(1_000_000),
}

"""Record files with known truth, and how Splink is set up for each."""

from typing import NamedTuple

import pandas as pd

import lcformula as lcf
from tests.support import shared


class Case(NamedTuple):
    """``block`` is Splink's blocking, and ``training`` the rules of its EM sessions."""

    records: pd.DataFrame
    truth: pd.Series
    compare: dict
    block: list
    training: list


def _case(records, truth, compare, block, training):
    ids = range(len(records))
    records = records[list(compare)].astype("string").assign(id=ids).reset_index(drop=True)
    return Case(records, pd.Series(truth.to_numpy(), ids), compare, block, training)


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
    )


def households(n):
    records = lcf.datasets.people(n, seed=2027)
    compare = {
        "first": "given_name",
        "last": "surname",
        "sex": "sex",
        "dob": "date",
        "street": "address",
        "zip": "postcode",
        "phone": "phone",
    }
    block = [["first", "last"], ["dob", "sex"], ["street", "zip"], ["phone"]]
    return _case(records, records["person"], compare, block, [["first", "last"], ["dob", "sex"]])


DATASETS = {
    "febrl3": febrl3,
    "historical_50k": historical_50k,
    "rldata500": rldata500,
    "households_20k": lambda: households(20_000),
    "households_1m": lambda: households(1_000_000),
}

import pandas as pd
import pytest

import lcformula as lcf
from lcformula.linkage.schema.headers import meaning_name
from lcformula.linkage.schema.recognition import recognise
from lcformula.linkage.schema.sources import Source
from tests.support import link_set

MEANINGS = {
    "given": ["PAT_FIRST_NAME", "firstName", "FNAME", "Given name(s)", "first", "patientfirstname"],
    "surname": ["PAT_LAST_NAME", "Surname", "family-name", "NameLast", "reg_last_nm", "last"],
    "middle": ["MI", "middle_initial", "MiddleName"],
    "other surname": ["maiden_name", "previous_last_name", "Birth Surname"],
    "full": ["name", "Patient Name", "FULLNAME"],
    "organisation": ["company_name", "Organization"],
    "birth date": ["dateOfBirth", "PAT_DOB", "BIRTH_DT", "birthday", "D.O.B."],
    "birth year": ["YOB", "year_of_birth", "dob_year"],
    "birth place": ["place_of_birth", "birth_city"],
    "address": ["Address line 1", "street_name", "HOME_ADDR"],
    "address 2": ["address_2"],
    "email": ["E-mail address"],
    "phone": ["phonenumber", "Tel.", "home_phone"],
    "postcode": ["ZIP5", "Postal Code"],
    "": [
        "mother_first_name", "Father's surname", "last_visit", "last_contact", "first_seen",
        "product_name", "phone_type", "address_id", "emergency_phone", "ip_address", "age_group",
        "family_id", "birth_weight", "address_change_date", "long_description", "by",
    ],
}  # fmt: skip


@pytest.mark.parametrize("meaning", MEANINGS)
def test_headers_are_read_by_their_words(meaning):
    meanings = {header: meaning_name(header) for header in MEANINGS[meaning]}
    assert meanings == dict.fromkeys(meanings, meaning)


def recognised(*headers):
    """The kinds recognised in some files, each given as its headers with spaces between."""
    sources = [Source("the file", tuple(names.split())) for names in headers]
    return {" / ".join(map("+".join, sides)): kind for sides, kind in recognise(sources).items()}


def test_columns_are_paired_across_layouts():
    assert recognised(
        "name age_at_death date_of_death date_filed house_no street",
        "first last maiden dob address",
    ) == {
        "name / first+last+maiden": "full_name",
        "age_at_death+date_of_death / dob": "date",
        "house_no+street / address": "address",
    }
    assert recognised("first last dob_d dob_m dob_y lat lon") == {
        "first": "given_name",
        "last": "surname",
        "dob_y+dob_m+dob_d": "date",
        "lat+lon": "location",
    }


def test_long_headers_give_the_same_links(people, deduped):
    renamed = lcf.datasets.people(4000, seed=11, variations=["long_headers"])
    assert link_set(lcf.dedupe(renamed, id="id")) == link_set(deduped)


def test_households_are_not_linked_for_lack_of_a_recognised_name(people):
    with pytest.raises(lcf.DataError, match=r"one address apart.*left out: 'v1', 'v2', 'person'"):
        lcf.dedupe(people.rename(columns={"first": "v1", "dob": "v2"}), id="id")


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        (["Ann Lind", "LIND, Bob J"], ["given_name", "surname"]),
        (["Acme Tools Ltd", "Lind GmbH"], ["organisation"]),
        (["USB cable 2m", "Lamp"], ["text"]),
    ],
)
def test_a_column_called_name_is_told_by_its_values(names, kinds):
    schema = lcf.Linker(pd.DataFrame({"id": [1, 2], "name": names}), id="id").schema
    assert [schema.columns[name].kind for name in schema.names] == kinds

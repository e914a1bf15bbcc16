"""What the roles of the comparisons say about the records."""

from lcformula.linkage.schema.comparisons import PERSONAL_ROLES, Role
from lcformula.linkage.schema.schema import Schema


def naming_fields(schema: Schema) -> list[int]:
    """The places of the fields that name a person or a thing.

    Where no field has a personal role, any field of text may be the name.
    """
    if schema.places_with_role(*PERSONAL_ROLES):
        return schema.places_with_role(Role.NAME, Role.TITLE)
    return [schema.names.index(name) for name in schema.text_names]


def whole_name_fields(schema: Schema) -> list[int]:
    """The places of the naming fields, and then those of the surnames."""
    return naming_fields(schema) + [
        schema.names.index(name) for name in schema.names_of_kind("surname")
    ]


def has_households(schema: Schema) -> bool:
    """Whether the fields can show that two records are of different people with one home."""
    # Firms share addresses too, but they have no relatives.
    if schema.names_of_kind("organisation") and not schema.places_with_role(Role.NAME):
        return False
    return bool(
        schema.places_with_role(Role.HOME) and schema.places_with_role(Role.NAME, Role.NOBODY)
    )

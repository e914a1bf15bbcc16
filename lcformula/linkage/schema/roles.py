"""What the roles of the comparisons say about the records."""

from lcformula.linkage.schema.comparisons import PERSONAL, Role
from lcformula.linkage.schema.schema import Schema


def naming_fields(schema: Schema) -> list[int]:
    """The places of the fields that name a person or a thing.

    Where no field has a personal role, any field of text may be the name.
    """
    if schema.with_role(*PERSONAL):
        return schema.with_role(Role.NAME, Role.TITLE)
    return [schema.names.index(name) for name in schema.texts]


def whole_name(schema: Schema) -> list[int]:
    """The places of the naming fields, and then those of the surnames."""
    return naming_fields(schema) + [schema.names.index(name) for name in schema.of_kind("surname")]


def has_households(schema: Schema) -> bool:
    """Whether the fields can show that two records are of different people with one home."""
    # Firms share addresses too, but they have no relatives.
    if schema.of_kind("organisation") and not schema.with_role(Role.NAME):
        return False
    return bool(schema.with_role(Role.HOME) and schema.with_role(Role.NAME, Role.NOBODY))

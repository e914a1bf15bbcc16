"""What the roles of the comparisons say about the records."""

from lcformula.linkage.schema.comparisons import PERSONAL, Role
from lcformula.linkage.schema.schema import Schema


def naming_fields(schema: Schema) -> list[int]:
    """The fields that name a person or a thing. Where no header says which, any text may."""
    texts = [schema.names.index(name) for name in schema.texts]
    return schema.with_role(Role.NAME, Role.TITLE) or ([] if schema.with_role(*PERSONAL) else texts)


def whole_name(schema: Schema) -> list[int]:
    return naming_fields(schema) + [schema.names.index(name) for name in schema.of_kind("surname")]


def has_households(schema: Schema) -> bool:
    """Firms share addresses too, but they have no relatives."""
    if schema.of_kind("organisation") and not schema.with_role(Role.NAME):
        return False
    return bool(schema.with_role(Role.HOME) and schema.with_role(Role.NAME, Role.NOBODY))

"""Parsers for the values of options, such as A,B,C and NAME=VALUE."""

from argparse import ArgumentTypeError


def name_list(text: str) -> list[str]:
    """Parse A,B,C."""
    return [name.strip() for name in text.split(",")]


def _assignment(text: str) -> tuple[str, str]:
    # The last sign divides the two, since a name such as "zip:tel | M==1" has its own.
    name, sign, value = text.rpartition("=")
    if not sign:
        raise ArgumentTypeError(f"{text!r} should have the form NAME=VALUE")
    return name.strip(), value.strip()


def assignment_list(text: str) -> list[tuple[str, str]]:
    """Parse NAME=VALUE,NAME=VALUE."""
    return [_assignment(part) for part in text.split(",")]


def named_number(text: str) -> tuple[str, float]:
    """Parse NAME=NUMBER."""
    name, value = _assignment(text)
    try:
        return name, float(value)
    except ValueError:
        raise ArgumentTypeError(f"{value!r} is not a number") from None


def named_list(text: str) -> tuple[str, list[str]]:
    """Parse NAME=A,B."""
    name, values = _assignment(text)
    return name, name_list(values)


def named_conditions(text: str) -> tuple[str, str, list[str]]:
    """Parse NAME[:ROLE]=CONDITION;CONDITION into the name, the role and the conditions."""
    head, sign, conditions = text.partition("=")
    name, _, role = head.partition(":")
    # A column before the first sign means that the name was left out, and the sign is a comparison.
    if not sign or "left." in head or "right." in head:
        raise ArgumentTypeError(f"{text!r} should have the form NAME=CONDITION")
    return name.strip(), role.strip() or "anybody", conditions.split(";")

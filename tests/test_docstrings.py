"""Every public name has a docstring that numpydoc accepts, with an example that runs."""

import doctest
import inspect
import pkgutil
import re
from functools import cached_property

import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import lcformula as lcf
from tests.support import ROOT

# The summary starts beside the opening quotes, and a longer text and "See Also" are optional.
WAIVED = {"GL01", "ES01", "SA01"}
MEMBER_TYPES = (property, cached_property, classmethod, staticmethod)
REFERENCE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
LISTED = re.findall(r"auto(?:function|class|exception):: (\S+)", REFERENCE)


def public_members(cls):
    """The methods and properties that this package gives a class, and does not mark private."""
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        member = vars(owner)[name]
        if (
            not name.startswith("_")
            and owner.__module__.startswith("lcformula")
            and (inspect.isfunction(member) or isinstance(member, MEMBER_TYPES))
            and ":meta private:" not in (inspect.getdoc(getattr(cls, name)) or "")
        ):
            yield name


def public_names():
    for name in LISTED:
        yield name
        if inspect.isclass(found := pkgutil.resolve_name(name)):
            yield from (f"{name}.{member}" for member in public_members(found))


NAMES = list(public_names())


def docstring(name):
    return inspect.getdoc(pkgutil.resolve_name(name)) or ""


def test_the_reference_lists_every_public_name():
    listed = [pkgutil.resolve_name(name) for name in LISTED]
    exported = [
        getattr(module, name)
        for module in (lcf, lcf.datasets, lcf.plots)
        for name in module.__all__
    ]
    assert not [found for found in exported if callable(found) and found not in listed]


@pytest.mark.parametrize("name", NAMES)
def test_numpydoc_accepts_the_docstring(name):
    sections, waived = NumpyDocString(docstring(name)), WAIVED
    if sections["Attributes"] and not sections["Parameters"]:
        # Such a class is a result. Users read its attributes, and never call its constructor.
        waived = WAIVED | {"PR01"}
    assert not [error for error in validate(name)["errors"] if error[0] not in waived]


@pytest.mark.parametrize("name", [n for n in NAMES if NumpyDocString(docstring(n))["Parameters"]])
def test_defaults_are_stated_as_they_are(name):
    parameters = inspect.signature(pkgutil.resolve_name(name)).parameters
    for documented in NumpyDocString(docstring(name))["Parameters"]:
        for parameter in map(parameters.get, documented.name.split(", ")):
            if parameter is None or parameter.default is parameter.empty:
                continue
            if isinstance(parameter.default, bool | int | float | str):
                stated = documented.type.replace('"', "'").replace("`", "")
                # A large number may be written with underscores.
                expected = f"default {parameter.default!r}"
                assert expected in stated or expected in stated.replace("_", ""), parameter.name
            else:
                assert re.search("optional|default", documented.type), parameter.name


@pytest.mark.parametrize("name", ["lcformula", *NAMES])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(docstring(name), {}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    failed, attempted = runner.run(example)
    plt.close("all")
    assert attempted and not failed
    assert not [line for line in example.examples if line.options.get(doctest.SKIP)]

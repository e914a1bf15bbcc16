"""How the files were read, for a person to check. It shows the shapes of values, and no value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.files.columns import ITEM_SEPARATOR
from lcformula.linkage.compare.levels import GENERATION, OTHER_NAMES
from lcformula.linkage.records.coded import Records, stack_columns
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.text import substitute
from lcformula.linkage.schema.columns import DATE_KINDS, Cell, DateStyle
from lcformula.linkage.schema.schema import Schema
from lcformula.summaries.document import Summary, SummaryDisplay

# Longer shapes are cut to this many characters, so that the table stays narrow.
_SHAPE_LENGTH = 24
# These replacements turn a value such as "LIND, Ann" into its shape, "AAA, Aaa".
_SHAPE_STEPS = (
    (r"\p{Lu}{2,}", "AAA"),
    (r"\p{Lu}", "A"),
    (r"[\p{Ll}\p{Lo}\pM]+", "aa"),
    (r"\pN", "9"),
    (f"{ITEM_SEPARATOR}.*", "; ..."),
    (rf"^(.{{{_SHAPE_LENGTH}}}).{{4,}}", r"\1..."),
)
_LAYOUT_NOTES = {
    "given first": "from a full name",
    "surname first": "from a full name with the surname first",
}
_DERIVATION_NOTES = {"parts": "from its parts", "age": "from an age"}
_ORDER_NOTES = {"dmy": "day first", "mdy": "month first", "ym": "year and month"}


@dataclass(frozen=True, repr=False)
class Profile(SummaryDisplay):
    """How each file was read: which columns, as what, in what shape, and with how many blanks.

    ``Linker(...).profile`` gives it before any fit, and ``LinkageResults.profile`` after one. It
    prints as its summary. It shows the shapes of values, and never a value.

    Attributes
    ----------
    table : DataFrame
        A row for each compared column in each file that has it. The index is ``field`` and
        ``file``, or only ``field`` for :func:`dedupe`. The columns are:

        - ``columns``: the file's headers, with a plus between several.
        - ``read``: the kind, and anything that was inferred, such as "day first".
        - ``written``: the commonest shape of the values in the file. "Aaa" is a capitalised word,
          "AAA" one in capitals, and each "9" a digit.
        - ``blank``: the share of records that are blank after cleaning, placeholders included.
    differences : tuple of str
        The fields whose ``read`` or ``written`` is not the same in all files.
    left_out : tuple of str
        The columns that are not compared, apart from the ids.
    records : int
        The number of records that the figures rest on. Large files are sampled.

    Examples
    --------
    >>> import lcformula as lcf
    >>> left = lcf.datasets.people(1000)[:500]
    >>> right = lcf.datasets.people(1000, variations=["surname_first"])[500:]
    >>> profile = lcf.Linker(left, right, id="id").profile
    >>> profile.differences
    ('first', 'last')
    >>> profile.table.loc["last", ["columns", "read", "written"]]
          columns                       read   written
    file
    left     last                    surname       Aaa
    right    name  surname, from a full name  AAA, Aaa
    """

    table: pd.DataFrame
    differences: tuple[str, ...]
    left_out: tuple[str, ...]
    records: int

    def summary(self) -> Summary:
        """The table, with notes on the files' differences and on the columns that are left out.

        Returns
        -------
        Summary
            Prints as text, and has ``as_text``, ``as_html`` and ``as_latex``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)[["id", "first", "last", "dob", "person"]]
        >>> print(lcf.Linker(people, id="id").profile.summary())
        Profile of the input
        ====================
        field  columns        read     written  blank
        ---------------------------------------------
        first    first  given name         Aaa   0.9%
        last      last     surname         Aaa   0.5%
        dob        dob        date  9999-99-99   2.2%
        <BLANKLINE>
        Note: From 1,000 records. In a shape, A and a are letters and 9 a digit.
        Note: Not compared: person.
        """
        notes = [f"From {self.records:,} records. In a shape, A and a are letters and 9 a digit."]
        if self.differences:
            notes.append(f"The files write these differently: {', '.join(self.differences)}.")
        if self.left_out:
            notes.append(f"Not compared: {', '.join(self.left_out)}.")
        table = self.table.assign(blank=self.table["blank"].map("{:.1%}".format))
        return Summary("Profile of the input", {"": table}, notes)


def build_profile(schema: Schema, files: Sequence[RawFile]) -> Profile:
    """The profile of a sample of each file."""
    records = _cleaned_records(schema, files)
    file_starts = np.cumsum([file.size for file in files])[:-1]
    rows, differences = {}, []
    for name in _profiled_columns(schema):
        codes_by_file = np.split(compared_codes(records, schema, name), file_starts)
        spellings = set()
        for number, file in enumerate(files):
            if schema.columns[name].readings[number].cells:
                row = _row(schema, name, number, file, codes_by_file[number])
                rows[name, schema.file_names[number]] = row
                spellings.add((row["read"], row["written"]))
        if len(spellings) > 1:
            differences.append(name)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["field", "file"])
    return Profile(
        table=table if schema.has_file_column else table.droplevel("file"),
        differences=tuple(differences),
        left_out=tuple(schema.unused_headers),
        records=sum(file.size for file in files),
    )


def _cleaned_records(schema: Schema, files: Sequence[RawFile]) -> Records:
    """The compared columns of the samples, as records without ids."""
    columns = {
        name: stack_columns([file.cleaned(schema.columns[name], i) for i, file in enumerate(files)])
        for name in schema.compared_columns
    }
    return Records(ids=[], hashes=np.zeros(0), columns=columns)


def _profiled_columns(schema: Schema) -> list[str]:
    """The compared columns, without the companions of names, which would only repeat those."""
    return [
        name
        for name in schema.compared_columns
        if schema.columns[name].kind != "name forms" and not name.endswith(f": {GENERATION}")
    ]


def _row(schema: Schema, name: str, number: int, file: RawFile, codes: Array) -> dict[str, object]:
    """The table's row for a column in the file with this number, given its value codes there."""
    column = schema.columns[name]
    shapes = [_commonest_shape(file, header) for header in column.readings[number].headers]
    return {
        "columns": column.headers[number],
        "read": _describe_reading(schema, name, number),
        "written": " + ".join(shapes),
        "blank": float(np.mean(codes == 0)) if file.size else np.nan,
    }


def _commonest_shape(file: RawFile, header: str) -> str:
    shapes = file.cell(Cell(header)).map_values(lambda values: substitute(values, *_SHAPE_STEPS))
    counts = shapes.value_counts()
    return str(counts.idxmax()) if len(counts) else "blank"


def _describe_reading(schema: Schema, name: str, number: int) -> str:
    """A column's kind, and all that was inferred about it in the file with this number."""
    column = schema.columns[name]
    reading = column.readings[number]
    notes = ["date" if column.kind == "day" else column.kind.replace("_", " ")]
    if column.separators:
        notes.append("as a list")
    notes.append(_LAYOUT_NOTES.get(reading.cells[0].layout, ""))
    notes.append(_DERIVATION_NOTES.get(reading.derivation, ""))
    if column.kind in DATE_KINDS:
        notes += _date_notes(reading.style)
    if reading.padded_width:
        notes.append("zeros restored")
    if column.kind == "sex" and reading.recoding:
        notes.append("codes paired by given names")
    if column.kind in ("given_name", "surname"):
        notes += _name_notes(schema, name, number)
    if column.has_placeholders:
        notes.append("placeholders blanked")
    return ", ".join(filter(None, notes))


def _date_notes(style: DateStyle) -> list[str]:
    if style.origin:
        notes = [f"days from {style.origin.removeprefix('days')}"]
    else:
        notes = [_ORDER_NOTES.get(style.order, "")]
    return notes if style.has_century else [*notes, "without centuries"]


def _name_notes(schema: Schema, name: str, number: int) -> list[str]:
    """Notes on a name that comes from another column than was asked for, or from further ones."""
    headers = schema.columns[name].readings[number].headers
    comparison = schema.comparisons[schema.names.index(name)]
    notes = []
    if (
        comparison.compare_entry.kind != "full_name"
        and headers[0] not in comparison.compare_entry.headers[number]
    ):
        notes.append("swapped throughout")
    if other_names := schema.columns.get(comparison.companion_name(OTHER_NAMES)):
        other_headers = other_names.readings[number].headers
        notes += [f"with {header}" for header in other_headers if header not in headers]
    return notes

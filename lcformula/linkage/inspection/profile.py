"""How the files were read, for a person to check. It shows the shapes of values, and no value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lcformula.files.columns import ITEM_MARK
from lcformula.linkage.records.coded import Records, combine
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.text import substitute
from lcformula.linkage.schema.columns import DATED, Cell, Column, Reading
from lcformula.linkage.schema.schema import Schema
from lcformula.summaries.document import Summarised, Summary

_SHAPE = (
    (r"\p{Lu}{2,}", "AAA"),
    (r"\p{Lu}", "A"),
    (r"[\p{Ll}\p{Lo}\pM]+", "aa"),
    (r"\pN", "9"),
    (f"{ITEM_MARK}.*", "; ..."),
    (r"^(.{24}).{4,}", r"\1..."),
)
_LAYOUTS = {
    "given first": "from a full name",
    "surname first": "from a full name with the surname first",
}
_HOWS = {"parts": "from its parts", "age": "from an age"}
_ORDERS = {"dmy": "day first", "mdy": "month first", "ym": "year and month"}


@dataclass(frozen=True, repr=False)
class Profile(Summarised):
    """How each file was read.

    Attributes
    ----------
    table : DataFrame
        By field and file: the ``columns`` that give it, how they were ``read``, the commonest shape
        in which they are ``written``, and the share of ``blank`` records after cleaning.
    differences : tuple of str
        The fields that the files write differently.
    left_out : tuple of str
        The columns that are not compared.
    records : int
        How many records these figures rest on. Large files are sampled.
    """

    table: pd.DataFrame
    differences: tuple[str, ...]
    left_out: tuple[str, ...]
    records: int

    def summary(self) -> Summary:
        notes = [f"From {self.records:,} records. In a shape, A and a are letters and 9 a digit."]
        if self.differences:
            notes.append(f"The files write these differently: {', '.join(self.differences)}.")
        if self.left_out:
            notes.append(f"Not compared: {', '.join(self.left_out)}.")
        shown = self.table.assign(blank=self.table["blank"].map("{:.1%}".format))
        return Summary("Profile of the input", {"": shown}, notes)


def profile(schema: Schema, files: Sequence[RawFile]) -> Profile:
    columns = {
        name: combine([file.cleaned(schema.columns[name], n) for n, file in enumerate(files)])
        for name in schema.compared
    }
    records, differences = Records([], np.zeros(0), columns), []
    rows: dict[tuple[str, str], dict[str, object]] = {}
    for name in schema.compared:
        column = schema.columns[name]
        if column.kind == "name forms" or name.endswith(": generation"):
            continue
        codes = np.split(
            compared_codes(records, schema, name), np.cumsum([f.size for f in files])[:-1]
        )
        described = {
            number: {
                "columns": column.headers[number],
                "read": _how_read(column, reading, schema, name, number),
                "written": " + ".join(_shape(file, header) for header in reading.headers),
                "blank": float(np.mean(codes[number] == 0)) if file.size else np.nan,
            }
            for number, (file, reading) in enumerate(zip(files, column.readings, strict=True))
            if reading.cells
        }
        rows |= {(name, schema.file_names[number]): row for number, row in described.items()}
        if len({(row["read"], row["written"]) for row in described.values()}) > 1:
            differences.append(name)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["field", "file"])
    return Profile(
        table if schema.has_file_column else table.droplevel("file"),
        tuple(differences),
        tuple(schema.not_compared),
        sum(file.size for file in files),
    )


def _shape(file: RawFile, header: str) -> str:
    shapes = file.cell(Cell(header)).changed(lambda text: substitute(text, *_SHAPE)).tally()
    return str(shapes.idxmax()) if len(shapes) else "blank"


def _how_read(column: Column, reading: Reading, schema: Schema, name: str, number: int) -> str:
    notes = [{"day": "date"}.get(column.kind, column.kind.replace("_", " "))]
    notes += ["as a list"] * bool(column.separators)
    notes += [_LAYOUTS.get(reading.cells[0].layout, ""), _HOWS.get(reading.how, "")]
    if column.kind in DATED:
        style = reading.style
        notes += [f"days from {style.origin[4:]}" if style.origin else _ORDERS.get(style.order, "")]
        notes += ["without centuries"] * (not style.has_century)
    notes += ["zeros restored"] * bool(reading.width)
    notes += ["codes paired by given names"] * (column.kind == "sex" and bool(reading.recoding))
    if column.kind in ("given_name", "surname"):
        asked = schema.comparisons[schema.names.index(name)].asked
        if asked.kind != "full_name" and reading.headers[0] not in asked.headers[number]:
            notes.append("swapped throughout")
        others = schema.columns.get(f"{name}: other names", column).readings[number].headers
        notes += [f"with {header}" for header in others if header not in reading.headers]
    notes += ["placeholders blanked"] * column.has_placeholders
    return ", ".join(filter(None, notes))

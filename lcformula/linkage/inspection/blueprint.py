"""The schema of a linkage, from its requests and a sample of each file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcformula.exceptions import DataError
from lcformula.files.columns import ITEM_MARK
from lcformula.formula.expansion import find_column
from lcformula.linkage.compare.conditions import QUANTITIES, Conditions
from lcformula.linkage.compare.expressions import Quantity, holds
from lcformula.linkage.compare.kinds import LISTABLE, Kind, role_of
from lcformula.linkage.inspection.codes import with_lost_zeros, with_sexes_paired
from lcformula.linkage.inspection.date_fields import date_draft
from lcformula.linkage.inspection.name_fields import kind_of_name, name_drafts
from lcformula.linkage.inspection.requests import Draft, Request, files_of
from lcformula.linkage.records.date_styles import DateOrder
from lcformula.linkage.records.dates import date_evidence
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.schema.columns import DATED, Cell, Column, Reading
from lcformula.linkage.schema.comparisons import FieldComparison, Level, Role
from lcformula.linkage.schema.recognition import ANY_NAME, NAME_KINDS
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import are_enough

_SEPARATORS = f"{ITEM_MARK};|,"
# No single value of these kinds has a separator, so a few that have one show a column of lists.
_NEVER_SEPARATED = {
    "phone": r"\d{4}\D*[;|,].*\d{4}.*\d{3}|\d{4}\D*[;|,].*\d{3}.*\d{4}",
    "email": r"@.*[;|,].*@",
}
_SOME_LISTS = 0.01
# One request can get any label of such a set, depending on the files.
_PRECISIONS = ({*DATED, "age"}, {"given_name", "middle_name", "initial"})


class FittedField(NamedTuple):
    """A field as a saved model was fitted to it, which no new file may change."""

    label: str
    kind: str
    separators: str
    partial: tuple[Level, ...]
    has_exact: bool
    veto: str
    role: Role | None
    swapped_with: tuple[str, ...]


class Blueprint(NamedTuple):
    """All that settles a schema but the files. It can travel to another machine.

    ``is_all_saved`` says that the requests come from the model too.
    """

    requests: Sequence[Request]
    nicknames: tuple[tuple[str, str], ...]
    date_order: DateOrder
    fitted: Mapping[str, FittedField]
    is_all_saved: bool = False

    def headers(self, source: int) -> list[str]:
        return list(dict.fromkeys(h for request in self.requests for h in request.headers[source]))

    def schema(self, files: Sequence[RawFile]) -> Schema:
        """From a sample of each file."""
        drafts = self._drafts(files)
        columns = {name: column for draft in drafts for name, column in draft.columns.items()}
        comparisons = _with_swaps([draft.comparison for draft in drafts], columns)
        names = [comparison.name for comparison in comparisons]
        for place, comparison in enumerate(comparisons):
            if (saved := self._saved(comparison)) is not None:
                name = comparison.name
                columns[name] = replace(columns[name], kind=saved.kind, separators=saved.separators)
                comparisons[place] = replace(
                    comparison,
                    columns=(name, *(other for other in saved.swapped_with if other in names)),
                    role=saved.role or comparison.role,
                    label=saved.label,
                    partial=saved.partial,
                    has_exact=saved.has_exact,
                    veto=saved.veto,
                    note=comparison.note * (saved.label == comparison.label),
                )
        schema = Schema(tuple(file.source for file in files), columns, tuple(comparisons))
        for number, source in enumerate(schema.sources):
            if not schema.inputs(number, schema.compared):
                raise DataError(
                    f"No compared column is in {source.title}. Name its columns with compare=."
                )
        return _aligned(replace(schema, columns={n: columns[n] for n in schema.compared}), files)

    def _saved(self, comparison: FieldComparison) -> FittedField | None:
        """The saved levels hold, unless ``compare=`` now asks for another comparator."""
        saved = self.fitted.get(comparison.name)
        labels = {comparison.label, saved.label} if saved else set()
        is_same = len(labels) == 1 or any(labels <= kinds for kinds in _PRECISIONS)
        return saved if self.is_all_saved or is_same else None

    def _drafts(self, files: Sequence[RawFile]) -> list[Draft]:
        requests = [
            request._replace(comparator=Kind(kind_of_name(request, files)))
            if request.comparator.kind == ANY_NAME
            else request
            for request in self.requests
        ]
        of_names = [request for request in requests if request.comparator.kind in NAME_KINDS]
        has_names = any(r.comparator.kind in ("given_name", "full_name") for r in of_names)
        answers = list(name_drafts(of_names, files, self.nicknames))
        drafts = []
        for request in requests:
            if request.comparator.kind in NAME_KINDS:
                drafts += [draft for asked, draft in answers if asked is request]
            elif isinstance(request.comparator, Conditions):
                drafts.append(_conditions_draft(request, request.comparator, files))
            elif request.comparator.kind in DATED:
                drafts.append(date_draft(request, files, self.date_order))
            else:
                drafts.append(_plain_draft(request, files, has_names))
        if not self.fitted:
            return [draft for draft in drafts if draft.wanted]
        known = {*self.fitted, *(request.name for request in requests)}
        return [draft for draft in drafts if draft.comparison.name in known]


def _plain_draft(request: Request, files: Sequence[RawFile], has_names: bool) -> Draft:
    how, sides = request.comparator, list(zip(files, request.headers, strict=True))

    def share(pattern: str) -> float:
        return max(
            file.cell(Cell(header)).share(pattern) for file, side in sides for header in side
        )

    if not are_enough(request.headers):
        raise DataError(f"The comparison of {request.name!r} needs a column in two files.")
    has_several = any(len(side) > 1 for side in request.headers)
    separators = ""
    if how.is_list or (
        how.kind in _NEVER_SEPARATED and share(_NEVER_SEPARATED[how.kind]) > _SOME_LISTS
    ):
        separators = _SEPARATORS
    elif how.kind in LISTABLE and (
        share(ITEM_MARK) or (has_several and how.kind in (*_NEVER_SEPARATED, "identifier"))
    ):
        separators = ITEM_MARK
    readings = tuple(Reading.of(*side, how="items" if separators else "words") for _, side in sides)
    role = role_of(how.kind, [header for side in request.headers for header in side], has_names)
    comparison = request.comparison(request.name, "list" if separators else how.kind, role)
    return Draft(comparison, {request.name: Column(readings, how.kind, separators)})


def _conditions_draft(request: Request, how: Conditions, files: Sequence[RawFile]) -> Draft:
    comparison = replace(
        request.comparison(request.name, how.kind, how.role),
        has_exact=False,
        tests=how.tests,
        operands=how.operands,
    )
    # Every field has a column of its own name. This one's says nothing.
    columns, trial = {request.name: Column((Reading(how="constant"),) * len(files), "category")}, {}
    for operand in how.operands:
        headers = {
            number: str(find_column(operand.header, files[number].source.headers))
            for number in files_of(operand, [file.source for file in files])
        }
        readings = tuple(
            Reading.of(headers[n]) if n in headers else Reading() for n in range(len(files))
        )
        kind = _kind_of_values(files[min(headers)], headers[min(headers)])
        columns[comparison.companion(operand)] = Column(readings, kind)
        trial[operand] = Quantity(QUANTITIES[kind], np.zeros(0))
    # A slip in a condition should not wait for the pairs to be compared.
    for test in how.tests:
        if isinstance(test, str):
            holds(test, trial)
    return Draft(comparison, columns)


def _kind_of_values(file: RawFile, header: str) -> str:
    written = file.cell(Cell(header))
    if written.share(r"^\s*(?:1[6-9]|20)\d\d[01]\d[0-3]\d(?:\d{6})?\s*$") > 0.9:
        return "day"
    if written.share(r"(?i)^\s*(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|na|n/a|null|\.)\s*$") == 1:
        return "number"
    evidence = date_evidence(written.values, written.counts)
    return "day" if 2 * evidence["unread"] <= evidence["values"] else "category"


def _with_swaps(
    comparisons: list[FieldComparison], columns: Mapping[str, Column]
) -> list[FieldComparison]:
    """Given names may be swapped with surnames."""
    swappable = [comparison.name for comparison in comparisons if comparison.uses("crosswise")]

    def partners(name: str) -> list[str]:
        others = (other for other in swappable if columns[other].kind != columns[name].kind)
        return list(others) if name in swappable else []

    return [replace(c, columns=(c.name, *partners(c.name))) for c in comparisons]


def _aligned(schema: Schema, files: Sequence[RawFile]) -> Schema:
    given = next((schema.columns[name] for name in schema.of_kind("given_name")), None)
    columns = {n: with_sexes_paired(schema.columns[n], given, files) for n in schema.of_kind("sex")}
    columns |= {n: with_lost_zeros(schema.columns[n], files) for n in schema.of_kind("postcode")}
    return schema.with_columns(columns)

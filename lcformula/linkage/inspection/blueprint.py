"""The schema of a linkage, from its requests and a sample of each file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from lcformula.exceptions import DataError
from lcformula.linkage.compare.conditions import Conditions
from lcformula.linkage.compare.kinds import Kind
from lcformula.linkage.inspection.codes import with_lost_zeros, with_sexes_paired
from lcformula.linkage.inspection.date_fields import date_draft
from lcformula.linkage.inspection.name_fields import name_drafts
from lcformula.linkage.inspection.other_fields import conditions_draft, plain_draft
from lcformula.linkage.inspection.requests import Draft, Request
from lcformula.linkage.inspection.value_kinds import kind_of_name
from lcformula.linkage.records.date_styles import DateOrder
from lcformula.linkage.records.nicknames import Nicknames
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.schema.columns import DATE_KINDS, Column
from lcformula.linkage.schema.comparisons import FieldComparison, Level, Role
from lcformula.linkage.schema.recognition import ANY_NAME, NAME_KINDS
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source

# One request can get any label of such a set, depending on how precise the files are.
_INTERCHANGEABLE_LABELS = ({*DATE_KINDS, "age"}, {"given_name", "middle_name", "initial"})


class FittedField(NamedTuple):
    """A field as a saved model was fitted to it, which no new file may change.

    ``kind`` and ``separators`` are those of its Column, and ``swapped_with`` names the columns that
    may be swapped with it. The others are those of its FieldComparison. A model file may lack the
    ``role``.
    """

    label: str
    kind: str
    separators: str
    partial_levels: tuple[Level, ...]
    has_exact: bool
    veto: str
    role: Role | None
    swapped_with: tuple[str, ...]


class Blueprint(NamedTuple):
    """All that settles a schema, apart from the files. It can be sent to the machine that has them.

    Attributes
    ----------
    requests : list of Request
        What is to be compared.
    nicknames : tuple of (formal name, nickname)
        The nicknames that the user added.
    date_order : str, tuple or None
        The user's ``date_order=``.
    fitted_fields : dict of FittedField
        The fields of a saved model by name, if one is used.
    is_all_saved : bool
        Whether the requests come from that model too, and not from ``compare=``.
    """

    requests: Sequence[Request]
    nicknames: Nicknames
    date_order: DateOrder
    fitted_fields: Mapping[str, FittedField]
    is_all_saved: bool = False

    def headers(self, source: int) -> list[str]:
        """The headers that the requests read in the file with this number."""
        headers = (header for request in self.requests for header in request.headers[source])
        return list(dict.fromkeys(headers))

    def schema(self, files: Sequence[RawFile]) -> Schema:
        """The schema that a sample of each file leads to.

        It still lacks what takes the whole files: styles of dates, placeholders and vocabularies.
        """
        drafts = self._drafts(files)
        columns = {name: column for draft in drafts for name, column in draft.columns.items()}
        comparisons = _with_swaps([draft.comparison for draft in drafts], columns)
        names = [comparison.name for comparison in comparisons]
        for place, name in enumerate(names):
            if (saved := self._saved_field(comparisons[place])) is not None:
                columns[name] = replace(columns[name], kind=saved.kind, separators=saved.separators)
                comparisons[place] = _as_saved(comparisons[place], saved, names)
        schema = _schema_of_used_columns([file.source for file in files], columns, comparisons)
        return _with_codes_aligned(schema, files)

    def _saved_field(self, comparison: FieldComparison) -> FittedField | None:
        """The saved field whose levels hold, unless ``compare=`` asks for another comparator."""
        saved = self.fitted_fields.get(comparison.name)
        if saved is None or self.is_all_saved or saved.label == comparison.label:
            return saved
        labels = {comparison.label, saved.label}
        return saved if any(labels <= group for group in _INTERCHANGEABLE_LABELS) else None

    def _drafts(self, files: Sequence[RawFile]) -> list[Draft]:
        """The fields of the linkage, in the order of their requests."""
        requests = [_with_kind_of_name(request, files) for request in self.requests]
        name_requests = [request for request in requests if request.comparator.kind in NAME_KINDS]
        # The parts of a name are drafted together, since one may be found within another.
        drafts_of_names = list(name_drafts(name_requests, files, self.nicknames))
        has_given_names = any(
            request.comparator.kind in ("given_name", "full_name") for request in name_requests
        )
        drafts = []
        for request in requests:
            if request.comparator.kind in NAME_KINDS:
                drafts += [draft for origin, draft in drafts_of_names if origin is request]
            elif isinstance(request.comparator, Conditions):
                drafts.append(conditions_draft(request, request.comparator, files))
            elif request.comparator.kind in DATE_KINDS:
                drafts.append(date_draft(request, files, self.date_order))
            else:
                drafts.append(plain_draft(request, files, has_given_names))
        if not self.fitted_fields:
            return [draft for draft in drafts if draft.is_wanted]
        # A saved model, and not the new files, decides which fields there are beyond the requests.
        names = {*self.fitted_fields, *(request.name for request in requests)}
        return [draft for draft in drafts if draft.comparison.name in names]


def _with_kind_of_name(request: Request, files: Sequence[RawFile]) -> Request:
    """Give a column that is called just "name" the kind that its values show."""
    if request.comparator.kind != ANY_NAME:
        return request
    return request._replace(comparator=Kind(kind_of_name(request.headers, files)))


def _with_swaps(
    comparisons: list[FieldComparison], columns: Mapping[str, Column]
) -> list[FieldComparison]:
    """Tell given names of the surnames that they may be swapped with, and the reverse."""
    swappable = [comparison.name for comparison in comparisons if comparison.uses("crosswise")]

    def with_partners(comparison: FieldComparison) -> FieldComparison:
        if comparison.name not in swappable:
            return comparison
        kind = columns[comparison.name].kind
        partners = [name for name in swappable if columns[name].kind != kind]
        return replace(comparison, columns=(comparison.name, *partners))

    return list(map(with_partners, comparisons))


def _as_saved(
    comparison: FieldComparison, saved: FittedField, field_names: Sequence[str]
) -> FieldComparison:
    """A comparison with the levels and the role that a saved model has for it."""
    return replace(
        comparison,
        columns=(comparison.name, *(name for name in saved.swapped_with if name in field_names)),
        role=saved.role or comparison.role,
        label=saved.label,
        partial_levels=saved.partial_levels,
        has_exact=saved.has_exact,
        veto=saved.veto,
        # The note explains the drafted label, and would be untrue of another.
        note=comparison.note if saved.label == comparison.label else "",
    )


def _schema_of_used_columns(
    sources: Sequence[Source], columns: Mapping[str, Column], comparisons: Sequence[FieldComparison]
) -> Schema:
    """A schema without the companions that no level reads. Each file must give some column."""
    schema = Schema(tuple(sources), columns, tuple(comparisons))
    for number, source in enumerate(sources):
        if not schema.input_headers(number, schema.compared_columns):
            raise DataError(
                f"No compared column is in {source.title}. Name its columns with compare=."
            )
    return replace(schema, columns={name: columns[name] for name in schema.compared_columns})


def _with_codes_aligned(schema: Schema, files: Sequence[RawFile]) -> Schema:
    """Make the files agree in their codes for sex, and in the leading zeros of their postcodes."""
    given_names = next((schema.columns[name] for name in schema.names_of_kind("given_name")), None)
    columns = {}
    for name in schema.names_of_kind("sex"):
        columns[name] = with_sexes_paired(schema.columns[name], given_names, files)
    for name in schema.names_of_kind("postcode"):
        columns[name] = with_lost_zeros(schema.columns[name], files)
    return schema.with_columns(columns)

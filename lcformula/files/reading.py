"""Read a table of patterns or of records, from a file of any supported format."""

import io
import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from lcformula import limits
from lcformula._typing import FilePath
from lcformula.exceptions import DataError, quoted_list
from lcformula.files import statistical
from lcformula.files.columns import from_arrow
from lcformula.files.delimited import read_delimited
from lcformula.files.writing import NUMERIC_COLUMNS, without_guards

_WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def read_table(
    path: FilePath,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    expect: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a table from a file, keeping every value of a text file or workbook as text.

    So ``00731`` keeps its zeros, a long id keeps its digits, and the surname ``Null`` stays a
    surname. A path that is given in place of a table or of records is read in this way. Call
    this function yourself to give it options, or to see what was read.

    Parameters
    ----------
    path : str or path-like
        The format is known by the ending, in any letter case:

        * Parquet: ``.parquet``, ``.pq``, or a folder of such files.
        * Workbooks: ``.xlsx``, ``.xlsm``, ``.xlsb``, ``.xls``, ``.ods``.
        * Stata, SAS and SPSS: ``.dta``, ``.sas7bdat``, ``.xpt``, ``.sav``, ``.zsav``, ``.por``.
        * Delimited text: any other ending.

        A file may be compressed (``.gz``, ``.bz2``, ``.zst``, ``.lz4``), or alone in a ``.zip``.
    encoding : str, default "utf-8"
        The encoding of a text file, such as ``"cp1252"``. Files of Stata, SAS and SPSS usually
        name their own, which any value but the default overrules.
    separator : str, optional
        The character between the values of a text file. By default it is whichever of comma,
        semicolon, tab and bar gives the most rows of one width.
    header_row : int, optional
        The row of a text file or sheet that names the columns, counted from 1 and at most 200.
        By default it is the first row that is as full as most, so that titles are passed over.
    sheet : str, optional
        The name of a workbook's sheet. It is needed if several sheets hold data, unless
        ``expect`` tells them apart.
    expect : list of str, optional
        Names that the header should hold. They help to find the separator, the header and the
        sheet, and it is no error if they are absent.

    Returns
    -------
    DataFrame
        From a text file or a workbook, every column is trimmed text with blanks as missing, and
        empty rows are left out. The index is the row number that a spreadsheet shows.

        From Stata, SAS and SPSS, numbers and dates keep their types, every kind of missing value
        is missing, and a column whose values all have labels holds the labels. The index counts
        from 1.

        From Parquet, the types and the index are those stored. A partition such as
        ``zip=00731`` becomes a column of text.

    Raises
    ------
    DataError
        If the file is absent, empty, damaged or in another encoding; if a column's name is
        repeated; or if a row has too few or too many values, or leaves a quote open.
    LimitError
        If a zip archive would unpack to more than 20 GB.

    Warns
    -----
    DataWarning
        If text above the header is passed over. Giving ``header_row`` silences this.

    See Also
    --------
    read_output : Read a CSV file that this package wrote.

    Examples
    --------
    >>> from pathlib import Path
    >>> import lcformula as lcf
    >>> text = "Export of 3 May\\n\\nid;last;zip\\n1;Müller;00731\\n2;Null;44122\\n"
    >>> _ = Path("patients.csv").write_text(text, encoding="cp1252")
    >>> lcf.read_table("patients.csv", encoding="cp1252", header_row=3)
      id    last    zip
    4  1  Müller  00731
    5  2    Null  44122
    """
    path = Path(path)
    if not path.exists():
        raise DataError(f"There is no file {path}.")
    # Some readers are imported late, so that a text file does not load their libraries.
    if path.is_dir():
        from lcformula.files.parquet import read_parquet_folder

        return read_parquet_folder(path)
    content, path = _unpack(path)
    ending = path.suffix.lower()
    if ending in (".parquet", ".pq"):
        from lcformula.files.parquet import read_parquet

        return read_parquet(content, path)
    if ending in _WORKBOOK_ENDINGS:
        from lcformula.files.workbooks import read_workbook

        return read_workbook(content, path, sheet, header_row, expect)
    if ending in statistical.FORMATS:
        return statistical.read_statistical(content, path, encoding)
    return read_delimited(content, path, encoding, separator, header_row, expect)


def _unpack(path: Path) -> tuple[bytes, Path]:
    """A file's content, decompressed if need be, and a path whose ending gives its format."""
    content, ending = path.read_bytes(), path.suffix.lower()
    try:
        if ending in _CODECS:
            with pa.input_stream(pa.py_buffer(content), _CODECS[ending]) as stream:
                return stream.read(), path.with_suffix("")
        if ending == ".zip":
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                member = _only_member(archive, path)
                return archive.read(member), Path(f"{path}/{member.filename}")
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise DataError(f"{path} cannot be unpacked: it is damaged, or has a password.") from None
    return content, path


def _only_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    files = [file for file in archive.infolist() if not file.is_dir()]
    # Hidden files do not count, since macOS adds some to every archive.
    files = [file for file in files if not Path(file.filename).name.startswith(".")]
    if len(files) != 1:
        names = quoted_list(file.filename for file in files) or "nothing"
        raise DataError(
            f"{path} holds {names}, not one file. Unpack it, and give the table's file."
        )
    limits.enforce(files[0].file_size, limits.UNPACKED_BYTES, f"Bytes unpacked from {path}")
    return files[0]


def read_output(path: FilePath) -> pd.DataFrame:
    """Read a CSV file that this package wrote, with its ids spelled as they were given.

    In its CSV files, the package puts an apostrophe before any text that a spreadsheet would run
    as a formula: text that starts with ``=``, ``+``, ``-`` or ``@``. This function takes the
    apostrophe off again. Unlike ``pandas.read_csv``, it keeps ids such as ``007`` and ``NA``.

    Parameters
    ----------
    path : str or path-like
        A file such as the ``links.csv``, ``review.csv`` or ``clusters.csv`` of
        :meth:`LinkageResults.save`, or one from :meth:`LinkageResults.review_sample`.

    Returns
    -------
    DataFrame
        The file's columns, with the rows numbered from 0. ``score``, ``probability`` and
        ``weight`` are floats. All others are text, even ids that were given as numbers, and a
        blank among them is the empty string.

    See Also
    --------
    read_table : Read any other file.

    Examples
    --------
    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(500)
    >>> people["id"] = people["id"].map("+{:04}".format)
    >>> sample = lcf.dedupe(people, id="id").review_sample(20, "sample.csv")
    >>> saved = lcf.read_output("sample.csv")
    >>> {text[:2] for text in saved["left_id"]}
    {'+0'}
    >>> saved["left_id"].tolist() == sample["left_id"].tolist()
    True
    """
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    dtypes = {name: float for name in NUMERIC_COLUMNS if name in frame}
    return without_guards(frame).astype(dtypes)


def source_paths(sources: Sequence[Any]) -> tuple[Path, ...]:
    """The absolute paths of those sources that are files, and not tables in memory."""
    return tuple(
        Path(source).resolve() for source in sources if isinstance(source, str | os.PathLike)
    )


def is_spark(data: Any) -> bool:
    """Whether ``data`` is a Spark DataFrame. This does not import pyspark, which is optional."""
    return type(data).__module__.startswith("pyspark.sql")


def as_frame(data: Any, expect: Sequence[str] = ()) -> pd.DataFrame:
    """A DataFrame from a DataFrame, a path, an Arrow-compatible table or a dict of columns.

    ``expect`` holds names of columns, which help to find the header of a file.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if is_spark(data):
        raise DataError(
            "This takes no Spark DataFrame. If the table is small, give its toPandas()."
        )
    if isinstance(data, str | os.PathLike):
        return read_table(data, expect=expect)
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        return from_arrow(data)
    if isinstance(data, dict):
        return pd.DataFrame(data)
    raise DataError(
        f"Give a DataFrame, an Arrow table or a file's path, not {type(data).__name__}."
    )

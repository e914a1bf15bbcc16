"""The one reader of pattern tables and records."""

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
from lcformula.exceptions import DataError, listing
from lcformula.files import statistical
from lcformula.files.columns import from_arrow
from lcformula.files.delimited import read_delimited
from lcformula.files.writing import without_guards

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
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
    """Read a file, keeping every value of a text file or workbook as text.

    Parameters
    ----------
    path : path
        Parquet, workbooks and the files of Stata, SAS and SPSS are known by their ending, also
        within a zip or gzip file. A folder is Parquet, and anything else is delimited text.
    encoding : str, default "utf-8"
        Of a text file, or of a statistical program's file that does not name its own.
    separator : str, optional
        By default whichever of comma, semicolon, tab and bar gives rows of equal width.
    header_row : int, optional
        The row, counted from 1, that names the columns. By default titles are passed over.
    sheet : str, optional
        Needed if several sheets of a workbook hold data.
    expect : list of str
        Names that the header should hold, which help to find it.

    Returns
    -------
    DataFrame
        Values are trimmed, and blanks are missing. Empty rows are left out. The index of a text
        file or workbook is the row number that a spreadsheet shows.

    Examples
    --------
    >>> lcf.datasets.people(100).to_csv("people.csv", sep=";", index=False)
    >>> len(lcf.read_table("people.csv"))
    100
    """
    path = Path(path)
    if not path.exists():
        raise DataError(f"There is no file {path}.")
    if path.is_dir():
        from lcformula.files.parquet import read_parquet_folder

        return read_parquet_folder(path)
    content, path = _unpacked(path)
    ending = path.suffix.lower()
    if ending in (".parquet", ".pq"):
        from lcformula.files.parquet import read_parquet

        return read_parquet(content, path)
    if ending in _WORKBOOKS:
        from lcformula.files.workbooks import read_workbook

        return read_workbook(content, path, sheet, header_row, expect)
    if ending in statistical.FORMATS:
        return statistical.read_statistical(content, path, encoding)
    return read_delimited(content, path, encoding, separator, header_row, expect)


def _unpacked(path: Path) -> tuple[bytes, Path]:
    """A file's content, and a name whose ending tells the content's format."""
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
    # macOS adds hidden files to every archive.
    files = [file for file in archive.infolist() if not file.is_dir()]
    files = [file for file in files if not Path(file.filename).name.startswith(".")]
    if len(files) != 1:
        names = listing(file.filename for file in files) or "nothing"
        raise DataError(
            f"{path} holds {names}, not one file. Unpack it, and give the table's file."
        )
    limits.enforce(files[0].file_size, limits.UNPACKED_BYTES, f"Bytes unpacked from {path}")
    return files[0]


def read_output(path: FilePath) -> pd.DataFrame:
    """Read a CSV file that this package wrote, with its ids exactly as they were given.

    Parameters
    ----------
    path : path

    Returns
    -------
    DataFrame
        Scores, probabilities and weights are numbers, and all else is text.

    Examples
    --------
    >>> lcf.dedupe(lcf.datasets.people(500), id="id").save("results")
    >>> list(lcf.read_output("results/clusters.csv").columns)
    ['id', 'cluster', 'probability']
    """
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    numbers = {name: float for name in ("score", "probability", "weight") if name in frame}
    return without_guards(frame).astype(numbers)


def files_among(sources: Sequence[Any]) -> tuple[Path, ...]:
    return tuple(
        Path(source).resolve() for source in sources if isinstance(source, str | os.PathLike)
    )


def is_spark(data: Any) -> bool:
    return type(data).__module__.startswith("pyspark.sql")


def as_frame(data: Any, expect: Sequence[str] = ()) -> pd.DataFrame:
    """From a DataFrame, a path, an Arrow-compatible table or a dictionary of columns."""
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

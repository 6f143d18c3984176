"""Parquet, Excel and JSON Lines. pandas reads them, and they reach the library as CSV, so that its rules hold."""

import gzip
import os
import zipfile
import zlib
from pathlib import Path

import pandas as pd


def read_other_format(path: str) -> pd.DataFrame | None:
    """None unless its bytes show it to be one of the three."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        start = file.read(64)
    if start.startswith(b"PAR1\x15"):
        return pd.read_parquet(path)
    if start.startswith(b"\xd0\xcf\x11\xe0") or (start.startswith(b"PK") and _holds_a_workbook(path)):
        return pd.read_excel(path, keep_default_na=False, dtype=object)  # a cell keeps the type that it has there
    is_packed = start.startswith(b"\x1f\x8b")
    text = (_start_of_gzip(path) if is_packed else start).removeprefix(b"\xef\xbb\xbf")
    opening = b"".join(text.split())[:2]
    if opening not in (b'{"', b"[{"):
        return None
    return pd.read_json(
        path,
        lines=opening == b'{"',
        compression="gzip" if is_packed else None,
        encoding="utf-8-sig",
        dtype=False,
        convert_axes=False,
        convert_dates=False,
        precise_float=True,
    )


def write_as_csv(frame: pd.DataFrame, path: Path) -> str:
    frame.to_csv(path, index=False)
    return str(path)


def _holds_a_workbook(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.startswith("xl/workbook.") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False  # the library says what is wrong with it


def _start_of_gzip(path: str) -> bytes:
    try:
        with gzip.open(path) as file:
            return file.read(64)
    except (OSError, EOFError, zlib.error):
        return b""  # likewise

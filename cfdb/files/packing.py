"""Unpacks compressed files and zips, within the limit on expansion."""

import io
import re
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pyarrow as pa

from cfdb.errors import InvalidInput
from cfdb.files.options import spelled
from cfdb.limits import EXPANSION_BYTES, EXPANSION_FACTOR

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_NO_TABLE = re.compile(r"(^|/)(\.|__MACOSX|readme|licen[sc]e|$)|\.(md|pdf|html)$", re.IGNORECASE)


def unpacked(path: Path, member: str | None) -> tuple[str, bytes | None]:
    """The extension of what the file holds, and its bytes if they were packed."""
    size, kind = path.stat().st_size, path.suffix.lower()
    if kind in _COMPRESSIONS:
        with pa.input_stream(str(path), _COMPRESSIONS[kind]) as stream:
            return Path(path.stem).suffix.lower(), _read(str(path), stream, size)
    if kind != ".zip":
        return kind, None
    with ZipFile(path) as archive:
        tables = [name for name in archive.namelist() if not _NO_TABLE.search(name)]
        chosen = [name for name in tables if member in (None, name, Path(name).name)]
        if len(chosen) != 1:
            raise InvalidInput(f"{path} holds {tables[:10]}. Choose one with {spelled('member')}.")
        try:
            stream = archive.open(chosen[0])
        except RuntimeError as error:  # It has a password, or an unusual compression.
            raise InvalidInput(f"{path}: {error}. Unpack it first.") from error
        return Path(chosen[0]).suffix.lower(), _read(str(path), stream, size)


def check_expansion(origin: str, packed: int, expanded: int) -> None:
    if expanded > EXPANSION_BYTES + EXPANSION_FACTOR * packed:
        raise InvalidInput(
            f"{origin} expands beyond the limit of {EXPANSION_BYTES // 10**6} MB plus "
            f"{EXPANSION_FACTOR} times its size. If it is sound, unpack it or save it as CSV."
        )


def _read(origin: str, stream: Any, packed: int) -> bytes:
    data = io.BytesIO()
    while data.write(stream.read(1 << 24)):
        check_expansion(origin, packed, data.tell())
    return data.getvalue()

"""The bytes of a file: read within a limit, unpacked, and as UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from crowdppl.errors import DataWarning, InputError, examples

ENCODINGS = ["utf_16", "cp1252", "gb18030"]  # beside UTF-8
MAX_BYTES = 2**33  # of a file after decompression, or of the columns read from Parquet
COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
ZIP = b"PK\x03\x04"
WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn what libraries raise over a missing or damaged file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (
        *(OSError, EOFError, ValueError, NotImplementedError),
        *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException),
    ) as error:
        cause = getattr(error, "strerror", None) or f"it may be damaged or cut off ({error})"
        raise InputError(f"Cannot read {name}: {cause}.") from error


def check_size(n_bytes: int, name: str) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{name} holds over {MAX_BYTES / 2**30:g} GB, the limit. Pass it as a DataFrame."
        )


def content_of(stream: IO[Any], name: str) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(2**20):
        content.write(piece.encode() if isinstance(piece, str) else piece)
        check_size(content.tell(), name)
    return content.getvalue()


def unpacked(content: bytes, name: str) -> bytes:
    """What a compressed file, or an archive of one file, holds. A workbook stays as it is."""
    for start, decompressed in COMPRESSIONS.items():
        if content.startswith(start):
            content = content_of(decompressed(io.BytesIO(content)), name)
    if not content.startswith(ZIP):
        return content
    with _archive(content, name) as archive:
        if WORKBOOK_PARTS.intersection(archive.namelist()):
            return content
        files = [x for x in archive.namelist() if not (x[-1] == "/" or x.startswith("__MACOSX"))]
        if len(files) != 1 or archive.getinfo(files[0]).flag_bits & 1:
            raise InputError(f"{name} holds {examples(files) or 'nothing'}. Unpack it first.")
        content = archive.read(files[0])
    if content.startswith(ZIP):
        _archive(content, name).close()
    return content


def _archive(content: bytes, name: str) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_size(sum(member.file_size for member in archive.infolist()), name)
    return archive


def in_utf8(content: bytes, name: str) -> bytes:
    is_text = _is_utf8(content)
    if not is_text:
        from charset_normalizer import from_bytes

        match = from_bytes(content, cp_isolation=ENCODINGS, threshold=1).best()
        if match is not None:
            content, is_text = str(match).encode(), True
            if not match.bom:
                note = f"Read {name} as {match.encoding}. If names look wrong, save it as UTF-8."
                warnings.warn(note, DataWarning, stacklevel=2)
    if not is_text or b"\0" in content:
        raise InputError(
            f"{name} is not a text table, or holds a NUL character. Save it as CSV in UTF-8."
        )
    content = content.removeprefix(codecs.BOM_UTF8)
    if not content or content.isspace():
        raise InputError(f"{name} is empty. It needs a header and one row an answer.")
    return content


def _is_utf8(content: bytes) -> bool:
    """Decoding would copy the file, at up to four bytes a character."""
    ends = pa.array([0, len(content)]).buffers()[1]
    try:
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(content)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True

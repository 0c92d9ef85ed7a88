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
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa

from crowdppl.errors import DataWarning, InputError

ENCODINGS = ["utf_16", "cp1252", "gb18030"]  # beside UTF-8
MAX_BYTES = 2**33  # of a file after decompression, or of the columns read from Parquet
# Real tables pack to a fiftieth at best. Past a size that is cheap to hold, more is refused.
CHEAP_BYTES, MAX_RATIO = 2**28, 200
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
    except MemoryError as error:
        raise InputError(f"Cannot read {name}: it does not fit in memory.") from error
    except (
        *(OSError, EOFError, ValueError, NotImplementedError),
        *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException),
    ) as error:
        cause = getattr(error, "strerror", None) or f"it may be damaged or cut off ({error})"
        raise InputError(f"Cannot read {name}: {cause}.") from error


def check_size(n_bytes: int, name: str, packed: int | None = None) -> None:
    """`n_bytes` may have been unpacked from a smaller number."""
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{name} holds over {MAX_BYTES / 2**30:g} GB, the limit. Pass it as a DataFrame."
        )
    if packed is not None and n_bytes > max(CHEAP_BYTES, MAX_RATIO * packed):
        raise InputError(
            f"{name} unpacks to over {MAX_RATIO} times its size, the limit. If it is sound, "
            "unpack it first."
        )


def content_of(stream: IO[Any], name: str) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(2**20):
        content.write(piece.encode() if isinstance(piece, str) else piece)
        check_size(content.tell(), name)
    return content.getvalue()


def decompressed(content: bytes, name: str) -> bytes:
    """What a compressed file holds. A large one is measured before any more of it is kept."""
    for start, opened in COMPRESSIONS.items():
        if content.startswith(start):
            stream = opened(packed := io.BytesIO(content))
            whole = io.BytesIO()
            while piece := stream.read(2**20):
                check_size(stream.tell(), name, packed.tell())
                if whole.tell() < CHEAP_BYTES:
                    whole.write(piece)
            if whole.tell() < stream.tell():
                return content_of(opened(io.BytesIO(content)), name)
            return whole.getvalue()
    return content


def files_in(content: bytes, name: str) -> dict[str, bytes] | None:
    """The files of a zip archive by their paths, unless it is a workbook or no archive."""
    if not content.startswith(ZIP):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(sum(x.file_size for x in archive.infolist()), name, len(content))
        if WORKBOOK_PARTS.intersection(archive.namelist()):
            return None
        members = [x for x in archive.infolist() if not (x.is_dir() or is_hidden(x.filename))]
        if not members or any(member.flag_bits & 1 for member in members):
            raise InputError(f"{name} is empty, or needs a password. Unpack it first.")
        return {member.filename: archive.read(member) for member in members}


def is_hidden(path: str) -> bool:
    """What a system or a spreadsheet leaves among the user's files."""
    return any(part.startswith((".", "__MACOSX", "~$")) for part in PurePath(path).parts)


def in_utf8(content: bytes, name: str, encoding: str | None = None) -> bytes:
    """Text that is not UTF-8 already has the given encoding, or else a usual one."""
    is_text = _is_utf8(content)
    if encoding is not None and (not is_text or b"\0" in content):
        try:
            content, is_text = content.decode(encoding).encode(), True
        except (LookupError, UnicodeError) as error:
            raise InputError(f"Cannot read {name} as {encoding!r}: {error}.") from error
    elif not is_text:
        from charset_normalizer import from_bytes

        match = from_bytes(content, cp_isolation=ENCODINGS, threshold=1).best()
        if match is not None:
            content, is_text = str(match).encode(), True
            if not match.bom:
                note = (
                    f"Read {name} as {match.encoding}. If names look wrong, name its encoding "
                    "with encoding= (--encoding), such as cp1251 or shift-jis."
                )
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

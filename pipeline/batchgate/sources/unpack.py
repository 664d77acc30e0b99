"""Take gzip and zip off a file, checking their checksums (finding: duckdb-compressed-input)."""

import gzip
import lzma
import zipfile
import zlib
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO

from batchgate import wording
from batchgate.sources import limits
from batchgate.sources.context import DataFile, ReadContext
from batchgate.sources.faults import Unreadable
from batchgate.sources.folder import EXTENSIONS, is_clutter, is_named_for

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile, UnicodeDecodeError)
_RESEND = "the archive is cut short or damaged. Ask for the file again."


def unpack(context: ReadContext, name: str, copy: Path) -> list[DataFile]:
    """The content decides, not the name: some servers decompress a download and leave its `.gz`."""
    # Under a plain name, since DuckDB cannot be given every name that a sender may choose.
    (path := context.new_file()).symlink_to(copy.absolute())
    with path.open("rb") as file:
        start = file.read(4)
    try:
        if start.startswith(b"\x1f\x8b"):
            with gzip.open(path) as packed:
                return [DataFile(name, _extract(context, name, packed, path.stat().st_size), _extension(name))]
        if start in (b"PK\x03\x04", b"PK\x05\x06"):
            with zipfile.ZipFile(path) as archive:
                if "xl/workbook.xml" in archive.namelist():
                    return [DataFile(name, path, "xlsx")]
                return _unzip(context, name, archive)
    except DAMAGE as error:
        raise Unreadable.at(name, _RESEND, detail=error) from None
    except NotImplementedError as error:
        raise Unreadable.at(
            name, "the zip uses a rare compression method. Zip it with Deflate.", detail=error
        ) from None
    return [DataFile(name, path, _extension(name))]


def refuse_a_bomb(name: str, unpacked: int, packed: int) -> None:
    if unpacked > limits.UNPACKED_BYTES:
        raise Unreadable.at(name, f"it unpacks to over {limits.UNPACKED_BYTES // 2**30} GiB, the limit. Split it.")
    if unpacked > max(limits.UNPACK_RATIO_FROM_BYTES, packed * limits.UNPACK_RATIO):
        raise Unreadable.at(
            name, f"it unpacks to over {limits.UNPACK_RATIO} times its size, the limit. If it is real, unpack it first."
        )


def _unzip(context: ReadContext, name: str, archive: zipfile.ZipFile) -> list[DataFile]:
    members = _data_members(context, name, archive)
    refuse_a_bomb(name, sum(m.file_size for m in members), Path(str(archive.filename)).stat().st_size)
    files = []
    for member in members:
        if member.flag_bits & 1:
            raise Unreadable.at(name, "the zip is protected by a password. Unpack it first.")
        if member.header_offset < 0:
            raise Unreadable.at(name, _RESEND)
        inner = f"{name}/{member.filename}"
        with archive.open(member) as packed:
            files.append(DataFile(inner, _extract(context, name, packed, member.compress_size), _extension(inner)))
    return files


def _data_members(context: ReadContext, name: str, archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    members = [m for m in archive.infolist() if not m.is_dir() and not is_clutter(m.filename.removeprefix("./"))]
    if len(members) > limits.ZIP_MEMBERS:
        raise Unreadable.at(name, f"the zip holds over {limits.ZIP_MEMBERS:,} files, the limit. Split it.")
    named = [m for m in members if is_named_for(context.name, PurePosixPath(m.filename).name)]
    chosen = named or [m for m in members if _extension(m.filename) in set(EXTENSIONS) - {"txt"}] or members
    if not chosen:
        raise Unreadable.at(name, "the zip is empty. Ask for the file again.")
    if len(named) > 1 or len({PurePosixPath(m.filename.lower()).with_suffix("") for m in chosen}) < len(chosen):
        found = wording.listing([m.filename for m in chosen])
        raise Unreadable.at(name, f"the zip may hold this table more than once: {found}. Keep one copy.")
    if left_out := wording.listing([m.filename for m in members if m not in chosen]):
        # Beside a file named for this table, the others are likely other tables.
        (context.adjustments if named else context.warnings).append(f"{name}: not read for this table: {left_out}.")
    return sorted(chosen, key=lambda member: member.filename)


def _extract(context: ReadContext, name: str, packed: IO[bytes] | BufferedIOBase, packed_size: int) -> Path:
    path = context.new_file()
    with path.open("wb") as out:
        while chunk := packed.read(4 * limits.MIB):
            out.write(chunk)
            refuse_a_bomb(name, out.tell(), packed_size)
    return path


def _extension(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz").removesuffix(".zip")).suffix.removeprefix(".")

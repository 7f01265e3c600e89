"""Files on disk or in memory, and the files inside archives. Nothing is ever unpacked to disk."""

import hashlib
import importlib
import io
import os
import re
import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING

from corecalc.data.readers import limits
from corecalc.data.readers.error_context import locate_errors, sanitize_name
from corecalc.errors import InputError

if TYPE_CHECKING:
    from zipfile import ZipFile

COMPRESSION_MODULES = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
MAX_ARCHIVE_DEPTH = 4
STANDARD_INPUT = "-"
NON_DATA_PATTERN = re.compile(
    r"(^|/)(\.[^./]|__MACOSX/|~\$|(readme|licen[cs]e|thumbs\.db|desktop\.ini)[^/]*$)"
    r"|(~|\.(md|rst|toml|ya?ml|py|ipynb|sh|pdf|png|jpe?g|svg|html|tex))$",
    re.IGNORECASE,
)
OUTPUT_COMMENT = b"written by corecalc"  # The zip comment of every .npz output.
OUTPUT_HEADER_PATTERN = re.compile(  # The start of a table's CSV, or of the --json output.
    rb"(?:\xef\xbb\xbf)?source,key,(?:.*,)?top model,Q,remarks\s"
    rb'|\{\r?\n "(?:params|correlators)": \{\r?\n  ".*": \{\r?\n   "(?:mean": [-\dn]|samples": \d)'
    rb'|\{\r?\n "rows": \[\r?\n  \{\r?\n   "source": '
)


@dataclass(frozen=True)
class File:
    name: str
    content: bytes | Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", sanitize_name(self.name))

    def open(self) -> IO[bytes]:
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    def read_head(self, size: int = 1024) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def get_size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    def get_fingerprint(self) -> Hashable:
        """Return a value that identifies an unchanged file under any path, without reading it."""
        if not isinstance(self.content, Path):
            return len(self.content), hash(self.content)
        status = self.content.stat()
        return self.content.resolve(), status.st_size, status.st_mtime_ns


def collect_files(source: str | Path) -> list[File]:
    """Return the files of `source`: a file, a pipe, "-" for standard input, or a directory tree in numeric order."""
    if source == "":  # As a path, it would be the current directory.
        raise InputError("no-data", "The source is empty. Name a file or a directory.")
    if str(source) == STANDARD_INPUT:
        with locate_errors("standard input"):
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("no-data", "nothing is piped in. Pipe the data in, or name a file.")
            return [File("standard input", _read_stream(sys.stdin.buffer))]
    path = Path(source)
    with locate_errors(str(path)):
        if path.is_fifo():
            with path.open("rb") as stream:
                return [File(path.name, _read_stream(stream))]
        if path.is_file():
            file = File(path.name, path)
            file.read_head(1)
            return [file]
        if not path.is_dir():
            raise InputError("no-data", "there is no such file or directory. Check the path.")
        files = []
        for directory, _, names in os.walk(path):
            for member in (Path(directory, name) for name in names):
                name = member.relative_to(path).as_posix()
                if member.is_file() and not NON_DATA_PATTERN.search(name):
                    files.append(File(name, member))
            limits.check_count(len(files), limits.MAX_FILES, "files")
        if not files:
            raise InputError("no-data", "the directory contains no data files. Check the path.")
        return sort_files(_drop_outputs(files))


def _is_output(file: File) -> bool:
    with locate_errors(file.name), file.open() as stream:
        if (head := stream.read(1024)).startswith(b"PK\x03\x04") and len(head) > len(OUTPUT_COMMENT):
            stream.seek(-len(OUTPUT_COMMENT), os.SEEK_END)
            return stream.read() == OUTPUT_COMMENT
    return bool(OUTPUT_HEADER_PATTERN.match(head))


def _drop_outputs(files: Sequence[File]) -> list[File]:
    """Drop corecalc's output files from `files`, unless there are no others."""
    return [file for file in files if not _is_output(file)] or list(files)


def _read_stream(stream: IO[bytes]) -> bytes:
    """Read all of `stream`, checking the size limit per block: a pipe has no known size and cannot be reread."""
    content = io.BytesIO()
    while block := stream.read(1 << 20):
        content.write(block)
        limits.check_bytes(content.tell())
    return content.getvalue()


def make_natural_sort_key(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def sort_files(files: Sequence[File]) -> list[File]:
    return sorted(files, key=lambda file: make_natural_sort_key(file.name))


def compute_checksum(files: Sequence[File]) -> str:
    digest = hashlib.sha256()
    for file in sort_files(files):
        with locate_errors(file.name), file.open() as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def open_zip(file: File) -> ZipFile:
    """Open `file` as a zip and check its declared sizes against the limits. zipfile never reads beyond those sizes."""
    from zipfile import ZipFile

    archive = ZipFile(file.content if isinstance(file.content, Path) else file.open())
    limits.check_count(len(archive.infolist()), limits.MAX_FILES, "files")
    limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    return archive


def detect_zip_format(file: File) -> str:
    """Return "xlsx", "npz" or "zip" for the zip archive `file`."""
    with open_zip(file) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return "xlsx"
    if "mimetype" in names or "[Content_Types].xml" in names:
        raise InputError("unsupported", "this office format is not supported. Save the table as xlsx or CSV.")
    only_arrays = names and all(name.endswith(".npy") for name in names)
    return "npz" if only_arrays and not file.name.lower().endswith(".zip") else "zip"


def unpack_archives(files: Sequence[File]) -> list[File]:
    """Return `files` with compressed files and archives recursively replaced by their members, in numeric order."""
    extracted: list[File] = []
    unpacked_size = 0
    pending = [(file, 0) for file in files]
    while pending:
        file, depth = pending.pop()
        with locate_errors(file.name):
            if (members := _extract_members(file, unpacked_size)) is None:
                extracted.append(file)
                continue
            if depth == MAX_ARCHIVE_DEPTH:
                raise InputError("unsupported", "archives are nested too deeply. Unpack it first.")
            for member in members:
                unpacked_size += member.get_size()
                limits.check_bytes(unpacked_size)
                pending.append((member, depth + 1))
                limits.check_count(len(pending) + len(extracted), limits.MAX_FILES, "files")
    if len(extracted) > 1:
        extracted = _drop_outputs([file for file in extracted if not NON_DATA_PATTERN.search(file.name)])
    return sort_files(extracted[::-1])


def _extract_members(file: File, unpacked_size: int) -> Iterator[File] | None:
    head = file.read_head()
    for magic, module in COMPRESSION_MODULES.items():
        if head.startswith(magic):
            return _decompress_file(file, module, unpacked_size)
    if head.startswith(b"PK") and head[2:4] in (b"\x03\x04", b"\x05\x06") and detect_zip_format(file) == "zip":
        return _iter_zip_members(file)
    return _iter_tar_members(file) if head[257:262] == b"ustar" else None


def _decompress_file(file: File, module: str, unpacked_size: int) -> Iterator[File]:
    with file.open() as raw, importlib.import_module(module).open(raw) as stream:
        # The declared size is unreliable, so measure the stream before reading it into memory.
        while block := stream.read(1 << 22):
            unpacked_size += len(block)
            limits.check_bytes(unpacked_size)
        stream.seek(0)
        yield File(re.sub(r"\.(gz|bz2|xz)$", "", file.name), stream.read())


def _format_member_name(archive: File, member: str) -> str:
    """Return a label, never used as a path, for `member`. It includes `archive`, which may identify a configuration."""
    return f"{archive.name}/{PurePosixPath(member.replace('\\', '/'))}"


def _iter_zip_members(file: File) -> Iterator[File]:
    with open_zip(file) as archive:
        for member in archive.infolist():
            if member.flag_bits & 1:
                raise InputError("unsupported", "the zip is encrypted. Unpack it first.")
            if not member.is_dir() and not NON_DATA_PATTERN.search(member.filename):
                with archive.open(member) as stream:
                    yield File(_format_member_name(file, member.filename), stream.read(member.file_size))


def _iter_tar_members(file: File) -> Iterator[File]:
    import tarfile

    with file.open() as raw, tarfile.open(fileobj=raw, mode="r:") as archive:
        for member in archive:
            limits.check_bytes(member.size)
            if member.isfile() and not NON_DATA_PATTERN.search(member.name) and (stream := archive.extractfile(member)):
                yield File(_format_member_name(file, member.name), stream.read())

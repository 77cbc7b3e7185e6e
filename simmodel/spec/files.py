"""Reading users' files whatever their encoding or compression, and writing ours atomically."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import itertools
import json
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from .errors import InputError, RunError
from .machine import require_memory
from .units import show_bytes

_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_READ_BYTES, _DISK_BLOCK_BYTES = 2**20, 4096
_MAX_EXPANSION, _FREE_EXPANSION_BYTES = 200, 100 * 10**6
_MAX_LINE_BYTES = 100 * 10**6


def _unpacked(path: Path, size: int, whole: bool) -> Iterator[bytes]:
    """The file's content, decompressed if its first bytes say so. `whole` says that all is kept."""
    try:
        with path.open("rb") as stream:
            start = stream.peek()
            if whole:
                require_memory(os.fstat(stream.fileno()).st_size, "this file", where=str(path))
            magic = next((magic for magic in _DECOMPRESSORS if start.startswith(magic)), None)
            if magic is None:
                yield from iter(lambda: stream.read(size), b"")
                return
            try:
                with _DECOMPRESSORS[magic](stream) as content:
                    while block := content.read(size):
                        if stream.seekable():
                            _check_expansion(content.tell(), stream.tell(), path)
                        if whole:
                            require_memory(content.tell(), "unpacking this", where=str(path))
                        yield block
            except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
                problem = f"the compressed file is damaged or cut short ({error})"
                raise InputError(problem, where=str(path)) from None
    except (FileNotFoundError, ValueError):  # a name that no file can have is a ValueError
        raise InputError(f"there is no file {path}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _blocks(path: Path, size: int, whole: bool = False) -> Iterator[bytes]:
    """Text with an endless line is refused before all of it is in memory."""
    unbroken, is_text = 0, True
    for block in _unpacked(path, size, whole):
        is_text = is_text and b"\0" not in block
        unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
        if is_text and unbroken > _MAX_LINE_BYTES:
            problem = f"a line may hold {show_bytes(_MAX_LINE_BYTES)} at most"
            raise InputError(problem, where=str(path))
        yield block


def _check_expansion(unpacked: int, packed: int, path: Path) -> None:
    if unpacked > max(_FREE_EXPANSION_BYTES, _MAX_EXPANSION * packed):
        problem = f"this unpacks to over {_MAX_EXPANSION} times its size; unpack it first if meant"
        raise InputError(problem, where=str(path))


def read_bytes(path: Path, limit_bytes: int | None = None) -> bytes:
    """With no limit, as much as the memory holds."""
    content = io.BytesIO()  # it grows in place, and gives up its buffer without a copy
    for block in _blocks(path, _READ_BYTES, whole=limit_bytes is None):
        content.write(block)
        if limit_bytes is not None and content.tell() > limit_bytes:
            problem = f"a file of this kind may hold {show_bytes(limit_bytes)} at most"
            raise InputError(problem, where=str(path))
    return content.getvalue()


def text_pieces(path: Path, size: int) -> Iterator[bytes]:
    """Of about this many bytes, as `as_utf8` gives them, and each with a line end last."""
    blocks = _blocks(path, size)
    blocks = itertools.chain([first := next(blocks, b"")], blocks)
    if first.startswith(_UTF16_MARKS):
        blocks = _from_utf16(blocks, path)
    rest, total, line = bytearray(), 0, 1
    for block in blocks:
        # A carriage return at the very end may be the first half of a line end.
        end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
        if end or b"\0" in block:
            piece = _plain_lines(bytes(rest) + block[: end or None], path, line)
            yield piece
            rest, line = bytearray(), line + piece.count(b"\n")
        rest += block[end:]
        total += len(block)
    _check_ending(total, last := bytes(rest), path)
    if last:
        yield _plain_lines(last, path, line).removesuffix(b"\n") + b"\n"


def _from_utf16(blocks: Iterator[bytes], path: Path) -> Iterator[bytes]:
    try:
        yield from (text.encode() for text in codecs.iterdecode(blocks, "utf-16"))
    except UnicodeError:
        raise InputError("the UTF-16 text is damaged or cut short", where=str(path)) from None


def _plain_lines(content: bytes, path: Path, first_line: int) -> bytes:
    content = content.removeprefix(codecs.BOM_UTF8)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (zero := content.find(b"\0")) >= 0:
        line = first_line + content.count(b"\n", 0, zero)
        problem = "this is not a text file; unpack an archive, or export a workbook as CSV"
        if all(2 <= content[at : at + 4].count(0) < 4 for at in (0, 4)):
            problem += "; if it is UTF-32, or UTF-16 with no byte-order mark, save it as UTF-8"
        if line > 1 and not content[zero:].strip(b"\0"):
            problem = "the text ends in zero bytes, so the file is damaged or cut short"
        raise InputError(problem, where=f"{path}:{line}")
    return content


def _check_ending(size: int, last: bytes, path: Path) -> None:
    """A full disk, a killed writer and a broken copy all leave whole blocks."""
    if last and not last.endswith((b"\n", b"\r")) and size % _DISK_BLOCK_BYTES == 0:
        problem = f"the file stops within a line after exactly {size // 1024:,} KiB, "
        problem += "so it seems cut short; if it is whole, add a line end"
        raise InputError(problem, where=str(path))


def as_utf8(content: bytes, path: Path, may_be_cut: bool = False) -> bytes:
    """Text with no byte-order mark, and with plain line ends."""
    size = len(content)
    if content.startswith(_UTF16_MARKS):
        content = b"".join(_from_utf16(iter([content]), path))
    content = _plain_lines(content, path, 1)
    if not may_be_cut:
        _check_ending(size, content, path)
    return content


def decoded(content: bytes) -> str:
    """What is not UTF-8 is taken to come from Windows."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def read_text(path: Path, limit_bytes: int | None = None, *, may_be_cut: bool = False) -> str:
    """`may_be_cut` is for a reader that itself passes over a torn last line."""
    return decoded(as_utf8(read_bytes(path, limit_bytes), path, may_be_cut))


def read_json(path: Path) -> Any:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not a number")

    try:
        return json.loads(read_text(path), parse_constant=refuse)
    except json.JSONDecodeError as error:
        hint = "; it may be cut short" * (error.pos >= len(error.doc.rstrip()))
        problem = f"not valid JSON: {error.msg}{hint}"
        raise InputError(problem, where=f"{path}:{error.lineno}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error!s:.80}", where=str(path)) from None


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout or a pipe, which is written to and never replaced."""
    return os.path.exists(path) and not path.is_file() and not path.is_dir()


def check_writable(path: Path) -> None:
    """Refuse an output file before the work that would fill it."""
    if os.path.exists(path) and path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not _is_stream(path):
        check_writable_folder(path.absolute().parent, path)


def check_writable_folder(folder: Path, output: Path) -> None:
    """Refuse a folder that can be neither written nor made. The message names the `output`."""
    folder = folder.absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if not nearest.is_dir():
        raise InputError(f"cannot write {output}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write {output}: no permission in {nearest}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream that becomes `path` whole, or not at all. A link stays a link."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        if _is_stream(path):
            with path.open("wb") as stream:
                yield stream
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from None


def sync_folder(folder: Path) -> None:
    """So that a new name outlasts a loss of power. Some file systems cannot do this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())

"""Writes a file whole or not at all."""

import contextlib
import errno
import os
import signal
import stat
import threading
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType

from steepest._io.files import FilePath, is_compressed, require_regular

Piece = bytes | memoryview

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_GZIP_FRAME = 16 + zlib.MAX_WBITS  # with no name or time in it, so that the bytes repeat
_OWN_FILES = "/proc/self/fd"


def write_atomically(path: FilePath, pieces: Iterable[Piece], *, raw: bool = False) -> None:
    """Write a draft beside the file, and then rename it.

    A name that ends in .gz sends the pieces through gzip, unless they are ``raw``.
    """
    require_regular(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with _removing(draft):
            content = _compressed(pieces) if is_compressed(path) and not raw else pieces
            _write_draft(draft, target, content)
            os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _compressed(pieces: Iterable[Piece]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=_GZIP_FRAME)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _write_draft(draft: Path, target: Path, pieces: Iterable[Piece]) -> None:
    nameless = _open_nameless(draft.parent)
    with open(draft, "xb") if nameless is None else open(nameless, "wb") as file:
        if target.exists() and os.name == "posix":
            _copy_access(target, file.fileno())
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
        if nameless is not None:
            # Only with a folder's descriptor does Python ask the system to follow the link.
            os.link(f"{_OWN_FILES}/{nameless}", draft, src_dir_fd=nameless)


def _open_nameless(folder: Path) -> int | None:
    """Linux removes a file with no name however the process ends. Not every file system has one."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OWN_FILES):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def _copy_access(target: Path, descriptor: int) -> None:
    """Give the draft the target's group, owner, mode and access lists, as far as we may."""
    status = target.stat()
    for owner in (-1, status.st_uid):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, status.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
    if hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            for name in os.listxattr(target):
                os.setxattr(descriptor, name, os.getxattr(target, name))


@contextlib.contextmanager
def _removing(draft: Path) -> Iterator[None]:
    """Remove the draft at the end, and also if a signal ends the process before that."""

    def remove_and_end(number: int, frame: FrameType | None) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    caught = []
    if threading.current_thread() is threading.main_thread():
        caught = [each for each in _ENDING_SIGNALS if signal.getsignal(each) is signal.SIG_DFL]
    try:
        for number in caught:
            signal.signal(number, remove_and_end)
        yield
    finally:
        draft.unlink(missing_ok=True)
        for number in caught:
            signal.signal(number, signal.SIG_DFL)

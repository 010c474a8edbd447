"""Bytes and lists that lie on disk, in files with no name, which go however the process ends."""

import bisect
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable
from io import BufferedRandom
from typing import Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from steepest._base.parallel import parallel_map, thread_parts
from steepest._base.types import AnyArray

Folder: TypeAlias = str | os.PathLike[str] | None
Item = TypeVar("Item")
# Some bytes in memory, and where they lie in a file.
_Piece: TypeAlias = tuple[memoryview, int]
_Move: TypeAlias = Callable[[BufferedRandom, list[_Piece]], None]

_GRAIN = 1 << 18  # bytes that are worth a thread
_MOST_FILES = 8
# A smaller array is copied into its item's pickle.
_LEAST_APART = 1 << 16


class _Extent(NamedTuple):
    """Some bytes of a tape that lie together in one file."""

    place: range
    file: int
    position: int


class Tape:
    """Threads share a large write. Each has its own file, as a file takes one write at a time."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._files = [self._open()]
        self._file_sizes = [0]
        self._extents: list[_Extent] = []
        self._turn = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        files, self._files = self._files, []
        parallel_map(lambda file: file.close(), files)

    def append(self, data: memoryview) -> range:
        """Return where the bytes lie."""
        start, size = sum(self._file_sizes), data.nbytes
        parts = thread_parts(size, max(_GRAIN, size // _MOST_FILES))
        while len(self._files) < len(parts):
            self._files.append(self._open())
            self._file_sizes.append(0)
        # The same part of several writes is often read at once, so the files take turns at it.
        self._turn += 1
        for number, part in enumerate(parts, self._turn):
            file, place = number % len(self._files), range(start + part.start, start + part.stop)
            self._extents.append(_Extent(place, file, self._file_sizes[file]))
            self._file_sizes[file] += len(place)
        self._transfer(data, [range(start, start + size)], _write)
        return range(start, start + size)

    def read(self, places: list[range]) -> AnyArray:
        """Return the bytes of some places, end to end."""
        data = np.empty(sum(map(len, places)), np.uint8)
        self._transfer(data.data, places, _read)
        return data

    def _open(self) -> BufferedRandom:
        return tempfile.TemporaryFile(dir=self._folder)

    def _transfer(self, data: memoryview, places: Iterable[range], move: _Move) -> None:
        pieces: dict[BufferedRandom, list[_Piece]] = {}
        done = 0
        for place in places:
            start = place.start
            number = bisect.bisect_right(self._extents, start, key=lambda own: own.place.stop)
            while start < place.stop:
                extent = self._extents[number]
                size = min(extent.place.stop, place.stop) - start
                piece = data[done : done + size], extent.position + start - extent.place.start
                pieces.setdefault(self._files[extent.file], []).append(piece)
                start, done, number = start + size, done + size, number + 1
        if done > _GRAIN:
            parallel_map(lambda file: move(file, pieces[file]), list(pieces))
        else:
            for own in pieces.items():
                move(*own)


def _write(file: BufferedRandom, pieces: list[_Piece]) -> None:
    for data, position in pieces:
        file.seek(position)
        file.write(data)


def _read(file: BufferedRandom, pieces: list[_Piece]) -> None:
    for data, position in pieces:
        file.seek(position)
        if file.readinto(data) < len(data):
            raise OSError("A temporary file is shorter than what was written to it.")


class Spool(Generic[Item]):
    """A list of our own pickles."""

    def __init__(self, folder: Folder) -> None:
        self._tape = Tape(folder)
        self._places: list[list[range]] = []  # of each item's pickle, and of its large arrays

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._tape.close()

    def append(self, item: Item) -> None:
        large: list[memoryview] = []

        def is_pickled(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes >= _LEAST_APART:
                large.append(buffer.raw())
            return not is_large

        pickled = pickle.dumps(item, pickle.HIGHEST_PROTOCOL, buffer_callback=is_pickled)
        self._places.append(list(map(self._tape.append, [memoryview(pickled), *large])))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: int) -> Item:
        pickled, *large = (self._tape.read([place]) for place in self._places[number])
        return pickle.loads(pickled.data, buffers=large)

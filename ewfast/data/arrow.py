"""The memory of a Polars or Arrow column as NumPy arrays. It does not need pyarrow.

The structures are those of Arrow's C data and C stream interfaces, which both libraries export.
"""

import ctypes
from collections.abc import Iterator
from ctypes import c_char_p, c_int, c_int64, c_void_p
from importlib import import_module
from typing import Any

import numpy as np

from ..support.libraries import library_of

LONG_CHUNK = 1 << 13  # rows, beside which a few calls of Python no longer count
_Release = ctypes.PYFUNCTYPE(None, c_void_p)
_Get = ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p)
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_view_of = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_ssize_t, c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_READ_ONLY = 0x100  # PyBUF_READ
_OFFSETS = {b"u": np.int32, b"U": np.int64}  # by the format of text that lies end to end
_VIEW, _MOST_IN_VIEW = 16, 12  # bytes. A view is an int32 length and, if it is short, the text.


class _Stream(ctypes.Structure):
    _fields_ = ("get_schema", _Get), ("get_next", _Get)


class _Schema(ctypes.Structure):
    _fields_ = (
        ("format", c_char_p),
        *((name, c_void_p) for name in ("name", "metadata")),
        *((name, c_int64) for name in ("flags", "n_children")),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _Release),
        ("private_data", c_void_p),
    )


class Chunk(ctypes.Structure):
    """Consecutive rows of a column. Its arrays are valid until the next chunk is asked for."""

    format: bytes
    _fields_ = (
        *((name, c_int64) for name in ("length", "null_count", "offset")),
        *((name, c_int64) for name in ("n_buffers", "n_children")),
        ("buffers", ctypes.POINTER(c_void_p)),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _Release),
        ("private_data", c_void_p),
    )

    def _buffer(self, number: int, dtype: Any, stop: int) -> np.ndarray:
        size = stop * np.dtype(dtype).itemsize
        return np.frombuffer(_view_of(self.buffers[number], size, _READ_ONLY), dtype)

    def numbers(self, dtype: np.dtype) -> np.ndarray:
        """A null has any value."""
        return self._buffer(1, dtype, self.offset + self.length)[self.offset :]

    def nulls(self) -> np.ndarray:
        """Their rows."""
        if not self.null_count or not self.buffers[0]:
            return np.empty(0, np.intp)
        stop = self.offset + self.length
        is_valid = self._buffer(0, np.uint8, -(-stop // 8))
        is_null = np.unpackbits(~is_valid, count=stop, bitorder="little").view(bool)
        return is_null[self.offset :].nonzero()[0]

    def texts(self, width: int) -> tuple[np.ndarray, int] | None:
        """If all rows are text of `width` bytes: the bytes from the first on, and their stride."""
        start, stop = self.offset, self.offset + self.length
        if self.null_count:
            return None
        if self.format in _OFFSETS:
            offsets = self._buffer(1, _OFFSETS[self.format], stop + 1)[start:]
            if (offsets[1:] - offsets[:-1] == width).all():
                return self._buffer(2, np.uint8, int(offsets[-1]))[offsets[0] :], width
        elif self.format == b"vu" and width <= _MOST_IN_VIEW:
            views = self._buffer(1, np.uint8, _VIEW * stop)[_VIEW * start :]
            if (views.view(np.int32)[::4] == width).all():
                return views[4:], _VIEW
        return None


def chunks(column: Any) -> Iterator[tuple[slice, Chunk]]:
    """Those that are not empty, each with its rows in the column. Short ones are joined first."""
    if library_of(column) == "polars":
        column = column.rechunk() if len(column) < LONG_CHUNK * column.n_chunks() else column
    else:
        if 1 < getattr(column, "num_chunks", 1) > len(column) / LONG_CHUNK:
            column = column.combine_chunks()
        if not hasattr(column, "chunks"):
            column = import_module("pyarrow").chunked_array([column])
    capsule = column.__arrow_c_stream__()
    address = _pointer_in(capsule, b"arrow_array_stream")
    stream, schema, chunk, done = _Stream.from_address(address), _Schema(), Chunk(), 0
    _check(stream.get_schema(address, ctypes.byref(schema)))
    chunk.format = schema.format
    schema.release(ctypes.byref(schema))
    while True:
        _check(stream.get_next(address, ctypes.byref(chunk)))
        if not chunk.release:
            return
        try:
            if chunk.length:
                yield slice(done, done := done + chunk.length), chunk
        finally:
            chunk.release(ctypes.byref(chunk))


def _check(status: int) -> None:
    if status:
        raise OSError(status, "the column could not be read through Arrow's C interface")

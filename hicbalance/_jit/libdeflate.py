"""Calling libdeflate from kernels. Its Python functions would take the GIL for each small chunk.

The extension of the `deflate` package exports the library's C interface, which is called here.
Where a build hides that, Python functions with the same signatures stand in, more slowly.
"""

import ctypes
import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import deflate
import llvmlite.binding
import numpy as np
from numba import types

from hicbalance._arrays import Bytes, Indices, as_int64
from hicbalance._jit import kernel

# libdeflate copies byte by byte once it nears the end of its input, and the last few bytes of a
# shuffled chunk stand for most of its zeros. This many spare bytes behind the stream keep it fast.
SLACK = 64

_LIBRARY = ctypes.CDLL(sys.modules[deflate.crc32.__module__].__file__)
_WORD = types.intp  # This type holds an address or a size.
_C_TYPES = {
    _WORD: ctypes.c_ssize_t,
    types.intc: ctypes.c_int,
    types.uint32: ctypes.c_uint32,
    types.void: None,
}
_STAND_INS: list[Any] = []  # Kernels hold only their addresses, so this keeps them alive.


def _linked(name: str, signature: Any, stand_in: Callable[..., int | None]) -> Any:
    """Return a function of libdeflate that kernels can call, or `stand_in` if that is hidden."""
    function = getattr(_LIBRARY, f"libdeflate_{name}", None)
    if function is None:
        c_types = [_C_TYPES[each] for each in (signature.return_type, *signature.args)]
        function = ctypes.CFUNCTYPE(*c_types)(stand_in)  # type: ignore[arg-type]
        _STAND_INS.append(function)
    symbol = f"hicbalance_{name}"
    address = ctypes.cast(function, ctypes.c_void_p).value
    llvmlite.binding.add_symbol(symbol, address)
    return types.ExternalFunction(symbol, signature)


def _decompress(
    window_bits: int, _: int, source: int, size: int, target: int, room: int, written: int
) -> int:
    """Stand in for libdeflate's decompressors. `source`, `target` and `written` are addresses.

    Return 0 if the stream is sound and fits in `room` bytes, and store its length at `written`.
    """
    inflater = zlib.decompressobj(window_bits)
    try:
        data = inflater.decompress(ctypes.string_at(source, size), room + 1)
    except zlib.error:
        return 1
    if len(data) > room or not inflater.eof:
        return 1
    ctypes.memmove(target, data, len(data))
    ctypes.c_ssize_t.from_address(written).value = len(data)
    return 0


def _checksum(checksum: int, source: int, size: int) -> int:
    """Stand in for libdeflate's CRC-32. `source` is an address."""
    return zlib.crc32(ctypes.string_at(source, size), checksum)


_DECOMPRESS = types.intc(_WORD, _WORD, _WORD, _WORD, _WORD, _WORD)
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS  # Adding 16 tells zlib to expect a gzip header.
_allocate = _linked("alloc_decompressor", _WORD(), lambda: 1)
_free = _linked("free_decompressor", types.void(_WORD), lambda _: None)
_zlib = _linked("zlib_decompress", _DECOMPRESS, partial(_decompress, zlib.MAX_WBITS))
_gzip = _linked("gzip_decompress", _DECOMPRESS, partial(_decompress, _GZIP_WINDOW_BITS))
_crc32 = _linked("crc32", types.uint32(types.uint32, _WORD, _WORD), _checksum)


@kernel
def inflate(data: Bytes, streams: Indices, out: Bytes, gzip: bool) -> int:
    """Inflate streams one after another into `out`. Return how many precede the first corrupt one.

    Each row of `streams` has a start in `data`, and the lengths as stored and as inflated.
    """
    written = np.empty(1, np.intp)
    decompressor = _allocate()
    if not decompressor:
        raise MemoryError
    filled = 0
    for k in range(len(streams)):
        start = streams[k, 0]
        stored_size = streams[k, 1]
        inflated_size = streams[k, 2]
        source = data[start:][: stored_size + SLACK]
        target = out[filled:][:inflated_size]
        written[0] = -1
        arguments = (
            decompressor,
            source.ctypes.data,
            len(source),
            target.ctypes.data,
            len(target),
            written.ctypes.data,
        )
        failed = _gzip(*arguments) if gzip else _zlib(*arguments)
        # Ctrl-C in a stand-in leaves its result undefined, so only the length proves success.
        if failed or written[0] != inflated_size:
            _free(decompressor)
            return k
        filled += len(target)
    _free(decompressor)
    return len(streams)


@kernel
def crc32(data: Bytes, streams: Indices, checksum: int) -> int:
    """Continue a checksum over the stored bytes of `streams`, whose rows are as for `inflate`."""
    for k in range(len(streams)):
        start = streams[k, 0]
        stored_size = streams[k, 1]
        part = data[start:][:stored_size]
        checksum = as_int64(_crc32(checksum, part.ctypes.data, len(part)))
    return checksum

"""libdeflate for kernels. Its Python functions would take the GIL for each small chunk.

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

from hicbalance._arrays import Bytes, Indices
from hicbalance._jit import kernel

# libdeflate copies byte by byte once it nears the end of its input, and the last few bytes of a
# shuffled chunk stand for most of its zeros. Spare bytes behind the stream keep it fast.
SLACK = 64
_LIBRARY = ctypes.CDLL(sys.modules[deflate.crc32.__module__].__file__)
_WORD = types.intp  # An address or a size.
_C_TYPES = {
    _WORD: ctypes.c_ssize_t,
    types.intc: ctypes.c_int,
    types.uint32: ctypes.c_uint32,
    types.void: None,
}
_STAND_INS: list[Any] = []  # Kernels hold only their addresses, so this keeps them alive.


def _linked(name: str, signature: Any, stand_in: Callable[..., int | None]) -> Any:
    function = getattr(_LIBRARY, f"libdeflate_{name}", None)
    if function is None:
        c_types = [_C_TYPES[each] for each in (signature.return_type, *signature.args)]
        function = ctypes.CFUNCTYPE(*c_types)(stand_in)  # type: ignore[arg-type]
        _STAND_INS.append(function)
    llvmlite.binding.add_symbol(f"hicbalance_{name}", ctypes.cast(function, ctypes.c_void_p).value)
    return types.ExternalFunction(f"hicbalance_{name}", signature)


def _decompress(
    window_bits: int, _: int, source: int, size: int, target: int, room: int, written: int
) -> int:
    """Return 0 if the stream is sound and fits, and leave its length at the address `written`."""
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
    return zlib.crc32(ctypes.string_at(source, size), checksum)


_DECOMPRESS = types.intc(*[_WORD] * 6)
_new = _linked("alloc_decompressor", _WORD(), lambda: 1)
_free = _linked("free_decompressor", types.void(_WORD), lambda _: None)
_zlib = _linked("zlib_decompress", _DECOMPRESS, partial(_decompress, zlib.MAX_WBITS))
_gzip = _linked("gzip_decompress", _DECOMPRESS, partial(_decompress, 16 + zlib.MAX_WBITS))
_crc32 = _linked("crc32", types.uint32(types.uint32, _WORD, _WORD), _checksum)


@kernel
def inflate(data: Bytes, streams: Indices, out: Bytes, gzip: bool) -> int:
    """Inflate streams one after another, and count those before the first that is corrupt.

    Each row of `streams` has a start in `data`, and the lengths as stored and as inflated.
    """
    written = np.empty(1, np.intp)
    state, done = _new(), 0
    if not state:
        raise MemoryError
    for k in range(len(streams)):
        source, target = data[streams[k, 0] :][: streams[k, 1] + SLACK], out[done:][: streams[k, 2]]
        written[0] = -1
        buffers = source.ctypes.data, len(source), target.ctypes.data, len(target)
        call = state, *buffers, written.ctypes.data
        failed = _gzip(*call) if gzip else _zlib(*call)
        # Ctrl-C in a stand-in leaves its result undefined, so only the length proves success.
        if failed or written[0] != streams[k, 2]:
            _free(state)
            return k
        done += len(target)
    _free(state)
    return len(streams)


@kernel
def crc32(data: Bytes, streams: Indices, checksum: int) -> int:
    for k in range(len(streams)):
        part = data[streams[k, 0] :][: streams[k, 1]]
        checksum = np.int64(_crc32(checksum, part.ctypes.data, len(part)))  # type: ignore[assignment]
    return checksum

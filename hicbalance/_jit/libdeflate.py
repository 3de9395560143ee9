"""libdeflate for kernels. Its Python functions would take the GIL for each small chunk.

The extension of the `deflate` package exports the library's C interface, which is called here.
"""

import ctypes
import sys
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


def _linked(name: str, signature: Any) -> Any:
    function = getattr(_LIBRARY, f"libdeflate_{name}")
    llvmlite.binding.add_symbol(f"hicbalance_{name}", ctypes.cast(function, ctypes.c_void_p).value)
    return types.ExternalFunction(f"hicbalance_{name}", signature)


_new, _free = (
    _linked("alloc_decompressor", _WORD()),
    _linked("free_decompressor", types.void(_WORD)),
)
_zlib, _gzip = (_linked(f"{k}_decompress", types.intc(*[_WORD] * 6)) for k in ("zlib", "gzip"))
_crc32 = _linked("crc32", types.uint32(types.uint32, _WORD, _WORD))


@kernel
def inflate(data: Bytes, streams: Indices, out: Bytes, gzip: bool) -> int:
    """Inflate streams one after another, and count those before the first that is corrupt.

    Each row of `streams` has a start in `data`, and the lengths as stored and as inflated.
    """
    state, done = _new(), 0
    if not state:
        raise MemoryError
    for k in range(len(streams)):
        source, target = data[streams[k, 0] :][: streams[k, 1] + SLACK], out[done:][: streams[k, 2]]
        call = state, source.ctypes.data, len(source), target.ctypes.data, len(target), 0
        if len(target) < streams[k, 2] or (_gzip(*call) if gzip else _zlib(*call)):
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

"""Compiled kernels on disk. The cache only saves time: no state of it fails or changes a run.

Numba's own cache watches just the kernel's file, and trusts an index that is written apart from the
code. Here one file holds one signature, after a seal over the code and all that it was made from.
A file that is stale, cut short or still being written fails its seal, and is compiled again.
"""

import hashlib
import os
import pickle
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from hicbalance._jit import Numba, baseline

SEAL = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """What a Numba dispatcher asks before it compiles a signature, and tells afterwards."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            # Machine code needs only the runtime. Numba's own cache also imports all that compiles.
            rtsys.initialize(target_context)
            Numba.started = True
            own = self._files(sig, target_context, create=False)
            for file in (*self._precompiled(sig, target_context), *own):
                with suppress(Exception):
                    content = file.read_bytes()
                    if content[:SEAL] == self._seal(sig, code := content[SEAL:]):
                        return compiler.CompileResult._rebuild(target_context, *pickle.loads(code))
        Numba.on_compile()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        Numba.compiled = True
        with suppress(Exception):
            if cres.library.has_dynamic_globals:  # Addresses, which hold in this process alone.
                return
            content = self.sealed(sig, cres)
            for file in self._files(sig, cres.target_context, create=True):
                with suppress(OSError):
                    file.write_bytes(content)
                    return
                with suppress(OSError):
                    file.unlink()  # Gives back the last of a full quota, for the weights.

    def sealed(self, sig: Any, cres: Any) -> bytes:
        """Return the content of a compiled signature's file."""
        code: bytes = serialize.dumps(cres._reduce())
        return self._seal(sig, code) + code

    def _precompiled(self, sig: Any, context: Any) -> list[Path]:
        """Name the installation's file, if this processor can run it.

        It comes first, so that every machine of a cluster adds in the same order.
        """
        triple, _, features = context.codegen().magic_tuple()
        target = baseline.baseline_of(triple)
        if not target.is_met_by(features):
            return []
        return [baseline.FOLDER / precompiled_name(self._kernel, sig, triple, target)]

    def _files(self, sig: Any, context: Any, *, create: bool) -> Iterator[Path]:
        """Name one file a folder. An upgrade keeps the name, so old code does not pile up."""
        function = self._kernel.py_func
        source = Path(function.__code__.co_filename)
        variant = source, sig, sys.implementation.cache_tag, context.codegen().magic_tuple()
        name = f"{source.stem}.{function.__name__}.{_digest(variant).hex()[:16]}.kernel"
        return (folder / name for folder in _folders(source, create=create))

    def _seal(self, sig: Any, code: bytes) -> bytes:
        fields = [getattr(kind, "fields", None) for kind in sig]  # The order of a named tuple's.
        return _digest((fingerprint(self._kernel), fields, numba.__version__, np.__version__), code)


def precompiled_name(kernel: Any, sig: Any, triple: str, target: baseline.Baseline) -> str:
    """Name a file by all that its code needs. It has no path, so an installation may move."""
    function = kernel.py_func
    variant = function.__module__, tuple(sig), sys.implementation.cache_tag, triple, target
    return f"{function.__name__}.{_digest(variant).hex()[:16]}.kernel"


def _digest(description: object, content: bytes = b"") -> bytes:
    return hashlib.sha256(ascii(description).encode() + content).digest()


def _folders(source: Path, *, create: bool) -> Iterator[Path]:
    """Yield the places to try, best first. One that is read-only may still hold kernels."""
    if numba.config.CACHE_DIR:
        lasting = [Path(numba.config.CACHE_DIR, "hicbalance")]
    else:
        lasting = [source.parent / "__pycache__"]
        with suppress(RuntimeError):  # There is no home.
            lasting += [Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache", "hicbalance")]
    temporary = Path(os.getenv("TMPDIR") or "/tmp", f"hicbalance-kernels-{os.getuid()}")
    for folder in (*lasting, temporary):
        with suppress(OSError):
            if create:
                folder.mkdir(0o700 if folder is temporary else 0o777, parents=True, exist_ok=True)
            if folder is not temporary or _is_private(folder):
                yield folder


def _is_private(folder: Path) -> bool:
    """Kernels are code, and in a shared /tmp anyone could have made the folder."""
    status = folder.lstat()
    ours = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return ours and stat.S_ISDIR(status.st_mode)


def fingerprint(kernel: Any) -> str:
    """Describe a kernel in words that change whenever its machine code should.

    Numba freezes the constants and helpers that a kernel names, from whichever file. Following
    those names reads no file, and an edit to anything else leaves the fingerprint as it was.
    """
    return repr(list(_describe(kernel, [], set())))


def _describe(thing: Any, names: list[str], seen: set[object]) -> Iterator[object]:
    """`names` are those that the calling code uses, as globals or as attributes."""
    if is_jitted(thing):
        yield from _describe(thing.targetoptions, names, seen)
        thing = thing.py_func
    match thing:
        case FunctionType():
            yield thing.__qualname__
            if thing not in seen:
                seen.add(thing)
                names = list(_names(thing.__code__))
                cells = [cell.cell_contents for cell in thing.__closure__ or ()]
                parts = thing.__code__, thing.__defaults__, cells, _pick(thing.__globals__, names)
                yield from _describe(parts, names, seen)
        case CodeType():
            yield thing.co_code, thing.co_exceptiontable, thing.co_names, thing.co_varnames
            yield from _describe(thing.co_consts, names, seen)
        case ModuleType():
            yield thing.__name__
            # Other packages' modules change only with their versions.
            if thing.__name__.partition(".")[0] == __name__.partition(".")[0]:
                yield from _describe(_pick(vars(thing), names), names, seen)
        case np.ndarray():
            yield thing.dtype, thing.shape, thing.tobytes()
        case dict():
            yield from _describe(sorted(thing.items()), names, seen)
        case set() | frozenset():
            yield sorted(map(repr, thing))
        case tuple() | list():
            yield len(thing), getattr(thing, "_fields", None)
            for item in thing:
                yield from _describe(item, names, seen)
        case _:
            yield thing, getattr(thing, "_fields", None)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _pick(namespace: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}

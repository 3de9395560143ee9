"""Compiled kernels on disk. The cache only saves time: no state of it fails or changes a run.

Numba's own cache notices changes only in the kernel's source file, and trusts an index that is
written apart from the machine code. Here one file holds a kernel for one signature. It begins with
a seal: a hash of the machine code and of all that this was made from. A file that is stale, cut
short or still being written does not match its seal, and the kernel is compiled again.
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

SEAL_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One kernel's cache. Numba calls `load_overload` before it compiles, and the other after."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compiled kernel for a signature, or None to have it compiled."""
        with suppress(Exception):
            # Machine code needs only the runtime. Numba's own cache also imports the compiler.
            rtsys.initialize(target_context)
            Numba.started = True
            cached = self._files(sig, target_context, create=False)
            for file in (*self._precompiled(sig, target_context), *cached):
                with suppress(Exception):
                    content = file.read_bytes()
                    code = content[SEAL_BYTES:]
                    if content[:SEAL_BYTES] == self._seal(sig, code):
                        return compiler.CompileResult._rebuild(target_context, *pickle.loads(code))
        Numba.on_compile()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store a newly compiled kernel in the first folder that takes it."""
        Numba.compiled = True
        with suppress(Exception):
            if cres.library.has_dynamic_globals:
                return  # The code holds addresses that are valid only in this process.
            content = self.sealed(sig, cres)
            for file in self._files(sig, cres.target_context, create=True):
                with suppress(OSError):
                    file.write_bytes(content)
                    return
                with suppress(OSError):
                    file.unlink()  # If the disk is nearly full, the weights need that space.

    def sealed(self, sig: Any, cres: Any) -> bytes:
        """Return the content of a compiled signature's file."""
        code: bytes = serialize.dumps(cres._reduce())
        return self._seal(sig, code) + code

    def _precompiled(self, sig: Any, context: Any) -> list[Path]:
        """Return the path of the precompiled file, if this processor can run it.

        It is tried first, so that every machine of a cluster adds in the same order.
        """
        triple, _, features = context.codegen().magic_tuple()
        target = baseline.baseline_of(triple)
        if not target.is_met_by(features):
            return []
        return [baseline.FOLDER / precompiled_name(self._kernel, sig, triple, target)]

    def _files(self, sig: Any, context: Any, *, create: bool) -> Iterator[Path]:
        """Yield the file's path in each cache folder.

        Its name does not depend on the kernel's code, so an upgrade replaces it and none pile up.
        """
        function = self._kernel.py_func
        source = Path(function.__code__.co_filename)
        variant = source, sig, sys.implementation.cache_tag, context.codegen().magic_tuple()
        name = f"{source.stem}.{function.__name__}.{_digest(variant).hex()[:16]}.kernel"
        return (folder / name for folder in _folders(source, create=create))

    def _seal(self, sig: Any, code: bytes) -> bytes:
        # The machine code depends on the order of a named tuple's fields.
        field_names = [getattr(kind, "fields", None) for kind in sig]
        made_from = (fingerprint(self._kernel), field_names, numba.__version__, np.__version__)
        return _digest(made_from, code)


def precompiled_name(kernel: Any, sig: Any, triple: str, target: baseline.Baseline) -> str:
    """Name a precompiled file. The name depends on no path, so an installation may be moved."""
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
        with suppress(RuntimeError):  # The user may have no home folder.
            user_cache = os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache"
            lasting.append(Path(user_cache, "hicbalance"))
    for folder in lasting:
        with suppress(OSError):
            if create:
                folder.mkdir(parents=True, exist_ok=True)
            yield folder

    temporary = Path(os.getenv("TMPDIR") or "/tmp", f"hicbalance-kernels-{os.getuid()}")
    with suppress(OSError):
        if create:
            temporary.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(temporary):
            yield temporary


def _is_private(folder: Path) -> bool:
    """Tell whether this is a real folder to which only this user has access.

    Kernels are code that will be run, and in a shared /tmp anyone could have made the folder.
    """
    status = folder.lstat()
    is_ours = status.st_uid == os.getuid()
    is_open_to_others = bool(status.st_mode & 0o077)
    return is_ours and not is_open_to_others and stat.S_ISDIR(status.st_mode)


def fingerprint(kernel: Any) -> str:
    """Describe a kernel in text that changes whenever its machine code should.

    Numba freezes the constants and helpers that a kernel names, from whichever file. Following
    those names reads no file, and an edit to anything else leaves the fingerprint as it was.
    """
    return repr(list(_describe(kernel, [], set())))


def _describe(thing: Any, names: list[str], seen: set[object]) -> Iterator[object]:
    """Yield the parts of a fingerprint for a function, a constant or anything that they refer to.

    `names` are those that the calling code uses, as globals or as attributes. `seen` holds the
    functions that have been described already.
    """
    if is_jitted(thing):
        yield from _describe(thing.targetoptions, names, seen)
        thing = thing.py_func
    match thing:
        case FunctionType():
            yield thing.__qualname__
            if thing not in seen:
                seen.add(thing)
                names = list(_names_in(thing.__code__))
                closure = [cell.cell_contents for cell in thing.__closure__ or ()]
                used_globals = _used_names(thing.__globals__, names)
                parts = (thing.__code__, thing.__defaults__, closure, used_globals)
                yield from _describe(parts, names, seen)
        case CodeType():
            yield thing.co_code, thing.co_exceptiontable, thing.co_names, thing.co_varnames
            yield from _describe(thing.co_consts, names, seen)
        case ModuleType():
            yield thing.__name__
            # Other packages' modules change only with their versions.
            if thing.__name__.partition(".")[0] == "hicbalance":
                yield from _describe(_used_names(vars(thing), names), names, seen)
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


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names that some code uses, with those of nested code."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _used_names(namespace: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}

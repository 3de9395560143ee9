"""Everything that is compiled into a kernel, from whichever file it comes.

Numba freezes the constants and helpers that a kernel names. Following those names reads no file,
and an edit to anything else leaves the fingerprint as it was.
"""

from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted


def fingerprint(kernel: Any) -> str:
    """Describe a kernel in words that change whenever its machine code should."""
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

"""The argument types that the commands call each kernel with, as `signatures.txt` lists them.

A line names a kernel's module and function, and then its arguments: `int64` for a number,
`float64[2]` for a contiguous array of two dimensions, and `float64[2,A,readonly]` for any other.
A named tuple is `module:Class(int64;float64[1])`.
"""

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Self

from numba import types

SIGNATURES_FILE = Path(__file__).with_name("signatures.txt")
_NAMED_TUPLE = re.compile(r"([\w.]+):(\w+)\((.*)\)")
_TYPE = re.compile(r"(\w+)(?:\[(\d)(?:,([AF]))?(,readonly)?(,unaligned)?\])?")


class Signature(NamedTuple):
    """A kernel, and one combination of types that it is called with."""

    module: str
    function: str
    arguments: tuple[Any, ...]  # These are Numba's types.

    @classmethod
    def parse(cls, line: str) -> Self:
        module, function, *arguments = line.split()
        return cls(module, function, tuple(map(_parse_type, arguments)))

    def __str__(self) -> str:
        return " ".join([self.module, self.function, *map(_spell_type, self.arguments)])


def listed_signatures() -> Sequence[Signature]:
    return [Signature.parse(line) for line in SIGNATURES_FILE.read_text().splitlines()]


def _parse_type(text: str) -> Any:
    named_tuple = _NAMED_TUPLE.fullmatch(text)
    if named_tuple:
        module, name, fields = named_tuple.groups()
        members = [_parse_type(field) for field in fields.split(";")]
        tuple_class = getattr(import_module(module), name)
        return types.BaseTuple.from_types(members, tuple_class)
    match = _TYPE.fullmatch(text)
    assert match, text
    name, dimensions, layout, readonly, unaligned = match.groups()
    number = types.boolean if name == "bool" else getattr(types, name)
    if dimensions is None:
        return number
    flags = {"readonly": bool(readonly), "aligned": not unaligned}
    return types.Array(number, int(dimensions), layout or "C", **flags)


def _spell_type(kind: Any) -> str:
    if isinstance(kind, types.BaseNamedTuple):
        tuple_class = kind.instance_class
        fields = ";".join(_spell_type(member) for member in kind)
        return f"{tuple_class.__module__}:{tuple_class.__name__}({fields})"
    if not isinstance(kind, types.Array):
        return str(types.unliteral(kind))
    parts = [str(kind.ndim)]
    if kind.layout != "C":
        parts.append(kind.layout)
    if not kind.mutable:
        parts.append("readonly")
    if not kind.aligned:
        parts.append("unaligned")
    return f"{kind.dtype}[{','.join(parts)}]"

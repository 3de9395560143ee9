"""Write the options' declarations out for type checkers, which cannot follow them by themselves.

python scripts/type_options.py
"""

import inspect
from pathlib import Path

from hicbalance._balance.options import Options
from hicbalance._jobs.request import Resources

TARGET = Path(__file__).parents[1] / "hicbalance" / "_python" / "keywords.py"
HEAD = '''"""The options as keywords, for type checkers. Written by scripts/type_options.py."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from hicbalance._balance.options import PerBin


class Keywords(TypedDict, total=False):
'''


def text() -> str:
    lines = []
    for declared in (Options, Resources):
        for line in inspect.getsource(declared).splitlines():
            name, _, annotation = line.partition(" = option(")[0].strip().partition(": ")
            if " = option(" in line:
                choices = declared.__dataclass_fields__[name].metadata["spec"].choices
                literal = ", ".join(f'"{choice}"' for choice in choices)
                lines.append(f"    {name}: {f'Literal[{literal}]' if choices else annotation}\n")
    return HEAD + "".join(lines)


if __name__ == "__main__":
    TARGET.write_text(text())

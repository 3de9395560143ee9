"""Write the options' declarations out for type checkers, which cannot follow them by themselves.

python scripts/type_options.py
"""

import ast
import inspect
from pathlib import Path

from hicbalance._balance.options import Options, declared
from hicbalance._jobs.request import Resources

TARGET = Path(__file__).parents[1] / "hicbalance" / "_python" / "keywords.py"
HEAD = '''"""The options as keywords, for type checkers. Written by scripts/type_options.py."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from hicbalance._balance.options import PerBin


class Keywords(TypedDict, total=False):
'''


def written_annotations(declaration: type) -> dict[str, str]:
    """Return each field's type as the source spells it, with aliases such as PerBin unexpanded."""
    (definition,) = ast.parse(inspect.getsource(declaration)).body
    annotations = {}
    for statement in definition.body:
        if isinstance(statement, ast.AnnAssign):
            annotations[statement.target.id] = ast.unparse(statement.annotation)
    return annotations


def text() -> str:
    lines = []
    for declaration in (Options, Resources):
        annotations = written_annotations(declaration)
        for name, item in declared(declaration).items():
            choices = item.metadata["spec"].choices
            if choices:
                quoted = ", ".join(f'"{choice}"' for choice in choices)
                annotation = f"Literal[{quoted}]"
            else:
                annotation = annotations[name]
            lines.append(f"    {name}: {annotation}\n")
    return HEAD + "".join(lines)


if __name__ == "__main__":
    TARGET.write_text(text())

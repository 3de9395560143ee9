"""Run the code of docs/tutorial.md as it stands on the page, and keep the pictures that it draws.

python scripts/run_tutorial.py
"""

import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import pandas as pd

from hicbalance._cli.main import run

ROOT = Path(__file__).resolve().parents[1]
# A picture with this many colours looks the same, and takes a fraction of the space.
PICTURE_COLOURS = 128


class CodeBlock(NamedTuple):
    language: str
    code: str


def code_blocks(page: str) -> list[CodeBlock]:
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    fenced = re.findall(r"^```(\w+)\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
    return [CodeBlock(language, code) for language, code in fenced]


def run_commands(code: str) -> None:
    """Run each hicbalance command of a block in this process, which saves its start-up."""
    for line in code.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program != "hicbalance":
            raise ValueError(f"not a command that can run in this process: {line}")
        if run(arguments) != 0:
            raise RuntimeError(f"failed: {line}")


@contextmanager
def pileup_under_any_pandas() -> Iterator[None]:
    """Let the `pileup` of cooltools 0.7.1 run under pandas 3.

    It takes a region's chromosome as `region[0]`, which pandas 3 no longer reads as a position.
    The tutorial has its readers install pandas 2, but the tests run on the newest pandas.
    """
    import cooltools

    pileup = cooltools.pileup
    get_by_label = pd.Series.__getitem__

    def get_item(series: pd.Series, key: Any) -> Any:
        if isinstance(key, int) and "chrom" in series.index:
            return series.iloc[key]
        return get_by_label(series, key)

    def patched_pileup(*args: Any, **kwargs: Any) -> Any:
        with mock.patch.object(pd.Series, "__getitem__", get_item):
            return pileup(*args, **kwargs)

    with mock.patch.object(cooltools, "pileup", patched_pileup):
        yield


def follow(folder: Path, page: str = "tutorial.md") -> dict[str, object]:
    """Run a page in an empty folder, which stands for a clone, and return its variables."""
    shutil.copytree(ROOT / "test_data", folder / "test_data")
    variables: dict[str, object] = {}
    with chdir(folder), pileup_under_any_pandas():
        for block in code_blocks(page):
            if block.language == "python":
                exec(block.code, variables)
            elif block.language == "sh":
                run_commands(block.code)
    return variables


def main() -> None:
    from PIL import Image

    with tempfile.TemporaryDirectory() as scratch:
        follow(Path(scratch))
        for path in Path(scratch).glob("*.png"):
            picture = Image.open(path).convert("RGB")
            small = picture.quantize(PICTURE_COLOURS, Image.Quantize.FASTOCTREE)
            small.save(ROOT / "docs" / "img" / f"tutorial-{path.name}", optimize=True)


if __name__ == "__main__":
    main()

"""Run the code of docs/tutorial.md as it stands on the page, and keep the pictures that it draws.

python scripts/run_tutorial.py
"""

import re
import shlex
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from hicbalance._cli.main import run

ROOT = Path(__file__).resolve().parents[1]


def blocks(*languages: str, page: str = "tutorial.md") -> list[tuple[str, str]]:
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    found = re.findall(r"^```(\w+)\n(.*?)^```", text, flags=re.M | re.S)
    return [(language, code) for language, code in found if language in languages]


def command(line: str) -> None:
    match shlex.split(line, comments=True):
        case ["hicbalance", *arguments]:
            if run(arguments):
                raise RuntimeError(f"failed: {line}")
        case ["cooltools", *arguments]:
            from cooltools.cli import cli

            cli.main(arguments, standalone_mode=False)
        case _:
            raise ValueError(f"not a command that can run in this process: {line}")


def follow(folder: Path, page: str = "tutorial.md") -> dict[str, object]:
    """Do a page in an empty folder, which stands for a clone, and return its variables."""
    shutil.copytree(ROOT / "test_data", folder / "test_data")
    names: dict[str, object] = {}
    with chdir(folder):
        for language, code in blocks("sh", "python", page=page):
            if language == "python":
                exec(code, names)
            else:
                for line in code.replace("\\\n", "").splitlines():
                    command(line)
    return names


if __name__ == "__main__":
    from PIL import Image

    with tempfile.TemporaryDirectory() as scratch:
        follow(Path(scratch))
        for picture in Path(scratch).glob("*.png"):
            small = Image.open(picture).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
            small.save(ROOT / "docs" / "img" / f"tutorial-{picture.name}", optimize=True)

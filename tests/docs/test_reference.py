"""The generated pages of the manual."""

import inspect
import re
import runpy
from pathlib import Path

import hicbalance
from hicbalance._cli.main import COMMANDS

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_generated_pages_are_current():
    script = runpy.run_path(ROOT / "scripts" / "write_reference.py")
    for path, text in script["pages"]().items():
        assert page(path.name) == text, "run python scripts/write_reference.py"


def test_every_flag_in_the_help_is_on_the_page_and_a_shared_one_once(cli):
    text = page("commands.md")
    first_cells = re.findall(r"^\| (.*?) \|", text, flags=re.M)
    listed = re.findall(r"--[a-z-]+", " ".join(first_cells))
    for command in COMMANDS:
        help_text = cli(command, "--help").out
        _, _, options = help_text.partition("Examples:")
        flags = re.findall(r"^  (?:-\w, )?(--[a-z-]+)", options, flags=re.M)
        assert set(flags) - set(listed) == {"--help"}
    assert listed.count("--mad-max") == 1
    assert listed.count("--nproc") == 1


def test_every_public_function_is_on_the_page_and_the_options_once():
    text = page("functions.md")
    for module in (hicbalance, hicbalance.plot, hicbalance.poset):
        for name in module.__all__:
            if inspect.isfunction(getattr(module, name)):
                assert f"`{name}(" in text
    assert text.count("mad_high") == 1


def test_every_stored_reason_is_explained_under_its_code():
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \|", page("troubleshooting.md"), flags=re.M)
    stored = {r.label: r.value for r in hicbalance.Reason if r.label not in ("kept", "unrecorded")}
    assert {label: int(code) for label, code in rows} == stored


def test_the_citation_names_this_release():
    assert f"\nversion: {hicbalance.__version__}\n" in (ROOT / "CITATION.cff").read_text()

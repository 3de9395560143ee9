"""The help pages, and the advice for a command that does not exist."""

import re
import shlex
import subprocess
import sys

import click
import pytest

import hicbalance
from hicbalance._cli.main import COMMANDS
from hicbalance._cli.main import cli as program

HEAVY_PACKAGES = {"cooler", "dask", "matplotlib", "pandas"}


def command_called(name):
    return program.get_command(click.Context(program), name)


def sections(help_text):
    """Return the text below each title of a help page."""
    _, *parts = re.split(r"^(\S.*):\n", help_text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def terms(section):
    return re.findall(r"^  (?:-\w, )?([\w-]+)", section, flags=re.M)


def test_the_program_says_what_it_is_for_and_groups_its_commands(cli):
    text = cli("--help").out
    assert "Hi-C pairs files" in text
    found = sections(text)
    assert terms(found["Commands that most people need"])[:2] == ["convert", "balance"]
    assert "zoomify" in terms(found["Commands that take another tool's flags or files"])


def test_without_arguments_the_help_is_a_usage_error(cli):
    ran = cli()
    assert ran.code == 2
    assert ran.err == cli("--help").out


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_examples_and_then_every_flag_once_with_the_everyday_ones_first(name, cli):
    found = sections(cli(name, "--help").out)
    assert list(found)[:2] == ["Examples", "Everyday options"]
    assert "  hicbalance " in found.pop("Examples")
    listed = [term for section in found.values() for term in terms(section)]
    flags = [flag for flag in command_called(name).params if isinstance(flag, click.Option)]
    listed.remove("--help")
    assert len(listed) == sum(not flag.hidden for flag in flags)
    assert len(set(listed)) == len(listed)


def test_cis_only_is_an_everyday_option_and_shrink_strength_is_not(cli):
    everyday = terms(sections(cli("convert", "--help").out)["Everyday options"])
    assert "--cis-only" in everyday
    assert "--shrink-strength" not in everyday


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_of_a_flag_names_all_its_choices(name):
    for flag in command_called(name).params:
        for choice in getattr(flag.type, "choices", ()):
            assert choice in re.findall(r"[\w-]+", flag.help)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_example_is_a_valid_command_line(name):
    command = command_called(name)
    for example in command.examples:
        words = shlex.split(example.command_line)
        assert words[:2] == ["hicbalance", command.name]
        command.make_context(name, words[2:])


def packages_imported_by_help(*command_lines):
    code = f"""if True:
        import sys
        from hicbalance._cli.main import run
        for words in {command_lines}:
            run([*words, "--help"])
        print(*sys.modules, file=sys.stderr)
    """
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return set(ran.stderr.split())


def test_the_programs_help_does_not_even_import_numpy():
    assert "numpy" not in packages_imported_by_help([], ["workflow"])


@pytest.mark.slow
def test_no_commands_help_imports_a_heavy_package():
    imported = packages_imported_by_help(*([name] for name in COMMANDS))
    assert not imported & HEAVY_PACKAGES


@pytest.mark.parametrize(
    "words",
    [
        ["cload", "pairs", "-c1", "2", "hg38.sizes:1000", "in.pairs", "out.cool"],
        ["merge", "out.cool", "a.cool", "b.cool"],
        ["pre", "--help"],
    ],
)
def test_another_tools_command_points_to_convert_in_one_line(words, cli):
    ran = cli(*words)
    assert ran.code == 2
    assert ran.out == ""
    (line,) = ran.err.splitlines()
    _, _, example = line.partition("hicbalance convert ")
    command_called("convert").make_context("convert", shlex.split(example))


def test_a_misspelt_command_gets_the_nearest_one(cli):
    ran = cli("zomify")
    assert ran.code == 2
    assert ran.errors == ["error: there is no command 'zomify'. Did you mean 'zoomify'?"]


def test_version(cli):
    ran = cli("--version")
    assert ran.code == 0
    assert ran.out == f"hicbalance {hicbalance.__version__}\n"

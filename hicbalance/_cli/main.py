"""The entry point, and the one place where errors become a line and an exit code."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import NoReturn

import click

from hicbalance._cli.help_text import HELP_SETTINGS, write_definitions, write_description
from hicbalance._cli.streams import GuardedFile, OutputLost, guard_streams
from hicbalance._errors import HicBalanceError, OptionError, spelling
from hicbalance._progress import printable
from hicbalance._signals import exit_code_for, stop_on_signals
from hicbalance._version import __version__

# Each command is listed here with its summary, so that `hicbalance --help` need import none.
COMMAND_GROUPS = {
    "Commands that most people need": {
        "convert": "Make a balanced .mcool or .hic from pairs files or other maps.",
        "balance": "Balance .cool, .mcool and .scool files in place.",
        "hic": "Balance Juicer's .hic files in place.",
        "match": "Downsample samples to one depth, and balance them together.",
        "check": "Check that stored weights balance their map.",
        "report": "Write an HTML report on libraries, replicates and weights.",
        "export": "Write weights or expected values as text.",
    },
    "Commands that take another tool's flags or files": {
        "cool": "Replace `cooler balance`. This is another name for balance.",
        "zoomify": "Replace `cooler zoomify`: coarsen a .cool to a balanced .mcool.",
        "hicpro": "Replace HiC-Pro's ICE step: convert and balance its matrix.",
    },
    "Commands for pipelines": {
        "workflow": "Write a Snakemake workflow for many samples.",
        "multiqc": "Turn JSON summaries into content for MultiQC.",
        "precompile": "Compile the kernels in advance, as for a container image.",
    },
}
COMMANDS = tuple(name for group in COMMAND_GROUPS.values() for name in group)
ALIASES = {"cool": "balance"}

# People who come from cooler or Juicer try these commands, whose jobs `convert` does.
_DONE_BY_CONVERT = {
    "cload": "To bin a pairs file, run: hicbalance convert in.pairs.gz -r 10kb -o out.cool",
    "merge": "To sum maps, run: hicbalance convert a.cool b.cool -o merged.cool",
    "pre": "To make a .hic file, run: hicbalance convert in.pairs.gz -o out.hic",
}

EXIT_FAILURE = 1
EXIT_USAGE = 2

# Imports make many objects and no garbage, so the collector waits for this many new objects.
OBJECTS_PER_COLLECTION = 200_000


class Program(click.Group):
    """The group of all commands, which imports a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            module = ALIASES.get(cmd_name, cmd_name)
            command: click.Command = import_module(f"hicbalance._cli.{module}").command
            return command
        if ctx.resilient_parsing:
            # The shell is completing a word.
            return None
        raise click.UsageError(f"there is no command {cmd_name!r}. {_advice_for(cmd_name)}")

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_usage(ctx, formatter)
        write_description(formatter, str(self.help))
        name_width = max(len(name) for name in COMMANDS)
        for title, summaries in COMMAND_GROUPS.items():
            write_definitions(formatter, title, list(summaries.items()), name_width)
        self.format_options(ctx, formatter)
        write_description(formatter, "`hicbalance COMMAND --help` shows examples and options.")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Leave out click's own list of the commands, which would import them all."""


def _advice_for(unknown_command: str) -> str:
    name = unknown_command.lower()
    if name in _DONE_BY_CONVERT:
        return _DONE_BY_CONVERT[name]
    similar = get_close_matches(name, COMMANDS, n=1)
    if similar:
        return f"Did you mean {similar[0]!r}?"
    return "--help lists them."


@click.group(cls=Program, context_settings=HELP_SETTINGS)
@click.version_option(__version__, "-V", "--version", message="hicbalance %(version)s")
def cli() -> None:
    """Turn Hi-C pairs files into balanced .mcool and .hic maps, and balance existing maps.

    Balancing finds a weight for each bin that evens out its coverage, as ICE and KR do. cooler,
    cooltools, HiGlass and Juicebox read the weights.
    """


def main() -> NoReturn:
    """Set up the process, run its command line, and exit."""
    stop_on_signals()
    output = guard_streams()
    # Other commands go on when nobody reads their output, because they have files to finish.
    output.stops_command = sys.argv[1:2] == ["export"]
    # The threads of OpenBLAS are never used, and only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    command_code = run(sys.argv[1:])
    output_code = _flush(output)
    # This spares the interpreter a search through Numba's many objects as it exits.
    gc.freeze()
    sys.exit(command_code if command_code else output_code)


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    if not arguments:
        context = cli.make_context("hicbalance", [], resilient_parsing=True)
        click.echo(context.get_help(), err=True)
        return EXIT_USAGE
    try:
        with spelling(flags=True), cli.make_context("hicbalance", list(arguments)) as context:
            cli.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        _print_error(error.format_message())
        return error.exit_code
    except OutputLost:
        # `_flush` gives the message and the exit code.
        return 0
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in arguments:
            traceback.print_exc()
        _print_error(_message_for(error))
        return _exit_code_of(error)
    return 0


def _flush(output: GuardedFile) -> int:
    """Flush standard output, and return an exit code that tells whether all of it was written."""
    output.stops_command = False
    sys.stdout.flush()
    if output.failure is None:
        return 0
    if isinstance(output.failure, BrokenPipeError):
        return exit_code_for(signal.SIGPIPE)
    _print_error(f"standard output cannot be written ({output.failure.strerror}).")
    return EXIT_FAILURE


def _message_for(error: BaseException) -> str:
    match error:
        case HicBalanceError() | OSError():
            return str(error)
        case KeyboardInterrupt():
            return "interrupted"
        case MemoryError():
            return "out of memory. Give the job more memory, or lower --memory."
    return f"unexpected {type(error).__name__}: {error}. --debug shows where."


def _exit_code_of(error: BaseException) -> int:
    if isinstance(error, OptionError):
        return EXIT_USAGE
    if isinstance(error, KeyboardInterrupt):
        return exit_code_for(signal.SIGINT)
    return EXIT_FAILURE


def _print_error(message: str) -> None:
    click.echo(f"error: {printable(message)}", err=True)

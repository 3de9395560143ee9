"""The entry point, and the one place where errors become a line and an exit code."""

import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import Any, NoReturn, TextIO

import click

from hicbalance._errors import HicBalanceError, OptionError, spelling
from hicbalance._progress import printable
from hicbalance._signals import stop_on_signals
from hicbalance._version import __version__

COMMANDS = (
    "convert",
    "cool",
    "zoomify",
    "match",
    "check",
    "report",
    "export",
    "hic",
    "hicpro",
    "multiqc",
    "workflow",
    "precompile",
)
ALIASES = {"balance": "cool"}  # So that a script for cooler changes one word.
FAILURE, USAGE = 1, 2
HELP: dict[str, Any] = {"help_option_names": ["-h", "--help"]}


class OutputLost(Exception):
    """Standard output failed, in a command that writes nothing else."""


class Outlet(io.FileIO):
    """Keeps its first failure and drops the rest, so that the job can finish its files."""

    failure: OSError | None = None
    raises = False

    def write(self, data: Any, /) -> int:
        if self.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
                if self.raises:
                    raise OutputLost from error
        return len(data)


class Commands(click.Group):
    """Imports a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        cmd_name = ALIASES.get(cmd_name, cmd_name)
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:  # The shell is completing a word.
                return None
            near = get_close_matches(cmd_name.lower(), [*COMMANDS, *ALIASES], n=1)
            advice = f"Did you mean {near[0]!r}?" if near else "--help lists them."
            raise click.UsageError(f"there is no command {cmd_name!r}. {advice}")
        command: click.Command = import_module(f"hicbalance._cli.{cmd_name}").command
        return command


@click.group(cls=Commands, context_settings=HELP)
@click.version_option(__version__, "-V", "--version", message="hicbalance %(version)s")
def cli() -> None:
    """Balance Hi-C contact maps by Newton's method."""


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    if not arguments:
        click.echo(cli.get_help(click.Context(cli, info_name="hicbalance", **HELP)), err=True)
        return USAGE
    try:
        with spelling(flags=True), cli.make_context("hicbalance", list(arguments)) as context:
            cli.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except OutputLost:
        return 0  # `main` says why.
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in arguments:
            traceback.print_exc()
        return _fail(*_explain(error))
    return 0


def main() -> NoReturn:
    stop_on_signals()
    output = _guard_streams()
    output.raises = sys.argv[1:2] == ["export"]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads only slow the start.
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    code = run(sys.argv[1:])
    lost = _finish(output)
    gc.freeze()  # Spares the interpreter a search through Numba's objects as it exits.
    sys.exit(code or lost)


def _guard_streams() -> Outlet:
    """Let standard output and error close or fill up safely. Return the outlet of the first."""
    # Otherwise a map could be opened as descriptor 2, and receive some library's warning.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    output, errors = (Outlet(number, "w", closefd=False) for number in (1, 2))
    sys.stdout, sys.stderr = _like(sys.stdout, output), _like(sys.stderr, errors)
    return output


def _like(stream: Any, outlet: Outlet) -> TextIO:
    buffer = io.BufferedWriter(outlet)
    if stream is None:  # Its descriptor was closed when Python started.
        return io.TextIOWrapper(buffer, "utf-8", "backslashreplace")
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=by_line)


def _finish(output: Outlet) -> int:
    """Flush standard output, and return the exit code for what became of it."""
    output.raises = False
    sys.stdout.flush()
    if output.failure is None:
        return 0
    if isinstance(output.failure, BrokenPipeError):
        return 128 + signal.SIGPIPE
    return _fail(f"standard output cannot be written ({output.failure.strerror}).", FAILURE)


def _explain(error: BaseException) -> tuple[str, int]:
    match error:
        case OptionError():
            return str(error), USAGE
        case HicBalanceError() | OSError():
            return str(error), FAILURE
        case KeyboardInterrupt():
            return "interrupted", 128 + signal.SIGINT
        case MemoryError():
            return "out of memory. Give the job more memory, or lower --memory.", FAILURE
    return f"unexpected {type(error).__name__}: {error}. --debug shows where.", FAILURE


def _fail(message: str, code: int) -> int:
    click.echo(f"error: {printable(message)}", err=True)
    return code

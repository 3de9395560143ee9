"""The entry point, and the one place where errors become a line and an exit code."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from hicbalance._cli.console import printable
from hicbalance._errors import HicBalanceError, OptionError
from hicbalance._version import __version__

COMMANDS = ("cool", "check", "report", "export", "hic", "hicpro")
FAILURE, USAGE = 1, 2


class Terminated(BaseException):
    """SIGTERM, raised so that temporary files are removed as after Ctrl-C."""


class Commands(click.Group):
    """Imports a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"hicbalance._cli.{cmd_name}").command
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="hicbalance %(version)s")
def cli() -> None:
    """Balance Hi-C contact maps by Newton's method."""


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    try:
        with cli.make_context("hicbalance", list(arguments)) as context:
            cli.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return USAGE
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (Exception, KeyboardInterrupt, Terminated) as error:
        if "--debug" in arguments:
            traceback.print_exc()
        return _fail(*_explain(error))
    return 0


def main() -> NoReturn:
    _start_quickly(sys.argv[1:2])
    signal.signal(signal.SIGTERM, _terminate)
    code = run(sys.argv[1:])
    gc.freeze()  # Spares the interpreter a search through Numba's objects as it exits.
    sys.exit(code)


def _start_quickly(command: list[str]) -> None:
    """Drop start-up work that this process has no use for: on a small map it is most of a run."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # No kernel calls BLAS.
    if command in (["cool"], ["check"]):
        # Numba would import all of scipy.linalg, only to learn whether np.dot may use it.
        sys.modules.setdefault("scipy.linalg.cython_blas", None)  # type: ignore[arg-type]
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.


def _explain(error: BaseException) -> tuple[str, int]:
    match error:
        case OptionError():
            return str(error), USAGE
        case HicBalanceError():
            return str(error), FAILURE
        case KeyboardInterrupt():
            return "interrupted", 128 + signal.SIGINT
        case Terminated():
            return "terminated", 128 + signal.SIGTERM
        case MemoryError():
            return "out of memory. Set --memory to what this job may use.", FAILURE
        case OSError():
            return str(error), FAILURE
    return f"unexpected {type(error).__name__}: {error}. --debug shows where.", FAILURE


def _fail(message: str, code: int) -> int:
    click.echo(f"error: {printable(message)}", err=True)
    return code


def _terminate(*_: object) -> NoReturn:
    raise Terminated

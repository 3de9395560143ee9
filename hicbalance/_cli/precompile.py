"""The command `hicbalance precompile`."""

import compileall
from pathlib import Path

import hicbalance
from hicbalance._cli import flags
from hicbalance._cli.command import Example, subcommand
from hicbalance._cli.console import console_and_threads
from hicbalance._cli.fonts import store_font_list
from hicbalance._jit.precompile import precompile


@subcommand(
    "precompile",
    Example("Run this once after installing, such as in a Dockerfile.", "hicbalance precompile"),
)
@flags.nproc
@flags.verbosity
def command(**_: object) -> None:
    """Compile the kernels and store them in the installation, so that no later run has to.

    This is meant for container images and shared installations. The kernels run on any processor
    of the same family that meets a baseline, such as x86-64-v3. On an older processor, the first
    run compiles its own kernels as usual.
    """
    with console_and_threads(flags.typed_flags()) as (console, threads):
        console.note("compiling the kernels, which takes about a minute.")
        kernel_count, target = precompile(threads.size)
        store_font_list()
        # Some installers leave Python's bytecode to the first run, which may not be able to write.
        compileall.compile_dir(Path(hicbalance.__file__).parent, quiet=2)
        console.note(f"stored {kernel_count} kernels for {target.processor}.")

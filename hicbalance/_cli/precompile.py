"""`hicbalance precompile`."""

import compileall
from pathlib import Path

import click

import hicbalance
from hicbalance._cli import options
from hicbalance._cli.fonts import store_font_list
from hicbalance._jit.precompile import precompile


@click.command("precompile")
@options.nproc
@options.verbosity
def command(**_: object) -> None:
    """Compile the kernels into the installation, as for a container image.

    They suit any processor of this one's family that meets a baseline, such as x86-64-v3, so no
    later run waits for a compiler. An older processor compiles its own, as without this command.
    """
    with options.open_reader(options.given()) as (threads, console):
        console.note("compiling the kernels, which takes about a minute.")
        kernels, target = precompile(threads.size)
        store_font_list()
        # Some installers leave the bytecode to the first run, which may not be able to keep it.
        compileall.compile_dir(Path(hicbalance.__file__).parent, quiet=2)
        console.note(f"stored {kernels} kernels for {target.processor}.")

"""Compiling the commands' kernels ahead of time, and storing them in the installation.

They are compiled for a baseline processor, so that one container image serves a whole cluster.

Numba fixes the processor that it compiles for when it is imported, so child processes do the work.
Each runs this module, with the folder to fill and its share of the kernels as arguments.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from llvmlite import binding

from hicbalance._errors import HicBalanceError, StorageError, cause
from hicbalance._jit import baseline
from hicbalance._jit.cache import KernelCache, precompiled_name
from hicbalance._jit.signatures import Signature, listed_signatures

# Each process takes some 400 MB, and a container image is often built in little memory.
MAX_PROCESSES = 4


def precompile(cores: int) -> tuple[int, baseline.Baseline]:
    """Replace the installation's precompiled kernels. Return their number, and their baseline."""
    target = baseline.baseline_of(binding.get_process_triple())
    processes = min(cores, MAX_PROCESSES)
    try:
        with tempfile.TemporaryDirectory(dir=baseline.FOLDER.parent) as scratch:
            draft = Path(scratch, "kernels")
            draft.mkdir(0o755)
            program = [sys.executable, "-P", "-m", __name__, str(draft)]
            commands = [[*program, str(share), str(processes)] for share in range(processes)]
            _run_all(commands, _child_environment(target, scratch))
            shutil.rmtree(baseline.FOLDER, ignore_errors=True)
            draft.rename(baseline.FOLDER)
    except OSError as error:
        raise StorageError(
            f"cannot store the compiled kernels ({cause(error)}). Run this as the user who "
            "installed hicbalance.",
            baseline.FOLDER.parents[1],
        ) from error
    return len(list(baseline.FOLDER.iterdir())), target


def _child_environment(target: baseline.Baseline, scratch: str) -> dict[str, str]:
    return os.environ | {
        "NUMBA_CPU_NAME": target.processor,
        "NUMBA_CPU_FEATURES": target.feature_list,
        # Kernels that others call would otherwise fill the user's cache, for another processor.
        "NUMBA_CACHE_DIR": scratch,
        "PYTHONPATH": os.pathsep.join(sys.path),
    }


def _run_all(commands: Sequence[Sequence[str]], environment: dict[str, str]) -> None:
    """Run the commands side by side, and raise with the last words of the first that fails."""
    children = [
        subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        for command in commands
    ]
    outputs = [child.communicate() for child in children]
    for child, (_, stderr) in zip(children, outputs, strict=True):
        if child.returncode:
            lines = stderr.strip().splitlines() or [f"exit code {child.returncode}"]
            raise HicBalanceError(f"the kernels could not be compiled: {lines[-1]}")


class _Recorder(KernelCache):
    """A cache that loads nothing and stores every kernel in one folder. It hides no failure."""

    def __init__(self, kernel: Any, folder: Path) -> None:
        super().__init__(kernel)
        self._folder = folder

    def load_overload(self, sig: Any, target_context: Any) -> None:
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        triple, processor, features = cres.target_context.codegen().magic_tuple()
        target = baseline.baseline_of(triple)
        if (processor, features) != (target.processor, target.feature_list):
            raise RuntimeError(f"Numba compiles for {processor}, and not for {target.processor}")
        name = precompiled_name(self._kernel, sig, triple, target)
        # Several processes may compile the same helper kernel, so each moves a whole file in.
        draft = self._folder.with_name(f"{name}.{os.getpid()}")
        draft.write_bytes(self.sealed(sig, cres))
        draft.replace(self._folder / name)


def compile_into(folder: Path, signatures: Sequence[Signature]) -> None:
    """Compile these signatures in this process, and store them in `folder`."""
    kernels = [getattr(import_module(each.module), each.function) for each in signatures]
    # Every cache is replaced before any compiling, since a kernel compiles those that it calls.
    for kernel in kernels:
        kernel._cache = _Recorder(kernel, folder)
    for kernel, signature in zip(kernels, signatures, strict=True):
        kernel.compile(signature.arguments)


if __name__ == "__main__":
    folder, share, shares = sys.argv[1:]
    own_signatures = listed_signatures()[int(share) :: int(shares)]
    compile_into(Path(folder), own_signatures)

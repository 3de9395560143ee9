"""Compiling the commands' kernels into the installation, for any processor of a baseline.

Numba fixes its processor when it is imported, so other processes do the work. Each runs this
module, with the folder to fill and its share of the kernels.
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

MAX_PROCESSES = 4  # Each takes some 400 MB, and an image is often built in little memory.


def precompile(cores: int) -> tuple[int, baseline.Baseline]:
    """Replace the installation's precompiled kernels. Return their number, and their baseline."""
    target = baseline.baseline_of(binding.get_process_triple())
    settings = {"NUMBA_CPU_NAME": target.processor, "NUMBA_CPU_FEATURES": target.feature_list}
    processes = min(cores, MAX_PROCESSES)
    try:
        with tempfile.TemporaryDirectory(dir=baseline.FOLDER.parent) as scratch:
            draft = Path(scratch, "kernels")
            draft.mkdir(0o755)
            commands = [
                [sys.executable, "-P", "-m", __name__, str(draft), str(share), str(processes)]
                for share in range(processes)
            ]
            # Kernels that others call would otherwise be cached too, for a processor not at hand.
            places = {"NUMBA_CACHE_DIR": scratch, "PYTHONPATH": os.pathsep.join(sys.path)}
            _run_all(commands, os.environ | settings | places)
            shutil.rmtree(baseline.FOLDER, ignore_errors=True)
            draft.rename(baseline.FOLDER)
    except OSError as error:
        raise StorageError(
            f"cannot take the kernels ({cause(error)}). Run this as the user who installed it.",
            baseline.FOLDER.parents[1],
        ) from error
    return len(list(baseline.FOLDER.iterdir())), target


def _run_all(commands: Sequence[Sequence[str]], environment: dict[str, str]) -> None:
    children = [
        subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        for command in commands
    ]
    complaints = [child.communicate()[1] for child in children]
    for child, complaint in zip(children, complaints, strict=True):
        if child.returncode:
            lines = complaint.strip().splitlines() or [f"exit code {child.returncode}"]
            raise HicBalanceError(f"the kernels could not be compiled: {lines[-1]}")


class _Recorder(KernelCache):
    """Loads nothing, and stores in one folder. Unlike the cache, it lets a failure through."""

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
        # Several processes may compile a kernel that others call.
        draft = self._folder.with_name(f"{name}.{os.getpid()}")
        draft.write_bytes(self.sealed(sig, cres))
        draft.replace(self._folder / name)


def compile_into(folder: Path, signatures: Sequence[Signature]) -> None:
    kernels = [getattr(import_module(each.module), each.function) for each in signatures]
    # All must be ready before the first is compiled, since that compiles the ones that it calls.
    for kernel in kernels:
        kernel._cache = _Recorder(kernel, folder)
    for kernel, signature in zip(kernels, signatures, strict=True):
        kernel.compile(signature.arguments)


if __name__ == "__main__":
    folder, share, shares = sys.argv[1:]
    compile_into(Path(folder), listed_signatures()[int(share) :: int(shares)])

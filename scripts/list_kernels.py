"""Write the list of kernels and argument types that `hicbalance precompile` compiles.

    python scripts/list_kernels.py [FOLDER...]

It adds what this checkout's cache holds, and any cache in the folders. So run the tests that use a
new kernel first. Lines whose kernel is gone, or now has other arguments, are dropped.
"""

import pickle
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from hicbalance._jit.cache import SEAL_BYTES
from hicbalance._jit.signatures import SIGNATURES_FILE, Signature

# No command uses the kernels of these packages, so they are not precompiled.
PYTHON_ONLY = ("hicbalance._engine.scaling", "hicbalance._engine.posets")


def cached_signatures(folder):
    """Yield the line of every kernel that is cached in or below a folder."""
    for file in folder.rglob("*.kernel"):
        with suppress(Exception):  # It may name a class that is gone.
            _, description, *_ = pickle.loads(file.read_bytes()[SEAL_BYTES:])
            yield str(Signature(description.modname, description.qualname, description.argtypes))


def is_current(line):
    """Tell whether a line's kernel still exists, and compiles for these types."""
    try:
        module, function, arguments = Signature.parse(line)
        getattr(import_module(module), function).compile(arguments)
    except Exception:
        return False
    return True


if __name__ == "__main__":
    found = set(SIGNATURES_FILE.read_text().splitlines())
    package = SIGNATURES_FILE.parents[1]
    for folder in (package, *sys.argv[1:]):
        found.update(cached_signatures(Path(folder)))
    wanted = [line for line in found if not line.startswith(PYTHON_ONLY)]
    lines = sorted(filter(is_current, wanted))
    SIGNATURES_FILE.write_text("".join(f"{line}\n" for line in lines))
    print(f"{SIGNATURES_FILE}: {len(lines)} signatures")

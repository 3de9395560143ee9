import runpy
from pathlib import Path

import pytest

WORKFLOWS = Path(__file__).parents[2] / "workflows"
INCLUDED = ("paths", "resolutions", "sheet", "settings", "sample", "loading", "groups", "inputs")


@pytest.fixture(scope="session")
def lib():
    """What the Snakefile's includes define, by name. Snakemake itself is slow to start."""
    defined = {}
    for name in INCLUDED:
        defined = runpy.run_path(str(WORKFLOWS / "lib" / f"{name}.py"), defined)
    return defined


@pytest.fixture
def load(lib, tmp_path):
    """Return the samples of a sheet with this text, under a config with these settings."""
    schemas = [WORKFLOWS / "schemas" / f"{name}.schema.yaml" for name in ("config", "samples")]

    def read(text, **config):
        sheet = tmp_path / "sheet"
        sheet.write_bytes(text if isinstance(text, bytes) else text.encode())
        return lib["load_samples"]({"samples": str(sheet), **config}, *schemas)

    return read

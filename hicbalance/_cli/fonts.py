"""Storing Matplotlib's list of fonts, which a fresh container would else make for each report."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from hicbalance._jit import baseline


def _font_folder() -> Path:
    """Return the folder of the stored list, which lies beside the precompiled kernels."""
    return baseline.FOLDER / "fonts"


def store_font_list() -> None:
    """Have Matplotlib write its list into the installation, which it does when first imported."""
    environment = os.environ | {"MPLCONFIGDIR": str(_font_folder())}
    command = [sys.executable, "-P", "-c", "import matplotlib.font_manager"]
    subprocess.run(command, env=environment, check=True)


def load_font_list() -> None:
    """Import Matplotlib with the installation's list of fonts, if one has been stored."""
    if not _font_folder().is_dir() or "matplotlib" in sys.modules:
        return
    # Matplotlib reads the list only from a folder that it may write to, so it gets a copy.
    with tempfile.TemporaryDirectory() as copy:
        for file in _font_folder().iterdir():
            shutil.copyfile(file, Path(copy, file.name))
        os.environ["MPLCONFIGDIR"] = copy
        import_module("matplotlib.font_manager")
        import_module("matplotlib.style")

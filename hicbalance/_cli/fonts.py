"""Matplotlib's list of fonts, which a fresh container would otherwise make for each report."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module

from hicbalance._jit import baseline

_NAME = "fonts"  # A folder beside the precompiled kernels.


def store_font_list() -> None:
    settings = {"MPLCONFIGDIR": str(baseline.FOLDER / _NAME)}
    command = [sys.executable, "-P", "-c", "import matplotlib.font_manager"]
    subprocess.run(command, env=os.environ | settings, check=True)


def load_font_list() -> None:
    """Import Matplotlib with the installation's list, if it has one."""
    stored = baseline.FOLDER / _NAME
    if not stored.is_dir() or "matplotlib" in sys.modules:
        return
    # Matplotlib reads the list only from a folder that it may write to.
    with tempfile.TemporaryDirectory() as folder:
        for file in stored.iterdir():
            shutil.copyfile(file, f"{folder}/{file.name}")
        os.environ["MPLCONFIGDIR"] = folder
        import_module("matplotlib.font_manager")
        import_module("matplotlib.style")

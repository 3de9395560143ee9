"""Reading where the `deflate` package hides the library's C interface."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import ctypes, gzip, sys, zlib

find = ctypes.CDLL.__getitem__

def hide(library, name):
    if name.startswith("libdeflate_"):
        raise AttributeError(name)
    return find(library, name)

ctypes.CDLL.__getitem__ = hide

import cooler, numpy as np
import hicbalance
from hicbalance._jit import libdeflate

text = b"contacts" * 100
for packed, is_gzip in (zlib.compress(text), False), (gzip.compress(text), True):
    data, out = np.frombuffer(packed + bytes(64), np.uint8), np.empty(2000, np.uint8)
    streams = np.array([[0, len(packed), 800]] * 2)
    assert libdeflate.inflate(data, streams, out, is_gzip) == 2
    assert out[:1600].tobytes() == 2 * text
    assert libdeflate.crc32(data, streams, 0) == zlib.crc32(2 * packed)
    for wrong in [0, len(packed), 799], [0, len(packed), 801], [1, len(packed), 800]:
        assert libdeflate.inflate(data, np.array([wrong]), out, is_gzip) == 0
assert libdeflate._STAND_INS
theirs, _ = cooler.balance_cooler(cooler.Cooler(sys.argv[1]), tol=1e-12, max_iters=1000)
np.testing.assert_allclose(hicbalance.balance(sys.argv[1], preset="cooler").weights, theirs, 1e-5)
"""


@pytest.mark.slow
def test_reading_goes_on_without_the_symbols():
    sample = Path(__file__).parents[2] / "test_data/sample.mcool"
    command = [sys.executable, "-c", SCRIPT, f"{sample}::/resolutions/500000"]
    subprocess.run(command, check=True, timeout=300)

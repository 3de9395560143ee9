"""`hicbalance precompile` leaves no kernel out, and no machine loads code that it cannot run."""

import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hicbalance
from hicbalance._cli import fonts
from hicbalance._jit import baseline, precompile
from hicbalance._jit.signatures import SIGNATURES_FILE, Signature, listed_signatures

DATA = Path(__file__).parents[2] / "test_data"
# The commands run in a process of their own, so that it has only the kernels that they need.
COMMANDS = """
import sys
import numpy as np
from scipy import sparse
from hicbalance._cli.main import run
from hicbalance._jit.cache import KernelCache
from hicbalance._jit.signatures import Signature
from maps import write_cool

asked = set()
load = KernelCache.load_overload

def noting(self, sig, context):
    function = self._kernel.py_func
    asked.add(str(Signature(function.__module__, function.__name__, tuple(sig))))
    return load(self, sig, context)

KernelCache.load_overload = noting
# With this many bins, passes are in single precision.
ends = np.random.default_rng(0).integers(0, 140_000, (2, 300_000))
wide = sparse.csr_array((np.ones(300_000, np.int32), tuple(ends)), (140_000, 140_000))
write_cool("wide.cool", wide + wide.T)
for line in sys.argv[1:]:
    assert run([*line.split(), "-q"]) == 0, line
open("asked.txt", "w").write("\\n".join(asked))
"""
LINES = [
    "convert sample.pairs.gz -r 10kb,100kb -o a.mcool -o a.hic --json a.json",
    "convert a.hic a.mcool -o b.hic --hic-version 8",
    "convert sample.pairs.gz -r 100kb -o a.scool",
    "balance wide.cool",
    "balance sample.mcool -r 500kb --trans-only",
    "balance a.mcool -f --cis-only --preset cooler --min-nnz 0",
    "hic b.hic -f --method vc",
    "zoomify sample.cool -r N -o z.mcool",
    "match a.mcool b.hic -r 100kb -o m --contacts 5000 --report m.html",
    "check a.hic a.mcool",
    "export a.mcool -r 100kb --format expected -o expected.tsv",
]


def test_every_kernel_of_the_commands_is_listed():
    kernels = set()
    for found in pkgutil.walk_packages(hicbalance.__path__, "hicbalance."):
        source = Path(importlib.util.find_spec(found.name).origin).read_text()
        for name in re.findall(r"^@kernel\ndef (\w+)", source, re.MULTILINE):
            kernels.add((found.name, name))
    python_only = ("hicbalance._engine.scaling", "hicbalance._engine.posets")
    wanted = {kernel for kernel in kernels if not kernel[0].startswith(python_only)}
    listed = {signature[:2] for signature in listed_signatures()}
    assert listed == wanted, "run scripts/list_kernels.py"


def test_the_list_reads_back_as_it_was_written():
    assert [*map(str, listed_signatures())] == SIGNATURES_FILE.read_text().splitlines()


@pytest.mark.slow
def test_the_commands_ask_for_no_other_types(tmp_path):
    for name in ("sample.pairs.gz", "sample.cool", "sample.mcool"):
        (tmp_path / name).write_bytes((DATA / name).read_bytes())
    environment = os.environ | {"PYTHONPATH": str(DATA.parent / "tests")}
    command = [sys.executable, "-c", COMMANDS, *LINES]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=300)
    asked = set((tmp_path / "asked.txt").read_text().splitlines())
    assert len(asked) > 40
    assert asked - set(SIGNATURES_FILE.read_text().splitlines()) == set(), (
        "run scripts/list_kernels.py"
    )


ONE_KERNEL = Signature.parse("hicbalance._contacts.pixels are_whole float64[1]")
USE = """
import sys, pathlib, numpy
from hicbalance._jit import baseline
from hicbalance._contacts.pixels import are_whole
baseline.FOLDER = pathlib.Path(sys.argv[1])
if sys.argv[2] == "another":
    baseline.baseline_of = lambda _: baseline.Baseline("x86-64-v2", ())
assert are_whole(numpy.arange(99.0)) and not are_whole(numpy.arange(99.0) / 2)
print("compiled" if are_whole.stats.cache_misses else "loaded")
"""


@pytest.fixture(scope="module")
def precompiled(tmp_path_factory):
    """The folder that `precompile` fills, from a share that has one kernel."""
    folder = tmp_path_factory.mktemp("installation") / "precompiled"
    place = listed_signatures().index(ONE_KERNEL)
    run_all = precompile._run_all

    def one_share(commands, environment):
        run_all([[*commands[0][:-2], str(place), "100000"]], environment)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(baseline, "FOLDER", folder)
        patch.setattr(precompile, "_run_all", one_share)
        assert precompile.precompile(1)[0] == 1
    assert [*folder.parent.iterdir()] == [folder]
    return folder


@pytest.mark.slow
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="other families have one baseline")
@pytest.mark.parametrize(
    ("processor", "lacks", "which", "outcome"),
    [
        ("haswell", None, "ours", "loaded"),
        ("ivybridge", "avx2", "ours", "compiled"),
        ("haswell", None, "another", "compiled"),
    ],
    ids=["it meets the baseline", "it is older", "they are for another baseline"],
)
def test_kernels_are_loaded_only_where_they_can_run(
    precompiled, tmp_path, processor, lacks, which, outcome
):
    from llvmlite import binding

    ours = baseline.baseline_of("x86_64")
    if not ours.is_met_by(binding.get_host_cpu_features().flatten()):
        pytest.skip("this processor is below the baseline")
    features = ours.feature_list.replace(f"+{lacks}", f"-{lacks}")
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    environment = os.environ | settings | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", USE, precompiled, which]
    assert subprocess.check_output(command, env=environment, text=True).strip() == outcome


def test_an_installation_that_cannot_be_written_gets_one_line(tmp_path, monkeypatch, cli):
    (tmp_path / "file").touch()
    monkeypatch.setattr(baseline, "FOLDER", tmp_path / "file" / "precompiled")
    ran = cli("precompile", "-q")
    assert ran.code == 1
    assert len(ran.err.splitlines()) == 1
    assert "cannot store the compiled kernels" in ran.err


@pytest.mark.slow
def test_a_kernel_that_another_has_compiled_is_stored_too(tmp_path):
    code = """if True:
        import pathlib, sys
        from hicbalance._jit.precompile import compile_into, listed_signatures
        wanted = [s for s in listed_signatures() if s.module.endswith("support.forest")]
        compile_into(pathlib.Path(sys.argv[1]), wanted)
        print(len(wanted))
    """
    target = baseline.baseline_of(os.uname().machine)
    settings = {"NUMBA_CPU_NAME": target.processor, "NUMBA_CPU_FEATURES": target.feature_list}
    environment = os.environ | settings | {"NUMBA_CACHE_DIR": str(tmp_path)}
    folder = tmp_path / "kernels"
    folder.mkdir()
    wanted = subprocess.check_output([sys.executable, "-c", code, folder], env=environment)
    assert int(wanted) > 3
    assert len(list(folder.iterdir())) == int(wanted)


@pytest.mark.slow
def test_a_report_takes_the_stored_fonts_where_there_is_no_home(tmp_path, monkeypatch):
    monkeypatch.setattr(baseline, "FOLDER", tmp_path)
    fonts.store_font_list()
    code = """if True:
        import logging, pathlib, sys
        from hicbalance._cli import fonts
        fonts.baseline.FOLDER = pathlib.Path(sys.argv[1])
        logging.basicConfig(level=logging.INFO)  # Matplotlib tells when it makes a list.
        fonts.load_font_list()
        print(sys.modules["matplotlib.font_manager"].findfont("DejaVu Sans"))
    """
    environment = os.environ | {"HOME": os.devnull, "XDG_CACHE_HOME": "", "MPLCONFIGDIR": ""}
    ran = subprocess.run(
        [sys.executable, "-c", code, tmp_path], env=environment, capture_output=True
    )
    assert ran.stderr == b""
    assert b"DejaVuSans" in ran.stdout

"""The default memory bound, and the advice when a bound is too small."""

import os
import re
import resource

import psutil
import pytest

from hicbalance import InputError
from hicbalance._contacts import budget, machine
from hicbalance._contacts.layout import Geometry

MB = 1 << 20
FREE = 64_000 * MB
RESIDENT = 100 * MB
MAPPED = 700 * MB


@pytest.fixture(autouse=True)
def no_slurm(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def roomy(monkeypatch):
    monkeypatch.setattr(machine, "_free_bytes", lambda: FREE)
    monkeypatch.setattr(machine, "_own_bytes", lambda: (RESIDENT, MAPPED))


def version_2(stat):
    return {"job/step/memory.max": "max", "job/memory.max": "5000", "job/memory.stat": stat}


def version_1(stat):
    return {"memory/memory.limit_in_bytes": "7000", "memory/memory.stat": stat}


@pytest.mark.parametrize(
    ("cgroup", "files", "room"),
    [
        ("0::/", {}, FREE),
        (None, {}, FREE),
        (None, {"memory.max": "5000", "memory.stat": "anon 1000"}, 4000),
        ("0::/job/step", version_2("file 3000\nanon 1000"), 4000),
        ("0::/job/step", version_2("file 3000\nanon 1000\nshmem 2500"), 1500),
        ("0::/job/step", version_2("anon 9000"), 0),
        ("0::/", {"memory.high": str(500 * MB)}, 500 * MB - RESIDENT),
        ("4:memory:/outside", version_1("rss 1\ntotal_rss 500"), 6500),
        ("4:memory:/", version_1("total_cache 3000\ntotal_rss 500\ntotal_shmem 2000"), 4500),
        ("4:memory:/", version_1("total_rss 500\ntotal_inactive_anon 2500"), 4500),
        ("4:cpu:/", version_1("total_rss 500"), FREE),
    ],
)
def test_cgroups_limit_the_default(tmp_path, roomy, cgroup, files, room):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": cgroup} if cgroup else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert budget.available_bytes(tmp_path) == room


@pytest.mark.parametrize(
    ("variables", "limit"),
    [
        ({"MEM_PER_NODE": "4096"}, 4096),
        ({"MEM_PER_NODE": "0"}, None),
        ({"MEM_PER_NODE": ""}, None),
        ({"MEM_PER_CPU": "0", "CPUS_ON_NODE": "4"}, None),
        ({"MEM_PER_CPU": "1000"}, 1000),
        ({"MEM_PER_CPU": "1000", "CPUS_ON_NODE": "8"}, 8000),
        ({"MEM_PER_CPU": "1000", "CPUS_ON_NODE": "8", "CPUS_PER_TASK": "2"}, 2000),
        ({"MEM_PER_CPU": "1000", "MEM_PER_NODE": "500"}, 500),
    ],
)
def test_slurm_limits_the_default(tmp_path, roomy, monkeypatch, variables, limit):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert budget.available_bytes(tmp_path) == (limit * MB - RESIDENT if limit else FREE)


def test_a_limit_on_address_space_limits_the_default(tmp_path, roomy, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (2000 * MB, resource.RLIM_INFINITY))
    assert budget.available_bytes(tmp_path) == 2000 * MB - MAPPED


@pytest.mark.skipif(not psutil.LINUX, reason="there is no /proc")
@pytest.mark.parametrize("meminfo", [None, "", "MemTotal: 9000 kB\nMemFree: 3000 kB\n"])
def test_parts_of_proc_may_be_missing(tmp_path, monkeypatch, meminfo):
    resident = budget.resident_bytes()
    if meminfo is not None:
        (tmp_path / "meminfo").write_text(meminfo)
    half = psutil.virtual_memory().total // 2
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    assert budget.available_bytes(tmp_path) == (3000 * 1024 if meminfo else half)
    assert 0.9 * resident < budget.resident_bytes() < 100 * resident


def refusal(monkeypatch, memory, bins, used, pixels=0):
    monkeypatch.setattr(budget, "resident_bytes", lambda: used)
    with pytest.raises(InputError) as caught:
        budget.allot(memory, bins, pixels, Geometry.of(bins, pixels, 0), 2, None)
    return str(caught.value)


@pytest.mark.parametrize("bins", [80, 30_000, 300_000])
def test_advice_is_the_same_before_and_after_the_kernels_load(monkeypatch, bins):
    early = refusal(monkeypatch, 150 * MB, bins, 100 * MB)
    assert refusal(monkeypatch, 150 * MB, bins, 200 * MB, 100 * bins) == early
    assert "coarser" not in early  # No resolution fits in that.


@pytest.mark.parametrize("used", [100 * MB, 2000 * MB])
@pytest.mark.parametrize("bins", [80, 3_000_000, 30_000_000])
@pytest.mark.parametrize("flag", [True, False])
def test_following_the_advice_passes_the_later_checks(monkeypatch, flag, bins, used):
    monkeypatch.setattr(budget, "available_bytes", lambda: 0)
    message = refusal(monkeypatch, MB if flag else None, bins, used)
    assert ("memory=" in message) == flag  # A flag makes no more memory free.
    enough = int(re.search(r"(\d+)M\"? would do", message)[1]) * MB
    later = used + 110 * MB + 50 * bins
    pixels = 15 * bins
    monkeypatch.setattr(budget, "resident_bytes", lambda: later)
    monkeypatch.setattr(budget, "available_bytes", lambda: enough - later)
    geometry = Geometry.of(bins, pixels, 0)
    assert budget.allot(enough if flag else None, bins, pixels, geometry, 2, None).readers >= 1


def test_a_coarser_resolution_is_advised_where_it_would_fit(monkeypatch):
    assert "coarser" in refusal(monkeypatch, 500 * MB, 3_000_000, 100 * MB)

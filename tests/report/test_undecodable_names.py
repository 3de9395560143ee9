"""Names with bytes that are not UTF-8, as older systems wrote them in Latin-1."""

import json
import os
from pathlib import Path

import h5py
import pytest
from pages import Page

from hicbalance._report import page

# The two differ only in the byte that is not UTF-8.
NAMES = [os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8")]
SHOWN = [r"caf\udce9", r"caf\udce8"]


def read_strictly(path):
    """Read JSON, and fail on half a surrogate pair, which only lenient readers take."""
    document = json.loads(path.read_text(encoding="utf-8"))
    json.dumps(document, ensure_ascii=False).encode("utf-8")
    return document


@pytest.mark.slow
def test_file_contig_and_condition_names_reach_every_output(cli, make_cool, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_DRAWN", 1)
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        Path(make_cool({"first": 40, "second": 40}, contacts=400)).rename(f"{name}.cool")
        with h5py.File(f"{name}.cool", "r+") as file:
            file["chroms/name"][0] = b"r\xe9gion"
    files = [f"{name}.cool" for name in NAMES]
    summary = tmp_path / f"{NAMES[0]}.json"
    outputs = ["--report", "page.html", "--json", summary, "--condition", NAMES[0], NAMES[1]]
    ran = cli("cool", *files, "--shared-mask", *outputs)
    assert ran.code == 0, ran.err

    shown = Page(tmp_path / "page.html")
    assert list(shown.libraries) == SHOWN
    assert shown.libraries[SHOWN[0]]["Condition"] == SHOWN[1]
    assert "2 samples balanced together" in shown.text
    assert [sample["name"] for sample in read_strictly(summary)["samples"]] == SHOWN

    assert cli("multiqc", summary, "--failed", NAMES[1], NAMES[0], "-o", "content").code == 0
    content = {path.name: read_strictly(path) for path in tmp_path.glob("content/*")}
    samples = content["hicbalance_samples_mqc.json"]["data"]
    assert set(samples) == {f"{SHOWN[0]} {SHOWN[0]}", f"{SHOWN[0]} {SHOWN[1]}", SHOWN[1]}


def test_a_cell_with_such_a_name_is_refused_with_a_way_out(cli, make_cool, tmp_path):
    path = make_cool({"a": 40}, "cells.h5::/cells/plain", contacts=400).partition("::")[0]
    with h5py.File(path, "r+") as file:
        file.copy("cells/plain", b"cells/caf\xe9")
    ran = cli("report", path, "-o", tmp_path / "page.html")
    assert ran.code == 1
    (line,) = ran.errors
    assert r"is not UTF-8. Rename it, in h5py: `file['/cells'].move(b'caf\xe9', NEW_NAME)`" in line

    with h5py.File(path, "r+") as file:
        file["/cells"].move(b"caf\xe9", "renamed")
    assert cli("balance", path).code == 0

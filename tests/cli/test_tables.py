"""The closing tables: fitted to a terminal, and whole in a pipe."""

import os
import pty
import re
import shutil
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cooler
import pytest
from maps import audit, bin_table, pixel_table, random_map, write_cool

from hicbalance._cli.main import run
from hicbalance._cli.text_table import Column, TextTable, fitted_lines

WIDTHS = [60, 80, 120]
LONG_NAME = "GSM1234567_" + "liver_replicate_1_" * 7 + "hg38"


def read_until_closed(descriptor):
    received = b""
    # Linux reports the end of a pseudo-terminal as an error.
    with suppress(OSError):
        while piece := os.read(descriptor, 4096):
            received += piece
    return received.decode()


@pytest.fixture
def on_terminal(tmp_path, monkeypatch):
    """Run a command with one stream on a terminal of some width, and return the lines there."""
    monkeypatch.chdir(tmp_path)

    def call(width, *words, stream="stdout"):
        screen, device = pty.openpty()
        termios.tcsetwinsize(device, (24, width))
        with ThreadPoolExecutor(1) as reader:
            shown = reader.submit(read_until_closed, screen)
            with os.fdopen(device, "w") as terminal, monkeypatch.context() as patch:
                patch.setattr(sys, stream, terminal)
                run([str(word) for word in words])
        os.close(screen)
        return shown.result().splitlines()

    return call


def longest(lines):
    return max(len(line) for line in lines)


def rows(lines):
    return [re.split(r"  +", line.strip()) for line in lines]


def write_cells(path, count):
    cells = {}
    for number in range(count):
        name = f"Diploid_{number}_CGTACTAG_AAGGAGTA_R1fastqgz"
        cells[name] = pixel_table(random_map(40, number, 60))
    cooler.create_scool(path, bin_table([40]), cells)
    return list(cells)


@pytest.mark.parametrize("width", WIDTHS)
def test_a_row_leads_with_resolution_bins_depth_and_result(width, sample, on_terminal, cli):
    name = f"{LONG_NAME}.mcool"
    sample.rename(name)
    piped = cli("balance", name, "-r", "100kb", "--dry-run").out
    piped_titles, piped_row = rows(piped.splitlines())[-2:]
    depth = piped_row[piped_titles.index("contacts a bin")]
    lines = on_terminal(width, "balance", name, "-r", "100kb")
    kept, _ = audit(f"{name}::/resolutions/100000")
    assert longest(lines) <= width
    assert rows(lines)[1][:4] == ["resolution", "bins kept", "per bin", "result"]
    assert rows(lines)[-1][:4] == ["100 kb", f"{kept} of 401", depth, "stored"]
    assert name in "".join(lines)


def test_a_wider_terminal_shows_more_columns(sample, on_terminal):
    words = ["balance", sample, "-r", "500kb", "--force"]
    counts = [len(rows(on_terminal(width, *words))[-1]) for width in WIDTHS]
    assert counts[0] < counts[1] < counts[2]


def test_a_terminal_without_a_size_is_taken_to_have_80_columns(sample, on_terminal):
    words = ["check", sample.name]
    assert on_terminal(0, *words) == on_terminal(80, *words)


def test_a_pipe_gets_every_column_whatever_the_terminals_width(sample, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    titles, row = rows(cli("balance", sample, "-r", "500kb").out.splitlines())
    assert ", ".join(titles) == (
        "matrix, bins kept, steps, row error, seconds, result, method, contacts a bin, "
        "weight error, masked"
    )
    assert row[0] == f"{sample}::/resolutions/500000"


def test_each_sample_of_a_group_has_its_file_as_a_heading(sample, on_terminal):
    shutil.copyfile(sample, "other.mcool")
    words = ["sample.mcool", "other.mcool", "-r", "100kb,500kb", "--shared-mask"]
    lines = on_terminal(60, "balance", *words)
    assert longest(lines) <= 60
    first_texts = [row[0] for row in rows(lines)[2:]]
    assert first_texts == ["sample.mcool", "100 kb", "500 kb", "other.mcool", "100 kb", "500 kb"]


def test_matrices_of_one_resolution_are_told_apart_by_their_group(on_terminal):
    write_cool("two.h5::/wt", random_map(40, depth=100))
    write_cool("two.h5::/ko", random_map(40, depth=100))
    lines = on_terminal(80, "balance", "two.h5")
    assert [row[:2] for row in rows(lines)[-2:]] == [["/ko", "1 kb"], ["/wt", "1 kb"]]


@pytest.mark.parametrize("width", WIDTHS)
def test_a_few_cells_keep_their_whole_names(width, on_terminal):
    names = write_cells("few.scool", 2)
    for command in ("balance", "check"):
        lines = on_terminal(width, command, "few.scool")
        assert longest(lines) <= width
        assert re.findall(r"Diploid\w+", "\n".join(lines)) == names


def test_the_summary_of_many_cells_fits(on_terminal):
    write_cells(f"{LONG_NAME}.scool", 13)
    lines = on_terminal(60, "balance", f"{LONG_NAME}.scool")
    assert longest(lines) <= 60
    assert "13 cells at 1 kb (13 stored)" in " ".join(lines)
    assert "contacts per bin" in [row[0] for row in rows(lines)]


def test_the_counts_of_a_pairs_file_fit_and_name_only_what_was_dropped(on_terminal):
    header = "## pairs format v1.0\n#chromsize: a 9000\n"
    header += "#columns: readID chrom1 pos1 chrom2 pos2 strand1 strand2 pair_type\n"
    pairs = ".\ta\t10\ta\t5000\t+\t-\tUU\n.\ta\t10\ta\t5000\t+\t-\tDD\n"
    Path(f"{LONG_NAME}.pairs").write_text(header + pairs)
    words = [f"{LONG_NAME}.pairs", "-r", "500", "-o", "out.cool", "--no-balance"]
    lines = on_terminal(60, "convert", *words)
    assert longest(lines) <= 60
    assert ["2", "1", "pairs", "duplicate 1"] in rows(lines)
    assert rows(lines)[-1][:2] == ["500 bp", "built"]


def test_check_shows_the_resolution_of_a_plain_cool(on_terminal, cli):
    write_cool("a.cool", random_map(40, depth=100))
    cli("balance", "a.cool")
    kept, _ = audit("a.cool")
    assert rows(on_terminal(60, "check", "a.cool"))[-1][:3] == ["1 kb", str(kept), "ok"]


def test_with_weights_on_standard_output_the_table_fits_standard_error(sample, on_terminal):
    lines = on_terminal(60, "balance", sample, "-r", "500kb", "--stdout", "-v", stream="stderr")
    (row,) = [line for line in lines if "dry run" in line]
    assert len(row) <= 60
    assert row.split()[:2] == ["500", "kb"]


def test_required_columns_that_are_too_wide_wrap_and_lose_no_word():
    row = {
        "resolution": "1 kb",
        "bins kept": "2,900,000 of 3,100,000",
        "contacts per bin": "1,234,567",
        "result": "not converged, stored NaN",
    }
    lines = fitted_lines(TextTable([Column(title) for title in row], [row]), 60)
    assert longest(lines) <= 60
    expected = " ".join([*row, *row.values()])
    assert sorted(" ".join(lines).split()) == sorted(expected.split())


def test_a_control_character_in_a_name_does_not_reach_the_terminal(on_terminal):
    write_cool("a\x1b[2J.cool", random_map(40, depth=100))
    assert "a\\x1b[2J.cool" in on_terminal(80, "balance", "a\x1b[2J.cool")

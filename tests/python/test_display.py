"""How results show themselves, as text and in a notebook."""

import json
import pickle
import re
from xml.etree import ElementTree

import pytest
from maps import random_map, write_cool

import hicbalance
from hicbalance._python import returning

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
MATRIX = random_map(80, depth=100)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_cool("map.cool", MATRIX, [50, 30])


def html_rows(thing):
    """Parse the table strictly, so that text which was not escaped fails or makes new cells."""
    page = ElementTree.fromstring(f"<div>{thing._repr_html_()}</div>")
    return [[cell.text for cell in row] for row in page.iter("tr")]


def text_rows(thing):
    return [re.split(r" {2,}", line) for line in repr(thing).splitlines()]


def test_a_result_shows_its_file_and_resolution(path):
    hicbalance.zoomify(path, resolution="2kb")
    result = hicbalance.load("map.mcool", resolution=2000)
    assert text_rows(result)[:2] == [["file", "map.mcool"], ["resolution", "2 kb"]]
    assert html_rows(result) == text_rows(result)


def test_the_result_of_an_array_shows_only_what_it_has():
    assert text_rows(hicbalance.balance(MATRIX))[0][0] == "status"
    with_bins = hicbalance.balance(MATRIX, bins={"chr1": 40_000}, resolution=500)
    assert text_rows(with_bins)[0] == ["resolution", "500 bp"]


def test_the_results_of_convert_are_a_dict_that_shows_as_one_table(path):
    results = hicbalance.convert(path, "new.mcool", resolutions=[1000, 2000])
    titles, fine, coarse = text_rows(results)
    assert titles == ["file", "resolution", "bins kept", "contacts per bin", "method", "status"]
    assert fine[:2] == ["new.mcool", "1 kb"]
    assert coarse[2].startswith(f"{results['/resolutions/2000'].kept} of 40")
    assert html_rows(results) == text_rows(results)
    assert isinstance(results, dict)
    assert list(results) == ["/resolutions/1000", "/resolutions/2000"]
    assert repr(pickle.loads(pickle.dumps(results))) == repr(results)


def test_the_results_of_match_show_as_one_table(path):
    other = write_cool("other.cool", random_map(80, 1, depth=100), [50, 30])
    results = hicbalance.match([path, other], "out", resolutions=[1000, 2000])
    assert [row[:2] for row in text_rows(results)[1:]] == [
        ["out/map.mcool", "1 kb"],
        ["out/map.mcool", "2 kb"],
        ["out/other.mcool", "1 kb"],
        ["out/other.mcool", "2 kb"],
    ]
    assert html_rows(results) == text_rows(results)
    assert results["out/other.mcool"]["/resolutions/2000"].converged


def test_a_long_table_is_cut(monkeypatch):
    monkeypatch.setattr(returning, "MAX_SHOWN_RESULTS", 2)
    results = hicbalance.balance_together([MATRIX] * 3)
    assert len(html_rows(results)) == 1 + 2
    assert repr(results).endswith("\nand 1 more")
    assert isinstance(results, list)


def test_unbalanced_outputs_show_as_an_empty_dict(path):
    results = hicbalance.convert(path, "new.cool", balance=False)
    assert repr(results) == json.dumps(results) == "{}"
    assert results._repr_html_() is None


def test_a_file_name_stays_text(path):
    results = hicbalance.convert(path, "<img src=x>&\n\x1b.cool")
    shown = r"<img src=x>&\n\x1b.cool"
    assert html_rows(results)[1][0] == shown
    assert text_rows(results)[1][0] == shown
    assert html_rows(results["/"])[0] == ["file", shown]


def test_a_result_shows_its_kept_bins(path):
    result = hicbalance.balance(path)
    assert f"bins kept      {result.kept} of 80" in repr(result)


def test_a_chromosome_name_in_a_warning_stays_text():
    with pytest.warns(hicbalance.HicBalanceWarning):
        odd = hicbalance.balance(MATRIX, bins={"<b>": 50, "c": 30}, resolution=1, trans_only=True)
    assert "&lt;b&gt; holds" in odd._repr_html_()

"""Region captures, and what resembles them: amplicons, scattered baits, organelles, pile-ups."""

import json

import cooler
import numpy as np
import pytest
from maps import bin_table, stored, write_cool
from matplotlib.figure import Figure
from planted import BINS, SIZES, balance, between, captured, planted
from scipy import sparse

import hicbalance
from hicbalance import Reason
from hicbalance._jobs import captures

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
LOCUS = between(100, 160)
KINDS = {"region capture": "capture", "are enriched": "enriched", "scattered baits": "baits"}
GENOME = [8000, 8000, 4000]  # In bins of 10 kb, so that a locus is a small part of it.


def kind(result):
    """Name the kind of map that the warnings announce, and check that the mask agrees."""
    warnings = " ".join(result.warnings)
    found = [name for words, name in KINDS.items() if words in warnings]
    assert len(found) <= 1
    assert (found == ["capture"]) == ("off_target" in result.masked)
    return found[0] if found else "ordinary"


def enriched_map(spans, fold, depth=20, sizes=GENOME, binsize=10_000):
    """Return a map whose bins in `spans` have `fold` times the coverage, from near contacts."""
    rng = np.random.default_rng(0)
    bins = sum(sizes)
    rates = np.full(bins, depth / 2)
    for span, times in zip(spans, np.broadcast_to(fold, len(spans)), strict=True):
        rates[span] *= times
    first = np.repeat(np.arange(bins), rng.poisson(rates))
    second = np.minimum(first + rng.integers(2, 8, len(first)), bins - 1)
    # A partner lies outside the enriched bins only at the usual rate.
    stays = rng.random(len(first)) * rates[first] < rates[second]
    ends = first[stays], second[stays]
    matrix = sparse.csr_array((np.ones(stays.sum(), np.int32), ends), (bins, bins))
    table = bin_table(sizes)
    table[["start", "end"]] *= binsize // 1000
    return {"source": matrix + matrix.T, "bins": table, "max_iters": 0}


def balance_enriched(*arguments, **keywords):
    return hicbalance.balance(**enriched_map(*arguments, **keywords))


def spaced_spans(step, width, count):
    return [slice(start, start + width) for start in range(500, 500 + step * count, step)]


@pytest.mark.parametrize(
    ("spans", "fold", "expected"),
    [
        pytest.param([slice(1000, 1030)], 150, "capture", id="a capture"),
        pytest.param([slice(1000, 1030)], 3000, "capture", id="a strong capture"),
        pytest.param(spaced_spans(900, 30, 15), 150, "capture", id="several regions"),
        pytest.param([slice(1000, 1100)], 70, "enriched", id="a weak capture"),
        pytest.param([slice(1000, 1200)], 15, "enriched", id="a long amplicon"),
        pytest.param([slice(1000, 1010)], 250, "enriched", id="under a tenth of the contacts"),
        pytest.param([slice(1000, 1020)], 25, "ordinary", id="a small amplicon"),
        pytest.param([slice(1000, 1900)], 5, "ordinary", id="a gain"),
        pytest.param([slice(1000, 1004)], 5000, "ordinary", id="a pile-up"),
        pytest.param([slice(16_000, 18_000)], 200, "ordinary", id="half of a chromosome"),
        pytest.param(spaced_spans(300, 12, 60), 200, "baits", id="many regions"),
        pytest.param(
            [slice(200, 230), *spaced_spans(100, 4, 150)], 200, "baits", id="some close baits"
        ),
        pytest.param(spaced_spans(300, 12, 30), 16, "ordinary", id="a few repeats"),
    ],
)
def test_a_map_is_judged_by_its_enrichment(spans, fold, expected):
    result = balance_enriched(spans, fold)
    assert kind(result) == expected
    if expected == "capture":
        on_target = np.flatnonzero(result.reasons != Reason.OFF_TARGET)
        wanted = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        np.testing.assert_array_equal(on_target, wanted)


def test_a_pile_up_does_not_make_an_amplicon_notable():
    spans = [slice(1000, 1020), slice(9000, 9003)]
    assert kind(balance_enriched([*spans, slice(17_000, 20_000)], [25, 1, 30])) == "ordinary"


def test_a_capture_is_found_where_most_other_bins_are_empty():
    assert kind(balance_enriched([slice(1000, 1200)], 500, depth=0.2)) == "capture"


def test_parts_without_contacts_do_not_count_for_the_usual_coverage():
    spans = [slice(100, 130), slice(200, 20_000)]
    assert kind(balance_enriched(spans, [300, 0], sizes=[200, 19_800])) == "capture"
    assert kind(balance_enriched([slice(4000, 20_000)], 0, sizes=[20_000])) == "ordinary"


def test_the_flanks_are_off_target():
    result = balance_enriched([slice(950, 1100), slice(1000, 1050)], [30, 30])
    on_target = np.flatnonzero(result.reasons != Reason.OFF_TARGET)
    np.testing.assert_array_equal(on_target, np.arange(1000, 1050))


def test_gaps_between_baits_are_bridged_but_not_those_between_regions():
    tiles = [slice(1000 + 20 * k, 1014 + 20 * k) for k in range(30)]
    tiled = balance_enriched(tiles, 300)
    assert kind(tiled) == "capture"
    assert (tiled.reasons[1020:1570] != Reason.OFF_TARGET).all()
    apart = balance_enriched([slice(1000, 1100), slice(1120, 1220)], 300)
    assert (apart.reasons[1102:1118] == Reason.OFF_TARGET).all()


def test_a_few_viewpoints_are_not_regions():
    assert kind(balance_enriched(spaced_spans(2000, 10, 5), 500, binsize=1000)) == "ordinary"


def test_an_organelle_hides_no_capture():
    result = balance_enriched(
        [slice(1000, 1030), slice(19_970, 20_000)], [300, 600], sizes=[19_970, 30]
    )
    assert result.masked["off_target"] == 20_000 - 30


def test_abundant_species_are_not_baits():
    sizes = [100] * 200
    spans = [slice(start, start + 100) for start in range(0, 20_000, 500)]
    assert kind(balance_enriched(spans, 50, sizes=sizes)) == "ordinary"


def test_a_blacklisted_pile_up_is_not_a_capture():
    arguments = enriched_map([slice(1000, 1030)], 3000) | {"max_iters": 200}
    result = hicbalance.balance(**arguments, blacklist=np.arange(1000, 1030))
    assert kind(result) == "ordinary"
    assert result.kept > 19_000


@pytest.mark.parametrize("options", [{"preset": "cooler"}, {"targets": np.ones(BINS)}])
def test_no_capture_is_sought_with_a_preset_or_targets(options):
    assert kind(balance(captured(LOCUS), **options)) == "ordinary"


@pytest.mark.parametrize("baited", [LOCUS, between(20, 60) | between(350, 400)])
def test_a_capture_is_balanced_as_include_would(baited):
    matrix = captured(baited)
    result = balance(matrix)
    np.testing.assert_array_equal(result.reasons == Reason.OFF_TARGET, ~baited)
    chosen = balance(matrix, include=baited)
    np.testing.assert_allclose(result.weights, chosen.weights, rtol=1e-7)
    assert chosen.warnings == ()
    assert f"chr1:{baited.argmax() * 1000:,}-" in result.warnings[0]


@pytest.fixture
def capture_mcool(tmp_path):
    """A capture at 1, 6 and 20 kb, without weights."""
    source = write_cool(tmp_path / "a.cool", captured(LOCUS), SIZES)
    path = tmp_path / "a.mcool"
    hicbalance.convert(source, path, resolutions=[1000, 6000, 20_000], balance=False)
    return path


def test_the_regions_are_announced_once_and_stored(capture_mcool, cli):
    ran = cli("cool", capture_mcool, "--ignore-diags", 0)
    assert ran.err.count("region capture") == 1
    for size, off_target in {1000: 540, 6000: 90, 20_000: 27}.items():
        uri = f"{capture_mcool}::/resolutions/{size}"
        assert json.loads(stored(uri)[1]["captured"]) == [["chr1", 100_000, 160_000]]
        assert hicbalance.load(uri).masked["off_target"] == off_target
    assert cli("cool", capture_mcool, "--ignore-diags", 0).out.count("up to date") == 3
    assert cli("check", capture_mcool).code == 0


def test_chromosomes_that_are_left_out_are_not_captured(capture_mcool, tmp_path):
    built = hicbalance.zoomify(tmp_path / "a.cool", resolutions=6000, chroms="chr1", force=True)
    assert [result.kept > 8 for result in built.values()] == [True, True]
    others = hicbalance.balance(capture_mcool, resolution=6000, chroms="chr2,chr3")
    assert kind(others) == "ordinary"
    assert others.kept > 40


@pytest.mark.parametrize("source", ["a.cool", "a.mcool", "a.hic"])
def test_a_coarse_copy_follows_the_finest_resolution(capture_mcool, monkeypatch, cli, source):
    monkeypatch.chdir(capture_mcool.parent)
    hicbalance.convert("a.cool", "a.hic", resolutions=[1000, 20_000], balance=False)
    (built,) = hicbalance.convert(source, "b.cool", resolutions=20_000, ignore_diags=0).values()
    matched = hicbalance.match(source, "m", resolutions=20_000, contacts=100_000, ignore_diags=0)
    for result in (built, matched["m/a.mcool"]["/resolutions/20000"]):
        np.testing.assert_array_equal(np.isfinite(result.weights), LOCUS[::20])
    assert cli("check", "b.cool").code == 0


@pytest.mark.parametrize("output", ["b.hic", "b.mcool"])
def test_a_region_of_a_few_bins_passes_check_and_a_finer_resolution_is_advised(
    capture_mcool, cli, output
):
    target = capture_mcool.with_name(output)
    ran = cli("convert", capture_mcool.with_name("a.cool"), "-r", "1kb,16kb,40kb", "-o", target)
    assert ran.code == 0
    assert "coarser" not in ran.err
    assert "finer resolution" in ran.err
    assert cli("check", target).code == 0
    rerun = cli("hic" if output == "b.hic" else "cool", target, "-r", "40kb,1kb")
    assert rerun.code == 0
    assert " 0 of 16 " in rerun.out


def test_the_finest_resolution_is_read_only_if_a_coarse_one_looks_enriched(tmp_path, monkeypatch):
    read = []
    judge = captures.enrichment_of

    def count_and_judge(*arguments):
        read.append(True)
        return judge(*arguments)

    monkeypatch.setattr(captures, "enrichment_of", count_and_judge)
    for name, fold in {"ordinary": 1, "capture": 200}.items():
        planted_map = enriched_map([slice(1000, 1020)], fold)
        source = write_cool(
            tmp_path / f"{name}.cool", planted_map["source"], bins=planted_map["bins"]
        )
        path = tmp_path / f"{name}.mcool"
        sizes = [10_000, 50_000, 20_000_000]
        hicbalance.convert(source, path, resolutions=sizes, balance=False)
        assert kind(hicbalance.balance(path, resolution=50_000, ignore_diags=0)) == name
        assert len(read) == (name == "capture")


def test_a_shared_mask_names_the_capture_that_is_to_blame(tmp_path, cli):
    maps = {"capture": captured(LOCUS), "whole": planted(5000)[0]}
    paths = [write_cool(tmp_path / name, matrix, SIZES) for name, matrix in maps.items()]
    assert "is a region capture, so the others lose" in cli("cool", *paths, "--shared-mask").err


@pytest.mark.slow
def test_the_report_tells_of_scattered_baits(tmp_path, cli):
    baits = planted(50_000, np.where(np.arange(BINS) % 6 == 0, 1, 0.02))[0]
    path = write_cool(tmp_path / "a.cool", baits, SIZES)
    page = tmp_path / "a.html"
    assert "scattered baits" in cli("cool", path).err
    assert cli("report", path, "-o", page).code == 0
    assert "scattered baits" in page.read_text()


def test_default_cutoffs_are_drawn_as_a_run_would_choose_them(capture_mcool):
    def legend(source):
        ax = hicbalance.plot.cutoffs(source, of="partners", ax=Figure().add_subplot())
        return " ".join(ax.get_legend_handles_labels()[1])

    assert "min_nnz=10" in legend(planted(500)[0])
    assert "min_nnz" not in legend(planted(10)[0])
    coarse = cooler.Cooler(f"{capture_mcool}::/resolutions/6000")
    assert f"min_nnz={hicbalance.balance(coarse).stats['min_nnz']}" in legend(coarse)


@pytest.mark.slow
def test_real_scattered_baits_are_named_and_not_masked(corpus):
    result = hicbalance.balance(corpus / "mouse_capture_midbrain_1kb.cool")
    assert kind(result) == "baits"
    assert result.kept > 30_000

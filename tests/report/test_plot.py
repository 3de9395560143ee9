"""What the plots draw, against cooler's own matrices."""

import io

import cooler
import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import hicbalance
from hicbalance import InputError, plot
from hicbalance._report.axes import Sheet

pytestmark = pytest.mark.filterwarnings("ignore:.*mostly noise")  # The maps here are shallow.
MASKED_GREY = (0xB9, 0xC2, 0xCC)


def image(ax):
    return ax.images[0].get_array().filled(np.nan)


def dots(ax, bins):
    """Return the value drawn for each bin, 0 where there is none."""
    values = np.zeros(bins)
    for line in ax.lines:
        if line.get_marker() == "o":
            values[np.asarray(line.get_xdata()).astype(int)] = line.get_ydata()
    return values


def lanes(ax):
    return {label.get_text() for label in ax.get_yticklabels()}


def off_diagonal(clr, balance=False):
    upper = np.triu(np.nan_to_num(clr.matrix(balance=balance)[:]), 2)
    return upper + upper.T


@pytest.mark.parametrize("balance", [False, True])
@pytest.mark.parametrize("region", ["chr2", "chr1:4,020,000-9M", ("chr2", 0, 3_050_000)])
@pytest.mark.slow
def test_a_region_is_coolers_matrix(balanced, ax, region, balance):
    plot.contact_map(balanced, balanced=balance, region=region, ax=ax)
    assert_allclose(image(ax), balanced.matrix(balance=balance).fetch(region))
    bins = balanced.bins().fetch(region)
    assert ax.get_xlim() == (bins["start"].min(), bins["end"].max())


def colour_at(ax, x, y):
    """Return the colour that is drawn at a point in the axes' coordinates."""
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    column, row = ax.transData.transform((x, y)).astype(int)
    return tuple(np.asarray(canvas.buffer_rgba())[::-1][row, column, :3])


@pytest.mark.parametrize("widths", [[1000] * 30, [500, 2500, 1200] * 10, [10] * 800])
def test_a_position_lands_on_its_bin_and_under_its_label(ax, widths):
    ends = np.cumsum(widths)
    bins = pd.DataFrame({"chrom": "a", "start": ends - widths, "end": ends})
    matrix = np.full((len(bins), len(bins)), 50.0)
    masked = np.arange(len(bins) * 6 // 10, len(bins) * 7 // 10)
    result = hicbalance.balance(matrix, bins=bins, blacklist=masked)
    start = bins["start"][masked[0]]
    end = bins["end"][masked[-1]]
    plot.contact_map(matrix, result, region=("a", ends[-1] // 3, ends[-1]), ax=ax)

    margin = (end - start) // 10
    elsewhere = 0.9 * ends[-1]
    for inside, outside in [(start + margin, start - margin), (end - margin, end + margin)]:
        assert colour_at(ax, inside, elsewhere) == MASKED_GREY
        assert colour_at(ax, elsewhere, inside) == MASKED_GREY
        assert colour_at(ax, outside, elsewhere) != MASKED_GREY
    assert ax.get_xlabel() == "a (kb)"
    for label in [*ax.get_xticklabels(), *ax.get_yticklabels()]:
        assert float(label.get_text()) * 1000 == pytest.approx(max(label.get_position()))


def test_a_map_of_several_chromosomes_counts_bins_as_the_tracks_do(balanced, ax):
    assert plot.contact_map(balanced, ax=ax).get_xlim() == (0, balanced.shape[0])


@pytest.mark.parametrize(
    ("given", "limits"),
    [
        ({"vmin": 1e-3, "vmax": 0.1}, (1e-3, 0.1)),
        ({"vmin": 1e3, "vmax": 1e4}, (1e3, 1e4)),
        ({"vmin": 1e3}, (1e3, 1e5)),
        ({"vmax": 1e-9}, (1e-11, 1e-9)),
    ],
)
def test_the_colour_scale_has_the_given_limits(balanced, ax, given, limits):
    drawn = plot.contact_map(balanced, region="chr2", ax=ax, **given).images[0]
    assert_allclose(drawn.get_clim(), limits)
    assert_allclose(drawn.colorbar.ax.get_ylim(), limits)


def test_one_limit_leaves_the_other_as_it_was(balanced, ax):
    low, _ = plot.contact_map(balanced, ax=Figure().add_subplot()).images[0].get_clim()
    assert plot.contact_map(balanced, vmax=0.5, ax=ax).images[0].get_clim() == (low, 0.5)


def test_a_given_colormap_is_used_and_masked_bins_stay_grey(balanced, ax):
    drawn = plot.contact_map(balanced, region="chr1", vmax=0.01, cmap="Blues", ax=ax).images[0]
    colours = drawn.to_rgba(drawn.get_array(), bytes=True)[..., :3]
    darkest = plt.get_cmap("Blues")(1.0, bytes=True)[:3]
    assert np.unique(colours[image(ax) > 0.01], axis=0).tolist() == [list(darkest)]
    assert np.unique(colours[np.isnan(image(ax))], axis=0).tolist() == [list(MASKED_GREY)]


@pytest.mark.parametrize("balance", [False, True])
def test_a_large_map_averages_its_kept_bins(make_cool, ax, balance):
    uri = make_cool({"a": 400, "b": 322})
    hicbalance.balance_file(uri, blacklist=[3, 6, 7, 8, 720])
    matrix = cooler.Cooler(uri).matrix(balance=balance)[:]
    padded = np.pad(matrix.astype(float), (0, 1), constant_values=np.nan)
    blocks = np.ma.masked_invalid(padded).reshape(241, 3, 241, 3).mean(axis=(1, 3))
    plot.contact_map(uri, balanced=balance, ax=ax)
    assert_allclose(image(ax), blocks.filled(np.nan))


def test_no_contacts_is_white_and_masked_is_not(balanced, ax):
    drawn = plot.contact_map(balanced, region="chr1", ax=ax).images[0]
    values = image(ax)
    colours = drawn.to_rgba(drawn.get_array())
    white = (colours == 1).all(axis=-1)
    assert white.any()
    assert_array_equal(white, values == 0)
    assert len(np.unique(colours[np.isnan(values)], axis=0)) == 1


def test_square_storage_counts_each_pixel_once(make_cool, ax):
    clr = cooler.Cooler(make_cool({"a": 30, "b": 20}, square=True))
    assert_allclose(
        image(plot.contact_map(clr, balanced=False, ax=ax)), clr.matrix(balance=False)[:]
    )
    drawn = plot.coverage(clr, ax=Figure().add_subplot())
    assert_allclose(dots(drawn, 50), off_diagonal(clr).sum(axis=0))


@pytest.mark.parametrize("name", ["weight", "ice"])
def test_the_cutoffs_separate_the_bins_that_cooler_keeps_and_masks(balanced, ax, name):
    plot.coverage(balanced, name=name, ax=ax)
    sums = off_diagonal(balanced).sum(axis=0)
    assert_allclose(dots(ax, len(sums)), sums)
    (count,) = (line for line in ax.lines if "min_count=700" in line.get_label())
    (mad,) = (lines for lines in ax.collections if "mad_max=5" in lines.get_label())
    limits = np.concatenate([np.full(int(hi - lo), y) for (lo, y), (hi, _) in mad.get_segments()])
    below = sums < np.maximum(limits, count.get_ydata()[0])
    assert_array_equal(below, balanced.bins()["ice"][:].isna())


@pytest.mark.parametrize("options", [{"cis_only": True}, {"chroms": "chr1,chr3"}])
def test_coverage_leaves_out_what_the_filters_did(balanced, ax, options):
    chrom = balanced.bins()["chrom"][:].to_numpy(str)
    chosen = np.isin(chrom, ["chr1", "chr3"])
    seen = np.outer(chosen, chosen) if "chroms" in options else chrom[:, None] == chrom
    plot.coverage(balanced, hicbalance.balance(balanced, **options), ax=ax)
    assert_allclose(dots(ax, len(chrom)), (off_diagonal(balanced) * seen).sum(axis=0))


def test_balanced_coverage_is_coolers_row_sums(balanced, ax):
    plot.coverage(balanced, name="ice", balanced=True, ax=ax)
    sums = off_diagonal(balanced, "ice").sum(axis=0)
    assert_allclose(dots(ax, len(sums)), sums)


@pytest.mark.parametrize("of", ["contacts", "partners"])
def test_a_histogram_holds_every_occupied_bin(balanced, ax, of):
    matrix = off_diagonal(balanced)
    values = (matrix if of == "contacts" else matrix > 0).sum(axis=0)
    values = values[values > 0]
    top, edges, _ = plot.cutoffs(balanced, of=of, ax=ax).patches[-1].get_data()
    below = np.cumsum(top)
    assert below[-1] == pytest.approx(len(values))
    assert (below >= (values + 1 <= edges[1:, None]).sum(axis=1) - 1e-6).all()
    assert (below <= (values <= edges[1:, None]).sum(axis=1) + 1e-6).all()


@pytest.mark.parametrize("name", ["weight", "ice"])
def test_reasons_are_read_or_worked_out(balanced, ax, name):
    sums = off_diagonal(balanced).sum(axis=0)
    masked = balanced.bins()["ice"][:].isna().to_numpy()
    expected = {
        "no contacts": sums == 0,
        "low count": (sums > 0) & (sums < 700),
        "low coverage": masked & (sums >= 700),
    }
    expected = {label: bins for label, bins in expected.items() if bins.any()}
    plot.masked_bins(balanced, name=name, ax=ax)
    assert lanes(ax) == {f"{label} ({bins.sum()})" for label, bins in expected.items()}
    for bars in filter(lambda patch: patch.get_gid(), ax.patches):
        top, edges, base = bars.get_data()
        assert_array_equal(
            top > base, np.logical_or.reduceat(expected[bars.get_gid()], edges[:-1].astype(int))
        )


def test_a_bare_divisive_column_is_divided_by(make_cool, ax):
    uri = make_cool({"a": 60})
    weights = hicbalance.balance(uri, blacklist=[5, 6]).weights
    with h5py.File(uri, "r+") as file:
        file["bins/KR"] = 1 / weights
    plot.contact_map(uri, name="KR", ax=ax)
    assert_allclose(image(ax), cooler.Cooler(uri).matrix(balance="KR")[:])
    assert lanes(plot.masked_bins(uri, name="KR", ax=Figure().add_subplot())) == {
        "unknown reason (2)"
    }


def test_a_result_and_its_stored_column_draw_alike(balanced):
    result = hicbalance.balance(balanced, min_count=700)
    for source in (result, balanced.uri):
        drawn = dots(plot.weights(source, ax=Figure().add_subplot()), len(result.weights))
        assert_allclose(drawn, balanced.bins()["weight"][:].fillna(0))
        curve = plot.convergence(source, ax=Figure().add_subplot()).lines[0].get_ydata()
        assert_allclose(curve, [step.error for step in result.history])


def test_leaving_out_hidden_dots_keeps_a_lone_outlier(make_cool, ax):
    uri = make_cool({"a": 30_000}, contacts=1)
    weights = np.random.default_rng(0).uniform(1, 1.01, 30_000)
    weights[12_345] = 50
    with h5py.File(uri, "r+") as file:
        file["bins/weight"] = weights
    drawn = dots(plot.weights(uri, ax=ax), 30_000)
    assert drawn[12_345] == 50
    assert np.count_nonzero(drawn) < 3000


@pytest.mark.slow
def test_names_are_no_formulas_and_do_not_overlap(make_cool, ax):
    names = [r"$\nonsense{$", *(f"scaffold_{k}" for k in range(2000))]
    uri = make_cool(dict(zip(names, [900] + [40] * 30 + [1] * 1970, strict=True)), contacts=5)
    plot.coverage(uri, ax=ax).figure.savefig(io.BytesIO())
    labels = ax.get_xticklabels()
    assert labels[0].get_text() == names[0]
    assert len(labels) > 1
    boxes = [label.get_window_extent() for label in labels]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_without_axes_a_figure_is_made_from_an_open_file(balanced):
    with h5py.File(balanced.filename) as file:
        ax = plot.contact_map(cooler.Cooler(file["resolutions/500000"]))
    assert ax.figure is plt.gcf()
    ax.figure.savefig(io.BytesIO())
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda clr: plot.contact_map(clr, name="none"), "no column 'none'"),
        (lambda clr: plot.contact_map(clr, region="chr9"), "no chromosome 'chr9'"),
        (lambda clr: plot.contact_map(clr, region="chr1:9-x"), "is not a region"),
        (lambda clr: plot.contact_map(clr, region="chr1:90M-91M"), "no bin lies in"),
        (lambda clr: plot.contact_map(clr, hicbalance.balance(np.ones((30, 30)))), "801 bins"),
        (lambda clr: plot.coverage(hicbalance.balance(clr)), "holds no pixels"),
        (lambda clr: plot.contact_map(clr, vmin=-4), "vmin must be a number above 0"),
        (lambda clr: plot.contact_map(clr, vmax=np.nan), "vmax must be a number above 0"),
        (lambda clr: plot.contact_map(clr, vmin=2, vmax=1), "vmin=2 must be below vmax=1"),
        (lambda clr: plot.contact_map(clr, cmap="redd"), "cmap must be .* not 'redd'"),
        (lambda clr: plot.cutoffs(clr, of="reads"), "'contacts' or 'partners'"),
        (lambda clr: plot.weights(clr.filename), "names 3 matrices"),
        (
            lambda clr: plot.weights(np.ones(3)),
            "must be a path, a Cooler, a pixel table or a matrix",
        ),
    ],
)
def test_bad_arguments_are_named_and_leave_no_figure(balanced, call, message):
    with pytest.raises(InputError, match=message):
        call(balanced)
    assert not plt.get_fignums()


def test_the_mad_cutoff_follows_the_targets(make_cool, ax):
    uri = make_cool({"a": 90})
    hicbalance.balance_file(uri, targets=np.repeat([1.0, 1.5], 45))
    plot.coverage(uri, ax=ax)
    heights = [segment[0, 1] for segment in ax.collections[0].get_segments()]
    assert heights[-1] / heights[0] == pytest.approx(1.5)


def test_the_reports_quick_colour_bar_looks_like_matplotlibs(balanced):
    bars = []
    for kind in (Figure, Sheet):
        figure = kind(figsize=(5, 4), dpi=150)
        ax = figure.add_axes((0.1, 0.15, 0.6, 0.75))
        plot.contact_map(balanced, ax=ax)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        dots = np.asarray(canvas.buffer_rgba())[::-1, :, :3].astype(int)
        box = ax.bbox
        rows = slice(int(box.y0) + 3, int(box.y1) - 3)
        left = box.x1 + 0.025 * box.width
        colours, ticks = (dots[rows, int(left + k * box.width)] for k in (0.017, 0.041))
        bars.append((colours, np.flatnonzero(ticks.max(axis=1) < 128)))
    (theirs, their_ticks), (ours, our_ticks) = bars
    assert np.abs(theirs - ours).max() <= 6
    apart = np.abs(their_ticks[:, None] - our_ticks)
    assert len(our_ticks) > 1
    assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) <= 2

"""Several inputs at once: their contigs, assemblies and resolutions, and what each costs."""

import tracemalloc
from pathlib import Path

import cooler
import psutil
import pytest
from pairs_files import LENGTHS, header, pair, pixels_of, write_sizes

import hicbalance
from hicbalance import HicBalanceWarning, InputError
from hicbalance._formats.pairs.source import PairsSource

pytestmark = pytest.mark.usefixtures("folder")
ROWS = pair() + pair("chr1", 95_000, "chr2", 5) + pair("chr2", 5, "chr2", 64_321)
ONCE = {(0, 2): 1, (9, 10): 1, (10, 16): 1}
TWICE = dict.fromkeys(ONCE, 2)


def made(name, lengths=LENGTHS, sizes=10_000, rows=ROWS, assembly=None):
    """Write a pairs file, and make a map of it if the name is a map's."""
    top = header(lengths) + (f"#genome_assembly: {assembly}\n" if assembly else "")
    if name.endswith(".pairs"):
        Path(name).write_text(top + rows)
    else:
        Path("draft").write_text(top + rows)
        hicbalance.convert("draft", name, resolutions=sizes, balance=False)
    return name


def summed(*paths, output="o.cool", **options):
    options = {"resolutions": 10_000, "balance": False, "force": True} | options
    hicbalance.convert(paths, output, **options)


def assembly_of(path):
    if path.endswith(".hic"):
        return Path(path).read_bytes()[16:].split(b"\0")[0].decode()
    group = "::/resolutions/10000" if path.endswith(".mcool") else ""
    return cooler.Cooler(path + group).info["genome-assembly"]


@pytest.mark.parametrize("first", ["a.pairs", "a.cool"])
@pytest.mark.parametrize("second", ["b.pairs", "b.cool", "b.hic"])
def test_contigs_take_the_first_inputs_order(first, second):
    summed(made(first), made(second, dict(reversed(LENGTHS.items())), 5000))
    assert pixels_of("o.cool") == TWICE


@pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
@pytest.mark.parametrize("suffix", [".pairs", ".cool"])
def test_an_extra_contig_is_named_with_a_way_out_that_works(suffix):
    more = {"chrM": 900} | LENGTHS
    a = made("a" + suffix)
    b = made("b" + suffix, more, rows=ROWS + pair("chrM", 5))
    with pytest.raises(InputError, match=f"has 'chrM', unlike a{suffix}. .* chromsizes"):
        summed(a, b)
    with pytest.raises(InputError, match="lacks 'chrM'"):
        summed(b, a)
    summed(a, b, chromsizes="sizes")
    assert pixels_of("o.cool") == TWICE
    write_sizes(LENGTHS | more)
    summed(a, b, chromsizes="sizes")
    assert pixels_of("o.cool") == TWICE | {(2, 17): 1}
    with pytest.raises(InputError, match=r"not on the assembly .*70,000.*64,321"):
        summed(a, made("c" + suffix, LENGTHS | {"chr2": 70_000}))


def test_the_assembly_is_named_in_every_output(cli):
    a = made("a.pairs")
    b = made("b.cool", assembly="old")
    for words, outputs in (
        (("convert", a, "-o", "1.cool", "-o", "1.hic"), ("1.cool", "1.hic")),
        (("convert", a, b, "-o", "2.mcool"), ("2.mcool",)),
        (("zoomify", b, "-o", "3.mcool"), ("3.mcool",)),
        (("hic", made("c.hic"), "-o", "4.mcool"), ("4.mcool",)),
        (("match", a, b, "-o", "m", "--format=hic,mcool,pairs"), ("m/a.hic", "m/b.mcool")),
    ):
        assert cli(*words, "-r10kb", "--no-balance", "--assembly=hg38").code == 0
        assert {assembly_of(path) for path in outputs} == {"hg38"}
    assert cli("hic", "c.hic", "--assembly=hg38").code == 2
    assert "--assembly takes" in cli("convert", a, "-o", "5.cool", "--assembly=").err


def test_assemblies_are_not_mixed_in_silence():
    a = made("a.pairs", assembly="hg19")
    b = made("b.pairs", assembly="hg38")
    with pytest.raises(InputError, match=r"'hg38', and a\.pairs names 'hg19'"):
        summed(a, b)
    summed(a, b, assembly="mine")
    assert assembly_of("o.cool") == "mine"
    summed(made("c.pairs", assembly="unknown"), a, made("d.pairs", assembly="HG19"))
    assert assembly_of("o.cool") == "hg19"
    with pytest.warns(HicBalanceWarning, match="names the assembly 'y'"):
        summed(made("x.cool", assembly="x"), made("y.cool", assembly="y"))


def test_a_sum_has_the_resolutions_that_all_can_give_and_names_the_others():
    maps = [made(f"{size}.cool", sizes=size) for size in (5000, 10_000, 20_000)]
    with pytest.warns(HicBalanceWarning, match=r"resolutions 5000, 10000: 10000\.cool cannot"):
        summed(*maps, resolutions=None)
    assert cooler.Cooler("o.cool").binsize == 20_000
    summed(made("all.mcool", sizes="5kb,10kb,20kb"), maps[0], output="o.mcool", resolutions=None)
    assert len(cooler.fileops.list_coolers("o.mcool")) == 3
    assert pixels_of("o.mcool", "resolutions/10000") == TWICE


@pytest.mark.parametrize("job", [hicbalance.convert, hicbalance.match])
def test_a_further_pairs_file_costs_no_open_file_and_no_memory_for_each_bin(job, monkeypatch):
    bins = 200_000
    add_to = PairsSource.add_to
    held = []
    open_pairs_files = []

    def watched(*arguments):
        held.append(tracemalloc.get_traced_memory()[0])
        open_pairs_files.append(
            sum(f.path.endswith(".pairs") for f in psutil.Process().open_files())
        )
        return add_to(*arguments)

    monkeypatch.setattr(PairsSource, "add_to", watched)
    # Room that is reserved and never written would be traced as if it were used.
    monkeypatch.setattr("hicbalance._contacts.budget.spare_bytes", lambda _: 0)
    paths = [made(f"{k}.pairs", {"chr1": 1000 * bins}, rows=pair()) for k in range(6)]
    tracemalloc.start()
    try:
        job(paths, "out", resolutions=1000, balance=False)
    finally:
        tracemalloc.stop()
    assert open_pairs_files == [0] * 6
    assert held[-1] - held[2] < 8 * bins


def test_a_pairs_file_that_changes_while_it_waits_is_refused(monkeypatch):
    add_to = PairsSource.add_to

    def late(*arguments):
        made("a.pairs", assembly="longer")
        return add_to(*arguments)

    monkeypatch.setattr(PairsSource, "add_to", late)
    with pytest.raises(InputError, match="has changed"):
        summed(made("a.pairs"))

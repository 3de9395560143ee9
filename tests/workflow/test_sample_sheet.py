"""Reading the config and the sheet, without the cost of starting Snakemake."""

import re
import shutil
from types import SimpleNamespace

import pytest
from snakemake.exceptions import WorkflowError

from hicbalance._formats.pairs.formats import NAMES
from hicbalance._jobs.request import make_request

CLEAN = "sample,path,cis_only,mad_max\n007,a.cool,true,4.5\nNA,b.cool,false,5\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\t\t\r"),
        CLEAN.replace(",", ";").replace("4.5", "4,5").replace("true", "TRUE"),
        CLEAN.replace(",", " \xa0 "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n,---,-,-\n", 1),
        re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
        "Each sample and its path,,\n\n" + CLEAN.replace("\n", "\n,,,\n# a remark\n"),
        'Path,Mad max,Notes,Sample,CIS-ONLY\na.cool,4.50,"x,\ny",007,Yes\nb.cool,5.0,,NA,NA',
    ],
)
def test_a_sheet_as_it_is_saved_or_typed(load, text):
    found = {name: (*sample.files, sample.balance_flags) for name, sample in load(text).items()}
    assert found == {
        "007": ("a.cool", ["--cis-only", "--mad-max=4.5"]),
        "NA": ("b.cool", ["--mad-max=5"]),
    }


def test_a_row_overrides_the_config_or_drops_its_value(load):
    samples = load(
        "sample,path,cis_only,resolutions,blacklist,chroms,mem_mb\n"
        "plain,a.mcool\n"
        'own,a.mcool::/cells/x,no,"1e+05,50000",b.bed,1; X,900\n'
        "bare,a.mcool,,none,None\n",
        cis_only=True,
        rtol="1e-6",  # YAML takes this for text.
        resolutions=[1000],
        blacklist="a.bed",
    )
    plain, own, bare = samples.values()
    assert plain.balance_flags == ["--cis-only", "--rtol=1e-06"]
    assert plain.resolutions == [1000]
    assert own.balance_flags == ["--chroms=1,X", "--rtol=1e-06"]
    assert own.resolutions == [50_000, 100_000]
    assert plain.option_files == {"blacklist": "a.bed"}
    assert own.option_files == {"blacklist": "b.bed"}
    assert plain.mem_mb == 4000
    assert own.mem_mb == 900
    assert own.input_uris(["b"]) == ["b::/cells/x"]
    assert bare.option_files == {}
    assert bare.is_ready
    assert not plain.is_ready


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,file\na,a.cool", "no row names the columns 'sample' and 'path'"),
        ("sample,path\n", "lists no sample"),
        ("sample,path\na,", "line 2: 'path' is a required"),
        (
            "sample,path\na,a.cool\n\nA,b.cool",
            "line 4: the samples 'a' and 'A' differ only in case",
        ),
        ("sample,path\na,a.pairs\na,./a.pairs", "line 3: the sample 'a' has ./a.pairs twice"),
        ("sample,path,tol\na,a.hic,1\na,b.hic", "line 3: the rows of the sample 'a' differ in tol"),
        ("sample,path,min_mapq\na,a.cool\na,b.txt,0\na,c.txt", "'a' differ in min_mapq"),
        ("sample,path,field\na,a.cool,count\na,b.cool,count", "field is not for a sum"),
        ("sample,path,columns\na,a.txt,1 2 3", "columns: [1, 2, 3] is too short"),
        ("sample,path,match_depth\na,a.cool,yes", "match_depth needs a name in the column"),
        ("sample,path,match_seed\na,a.cool,0", "match_seed needs match_depth"),
        ("sample,path,group,match_depth,shared_mask\na,a.cool,g,1,0", "needs shared_mask, pooled"),
        ("sample,path,group,match_depth,field\na,a.cool,g,1,count", "exclude each other"),
        ("sample,path\n../a,a.cool", "sample: '../a' is not a file name"),
        ("sample,path\n<a>,a.cool", "sample: '<a>' is not a file name"),
        ("sample,path,mad_mx\na,a.cool,3", "looks like 'mad_max' misspelt"),
        ("sample,path,tol,Tol\na,a.cool,1,2", "two columns are named 'tol'"),
        ("sample,path,resolutions\na,a.cool,1000,5000", "4 cells under 3"),
        ("sample path min_nnz mad_max\na a.cool 3", "3 cells under 4"),
        ('sample,path,notes\na,a.cool,"deep\nb,b.cool,', "line 2: a quote is not closed"),
        ("sample;path;resolutions\na;a.cool;2,500", "'2,500' can be read in two ways"),
        ("sample;path;resolutions\na;a.cool;5,000 10,000", "'5,000 10,000' can be read in two"),
        ("sample;path;min_count\na;a.cool;1.000", "'1.000' can be read in two ways"),
        ("sample,path,resolutions\na,a.cool,10x", "resolutions: '10x' is neither a bin size"),
        ("sample,path,field\na,a.hic,count", "field is not for a .hic file"),
        ("sample,path,base_uri\na,a.HIC,b.cool", "base_uri is not for a .hic file"),
        ("sample,path,field\na,a.cool,score", "balancing needs the counts"),
        ("sample,path\na,a.hic::1000", "only a cooler takes ::1000"),
        ("sample,path\na,a.scool", "a.scool holds cells, and a row is one sample"),
        ("sample,path\na,a.matrix.gz", "needs its _abs.bed file in the column 'bins'"),
        ("sample,path,bins\na,a.cool,a.bed", "bins is for a HiC-Pro matrix"),
        ("sample,path,prior,method\na,a.cool,b.cool,vc", "prior needs method: shrink"),
        ("sample,path,targets_column\na,a.cool,4", "targets_column needs targets"),
        ("sample,path,pooled\na,a.cool,yes", "pooled needs a name in the column 'group'"),
        ("sample,path,group,pooled\na,a.cool,../g,yes", "group: '../g' is not a file name"),
        ("sample,path,pooled,shared_mask\na,a.cool,1,1", "exclude each other"),
        ("sample,path,cis_only\na,a.cool,maybe", "cis_only: 'maybe' is not of type 'boolean'"),
        ("sample,path,min_nnz\na,a.cool,-1", "min_nnz: -1 is less than"),
        ("sample,path,cis_only,trans_only\na,a.cool,1,1", "exclude each other"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_sheet_is_refused_with_the_cause(load, text, cause):
    with pytest.raises(WorkflowError, match=re.escape(cause)):
        load(text)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"resolution": [1000]}, "Did you mean 'resolutions'?"),
        ({"resolutions": [10, 0]}, "resolutions: 0 is less than"),
        ({"mad_max": [1]}, "mad_max: [1] is not of type"),
        ({"samples": "absent.tsv"}, "absent.tsv: cannot be read"),
    ],
)
def test_a_faulty_config_is_refused_with_the_cause(load, config, cause):
    with pytest.raises(WorkflowError, match=re.escape(cause)):
        load(CLEAN, **config)


@pytest.mark.parametrize(
    "row", ["5' end;a.cool", "a, b;a.cool", "a;Bo's.cool", "a;a.cool;Bo's.bed"]
)
def test_what_a_job_script_would_misquote_runs_only_locally(lib, load, row):
    samples = load(f"sample;path;blacklist\n{row}\n$(a) b;c d.cool")
    odd, safe = samples

    def inputs(name, on_cluster):
        workflow = SimpleNamespace(non_local_exec=on_cluster)
        return lib["sample_inputs"](samples, workflow)(SimpleNamespace(sample=name))

    assert inputs(odd, on_cluster=False)["map"].endswith(f"/{odd}.mcool")
    assert inputs(safe, on_cluster=True)["map"].endswith(f"/{safe}.mcool")
    with pytest.raises(WorkflowError, match="cannot submit"):
        inputs(odd, on_cluster=True)


def test_zoomify_gets_its_flags(load):
    samples = load(
        "sample,path,resolutions,field,base_uri\n"
        "a,a.cool,4dn 500 10000n,count score:dtype=float\n"
        "b,b.mcool,,,c.mcool::/resolutions/300\n"
    )
    flags = "-r500 -r10000N -r4DN --field=count --field=score:dtype=float"
    assert samples["a"].build_flags == flags.split()
    assert samples["b"].base.file == "c.mcool"
    assert not samples["b"].is_ready
    assert samples["b"].base_flags(["moved"]) == ["--base-uri=moved::/resolutions/300"]


def test_rows_with_one_name_are_one_sample_wherever_they_stand(load):
    samples = load("sample,path\n\xe9,a.scool::/cells/1\nb,b.hic\ne\u0301,a.scool::/cells/2")
    assert list(samples) == ["\xe9", "b"]
    assert samples["\xe9"].input_uris("xy") == ["x::/cells/1", "y::/cells/2"]


def test_the_settings_for_pairs_files_reach_no_map(load, sample, tmp_path, caplog):
    odd = shutil.copyfile(sample, tmp_path / "a.h5")
    rows = f"sample,path,min_mapq\na,a.hic,30\nb,{odd}\nc,c.cool\nc,c.txt,0\nd,d.txt,none"
    a, b, c, d = load(rows, chromsizes="sizes", columns="1,2,4,5", min_mapq=9).values()
    assert a.convert_files == {}
    assert a.pairs_flags == []
    assert b.convert_files == {}
    assert b.pairs_flags == []
    assert "line 2: these set nothing for a map: min_mapq" in caplog.text
    assert c.files == ["c.cool", "c.txt"]
    assert c.convert_files == {"chromsizes": "sizes"}
    assert c.pairs_flags == ["--columns=1,2,4,5", "--min-mapq=0"]
    assert d.pairs_flags == ["--columns=1,2,4,5"]


@pytest.mark.parametrize("name", NAMES)
def test_format_and_keep_reach_pairs_files_and_assembly_reaches_all(load, name):
    rows = f"sample,path,format\na,a.txt,{name.upper()}\nb,b.mcool"
    a, b = load(rows, keep="duplicate,same-fragment", assembly="hg38").values()
    assert set(a.pairs_flags) == {f"--format={name}", "--keep=duplicate,same-fragment"}
    assert a.build_flags == b.build_flags == ["--assembly=hg38"]
    assert b.pairs_flags == []
    assert b.balance_flags == []
    assert not b.is_ready


@pytest.mark.parametrize(
    ("resolutions", "built"),
    [("10000 25000", ["-r5000"]), ("4DN", ["-r1000"]), ("6000B 4000N", ["-r2000"]), ("N 50", [])],
)
def test_a_matched_sample_is_built_at_the_size_that_divides_all(load, resolutions, built):
    rows = "sample,path,group\na,a.hic,g"
    (sample,) = load(rows, match_depth=True, resolutions=resolutions).values()
    assert sample.build_flags == built
    assert set(sample.match_flags) == {f"-r{term}" for term in resolutions.split()}


def test_a_prior_is_an_input_unless_it_is_the_pool(load):
    rows = "sample,path,prior,group\na,a.cool,deep.scool::/cells/x\nb,b.cool,Pooled,g"
    a, b = load(rows, method="shrink").values()
    assert a.option_files == {"prior": "deep.scool"}
    assert a.group_setting is None
    assert a.option_file_flags({"prior": "moved"}) == ["--prior=moved::/cells/x"]
    assert b.option_files == {}
    assert b.balance_flags == ["--method=shrink", "--prior=pooled"]


@pytest.mark.parametrize(
    ("config", "row", "meant"),
    [
        ({}, {}, {"method": "auto"}),
        ({"preset": "cooler"}, {}, {"preset": "cooler"}),
        ({"method": "shrink"}, {"preset": "cooler"}, {"preset": "cooler"}),
        ({"method": "auto"}, {"preset": "Juicer"}, {"preset": "juicer"}),
        ({"method": "shrink"}, {"preset": "juicer"}, {"preset": "juicer", "method": "shrink"}),
        ({"preset": "hicpro", "mad_max": 4}, {}, {"preset": "hicpro", "mad_max": 4}),
        ({"preset": "hicpro", "mad_max": 4}, {"preset": "none"}, {"mad_max": 4}),
        ({"preset": "juicer"}, {"cis_only": "no"}, {"preset": "juicer", "cis_only": False}),
        (
            {"preset": "hicpro", "mad_max": 4},
            {"preset": "juicer", "min_nnz": "3", "trans_only": "yes"},
            {"preset": "juicer", "min_nnz": 3, "trans_only": True},
        ),
    ],
)
def test_a_preset_yields_to_the_settings_beside_it(load, config, row, meant):
    cells = {"sample": "a", "path": "a.hic"} | row
    (sample,) = load(f"{','.join(cells)}\n{','.join(cells.values())}", **config).values()
    ours = vars(make_request(**sample.options).options)
    theirs = vars(make_request(**meant).options)
    assert ours | {"preset": ""} == theirs | {"preset": ""}


def test_a_group_is_balanced_together_only_with_an_option_that_asks(lib, load, caplog):
    rows = "sample,path,group,pooled\nb,b.cool,\xe9,1\nc,c.cool,wt\na,a.cool,e\u0301,1\ne,e.cool"
    assert lib["find_groups"](load(rows)) == {"\xe9": ["a", "b"]}
    assert "balanced apart: wt" in caplog.text


def test_samples_that_are_balanced_apart_are_compared_within_their_group(lib, load):
    header = "sample,path,group,pooled,Condition"
    rows = ["a,a.cool,t,1", "b,b.cool,t,1", "c,c.cool,x/y,,None", "d,d.cool,x/y,,24", "e,e.cool,z"]
    samples = load("\n".join([header, *rows, "f,f.cool,,,wt", "g,g.cool"]))
    pages = lib["find_comparisons"](samples, lib["find_groups"](samples))
    assert pages == {"groups/x_y": ["c", "d"], "comparison/samples": ["f", "g"]}
    flags = lib["condition_flags"](samples, "cdg")
    assert flags == ["--condition", "c", "None", "--condition", "d", "24"]
    assert samples["c"].balance_flags == []


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,a.cool,g,1", "'a' is alone"),
        ("a,a.cool,g,1\nb,b.cool,g", "'a' and 'b' differ in pooled"),
        ("a,a.cool,g,1,3\nb,b.cool,g,1,4", "'a' and 'b' differ in mad_max"),
        ("a,a.cool,g,1\nb,b.cool,G,1", "differ only in case"),
        ("a,a.cool,g,1,,1\nb,b.cool,g,1", "differ in write_hic"),
        ("a,a.cool,g,,,,1,10\nb,b.cool,g,,,,1,20", "differ in resolutions"),
    ],
)
def test_a_faulty_group_is_refused_with_the_cause(lib, load, rows, cause):
    header = "sample,path,group,pooled,mad_max,write_hic,match_depth,resolutions"
    with pytest.raises(WorkflowError, match=cause):
        lib["find_groups"](load(f"{header}\n{rows}"))

"""Reading the config and the sheet, without the cost of starting Snakemake."""

import re
import runpy
from dataclasses import fields
from pathlib import Path

import pytest
import yaml
from snakemake.exceptions import WorkflowError

from hicbalance._hic.options import Options

WORKFLOWS = Path(__file__).parents[2] / "workflows"
SCHEMAS = [WORKFLOWS / "schemas" / f"{name}.schema.yaml" for name in ("config", "samples")]
CLEAN = "sample,path,cis_only,mad_max\n007,a.cool,true,4.5\nNA,b.cool,false,5\n"


@pytest.fixture
def names():
    """What the Snakefile's includes define."""
    sheet = runpy.run_path(str(WORKFLOWS / "lib" / "sheet.py"))
    return runpy.run_path(str(WORKFLOWS / "lib" / "samples.py"), sheet)


@pytest.fixture
def load(names, tmp_path):
    def read(text, **config):
        sheet = tmp_path / "sheet"
        sheet.write_bytes(text if isinstance(text, bytes) else text.encode())
        return names["load_samples"]({"samples": str(sheet), **config}, *SCHEMAS)

    return read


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
    found = {name: (sample.file, sample.flags) for name, sample in load(text).items()}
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
    assert (plain.flags, plain.resolutions) == (["--cis-only", "--rtol=1e-06"], [1000])
    assert (own.flags, own.resolutions) == (["--chroms=1,X", "--rtol=1e-06"], [50_000, 100_000])
    assert (plain.regions, own.regions) == ({"blacklist": "a.bed"}, {"blacklist": "b.bed"})
    assert (plain.mem_mb, own.mem_mb, own.file, own.group) == (4000, 900, "a.mcool", "/cells/x")
    assert (bare.regions, bare.is_ready, plain.is_ready) == ({}, True, False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,file\na,a.cool", "no row names the columns 'sample' and 'path'"),
        ("sample,path\n", "lists no sample"),
        ("sample,path\na,", "line 2: 'path' is a required"),
        ("sample,path\na,a.cool\n\nA,b.cool", "line 4: the sample 'A' is listed twice"),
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
        ("sample,path,resolutions\na,a.cool,10kb", "resolutions: '10kb' is not of type 'integer'"),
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
def test_what_a_job_script_would_misquote_runs_only_locally(names, load, row):
    samples = load(f"sample;path;blacklist\n{row}\n$(a) b;c d.cool")
    odd, safe = samples
    assert names["submittable"](samples, odd, on_cluster=False) is samples[odd]
    assert names["submittable"](samples, safe, on_cluster=True) is samples[safe]
    with pytest.raises(WorkflowError, match="cannot submit"):
        names["submittable"](samples, odd, on_cluster=True)


def test_the_schema_has_the_commands_options_with_their_limits():
    specs = yaml.safe_load(SCHEMAS[0].read_text())["properties"]
    declared = {item.name: item.metadata["spec"] for item in fields(Options)}
    assert set(specs) - set(declared) == {"samples", "resolutions", "threads", "mem_mb"}
    for name, (kind, _, least, most) in declared.items():
        kinds = {bool: ["boolean"], int: ["integer"], float: ["number"]}
        assert specs[name]["type"] in kinds.get(kind, ["string", "array"])
        assert (specs[name].get("minimum", 0), specs[name].get("maximum", 1e18)) == (least, most)

"""The workflow takes the options that the commands take, and means the same by them."""

import re
import runpy
import shutil
from pathlib import Path

import cooler
import numpy as np
import pytest
import yaml
from snakemake.exceptions import WorkflowError

from hicbalance._balance.options import Options, declared
from hicbalance._balance.zoom import expand
from hicbalance._cli.main import cli as commands
from hicbalance._errors import OptionError
from hicbalance._jobs.request import PAIRS_OPTIONS, make_request

ROOT = Path(__file__).parents[2]
SCHEMAS = [ROOT / f"workflows/schemas/{name}.schema.yaml" for name in ("config", "samples")]
ONE_MAP = "sample,path,group\na,a.mcool,g"


def test_the_schema_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "write_schema.py"))
    assert script["TARGET"].read_text() == script["text"](), "run python scripts/write_schema.py"


def test_every_flag_is_a_setting_or_is_left_out_for_a_reason():
    settings = {key for path in SCHEMAS for key in yaml.safe_load(path.read_text())["properties"]}
    used = ("cool", "zoomify", "hic", "hicpro", "convert", "match")
    flags = {option.name for name in used for option in commands.get_command(None, name).params}
    renamed = {"fields": "field", "base_uris": "base_uri"}
    renamed |= {"contacts": "match_contacts", "seed": "match_seed"}
    flags = {renamed.get(name, name) for name in flags}
    left_out = {
        "a row is one sample, and never several cells": "cells",
        "the rules set them": "addresses uri output json report force only balance tmpdir",
        "threads and mem_mb stand for them": "nproc n memory chunksize scheduler",
        "every result has a converged column `weight`": "name convergence_policy",
        "they make no .mcool": "dry_run stdout check fill iced",
        "they are for cooler's scripts": "balance_args legacy",
        "they change only the log": "quiet verbose debug",
    }
    assert flags - settings == {name for text in left_out.values() for name in text.split()}
    own = {"samples", "sample", "group", "threads", "mem_mb", "write_hic", "match_depth"}
    assert settings - flags == own


def test_the_settings_for_pairs_files_are_those_of_the_command(lib):
    assert set(lib["PAIRS_SETTINGS"]) == set(PAIRS_OPTIONS)


def values_to_try(spec):
    if spec.choices:
        return [*spec.choices, "nonsense"]
    if spec.kind in (int, float):
        return [spec.least - 1, spec.least, spec.least + 0.25, spec.most, 2 * spec.most]
    return [True] if spec.kind is bool else []


@pytest.mark.parametrize("name", declared(Options))
def test_a_balancing_option_takes_the_values_that_the_command_takes(lib, name):
    schema = yaml.safe_load(SCHEMAS[0].read_text())
    assert name in schema["properties"]
    for value in values_to_try(declared(Options)[name].metadata["spec"]):
        config = {"samples": "sheet.tsv", name: value}
        try:
            make_request(**{name: value})
        except OptionError:
            with pytest.raises(WorkflowError, match=name):
                lib["checked_settings"]("config", config, schema)
        else:
            assert lib["checked_settings"]("config", config, schema) == config


def sizes_made_by_the_command(terms):
    return expand(terms, 1000, 10**10, pytest.fail)


@pytest.mark.parametrize(
    "text",
    [
        *("100000", "100kb", "100K", "100 kb", "1Mb", "2.5mbp", "1.500kb", "500bp", "5000.0"),
        *("B", "n", "4dn", "1000b", "10kN", "1kbb", "5000,10kb,1MbN"),
    ],
)
def test_resolutions_are_read_as_the_command_reads_them(load, text):
    expected = sizes_made_by_the_command(text.split(","))
    (from_config,) = load(ONE_MAP, resolutions=text.split(",")).values()
    (from_cell,) = load(f"sample\tpath\tresolutions\na\ta.mcool\t{text}").values()
    assert from_cell.build_flags == from_config.build_flags
    terms = [flag.removeprefix("-r") for flag in from_cell.build_flags]
    assert sizes_made_by_the_command(terms) == expected


@pytest.mark.parametrize("text", ["0", "0kb", "0N", "kb", "1.5", "0.5bp", "5.000", "1gb", "10x"])
def test_resolutions_that_the_command_refuses_are_refused_before_any_job(load, text):
    with pytest.raises(OptionError):
        sizes_made_by_the_command([text])
    with pytest.raises(WorkflowError, match="config: resolutions: "):
        load(ONE_MAP, resolutions=[text])


def test_a_group_may_spell_one_resolution_in_two_ways(lib, load):
    rows = "sample,path,group,resolutions\na,a.hic,g,10kb 25kb\nb,b.hic,g,25000 10000"
    samples = load(rows, match_depth=True)
    assert lib["find_groups"](samples) == {"g": ["a", "b"]}
    assert samples["a"].build_flags == ["-r5000"]


@pytest.mark.parametrize("option", ["include", "blacklist"])
@pytest.mark.parametrize("regions", ["chr1:0-9M", "chr1:1,000,000-9.5M chr2", ["chr2", "chr3:1M-"]])
def test_regions_reach_the_command(load, cli, sample, option, regions):
    (loaded,) = load(ONE_MAP, **{option: regions}).values()
    assert loaded.option_files == {}
    typed = regions if isinstance(regions, str) else " ".join(regions)
    assert cli("cool", sample, "-r", "500kb", *loaded.balance_flags).code == 0
    assert cli("cool", sample, "-r", "500kb", f"--{option}={typed}", "--name", "typed").code == 0
    bins = cooler.Cooler(f"{sample}::/resolutions/500000").bins()[:]
    np.testing.assert_array_equal(bins["weight"], bins["typed"])


@pytest.mark.parametrize("path", ["later.bed", "folder/later", "./later", "chr1"])
def test_a_bed_file_is_an_input_if_it_exists_or_is_named_like_a_file(
    load, tmp_path, monkeypatch, path
):
    monkeypatch.chdir(tmp_path)
    Path("chr1").touch()
    (loaded,) = load(ONE_MAP, include=path).values()
    assert loaded.option_files == {"include": str(Path(path))}
    assert loaded.balance_flags == []


def test_kept_rows_and_fields_may_be_spelt_as_for_the_command(load):
    rows = "sample;path;keep;field\na;a.txt;Same_Fragment\nb;b.cool;;count,x:dtype=float,agg=sum"
    pairs, cool = load(rows).values()
    assert pairs.pairs_flags == ["--keep=same-fragment"]
    assert cool.build_flags == ["--field=count", "--field=x:dtype=float,agg=sum"]


@pytest.mark.parametrize("name", ["pairs.hic", "pairs.mcool"])
def test_a_pairs_file_that_is_named_like_a_map_is_converted(load, tmp_path, name):
    path = tmp_path / name
    path.write_text("## pairs format v1.0\n")
    (loaded,) = load(f"sample,path\na,{path}", min_mapq=30).values()
    assert loaded.first_step == "convert"
    assert loaded.pairs_flags == ["--min-mapq=30"]
    with pytest.raises(WorkflowError, match=re.escape("field is not for a pairs file")):
        load(f"sample,path\na,{path}", field="count")


def test_a_cooler_that_is_named_hic_is_converted_as_a_map(load, sample, tmp_path):
    path = shutil.copyfile(sample, tmp_path / "cooler.hic")
    (loaded,) = load(f"sample,path\na,{path}", min_mapq=30).values()
    assert loaded.first_step == "convert"
    assert loaded.pairs_flags == []


def test_a_cooler_behind_a_user_block_is_no_pairs_file(load, sample, tmp_path):
    path = tmp_path / "blocked.mcool"
    path.write_bytes(b"a note".ljust(2048) + sample.read_bytes())
    (loaded,) = load(f"sample,path\na,{path}", min_mapq=30).values()
    assert loaded.is_ready

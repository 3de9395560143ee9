"""Each sample as the rules need it, from the config and its rows of the sheet."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

if TYPE_CHECKING:  # The Snakefile includes these files in one namespace.
    from settings import checked_settings, combined_settings, differing_settings
    from sheet import read_sheet

_REGION_OPTIONS = ("blacklist", "include", "targets")
_LIST_OPTIONS = ("chromsizes", "format", "columns", "zero_based", "min_mapq", "keep")
_MATCH_OPTIONS = ("match_contacts", "match_seed")
_COOLERS = (".cool", ".mcool", ".scool")


class Sample:
    """What the rules need to know of one sample."""

    def __init__(self, paths: Sequence[str], threads: int, mem_mb: int, **options: Any) -> None:
        unshared = options.get("shared_mask") is False
        bins, base, group = (options.pop(key, "") for key in ("bins", "base_uri", "group"))
        self.condition = unicodedata.normalize("NFC", options.pop("condition", ""))
        self.options = {key: value for key, value in options.items() if value is not False}
        self.together = _together(self.options)
        _refuse_conflicts(self.options)
        sizes = set(self.options.pop("resolutions", ()))
        fields = self.options.pop("field", [])
        self.files, self.inners = map(list, zip(*map(_address, paths), strict=True))
        self.base, self._base_inner = _address(base)
        self.bins = bins and str(_expanded(bins))
        self.kind = _kind(paths, bins, "field" if fields else base and "base_uri")
        self.threads, self.mem_mb = threads, mem_mb
        self.group = unicodedata.normalize("NFC", group)  # Or two that look alike would be apart.
        self.resolutions = sorted(size for size in sizes if isinstance(size, int))
        self.resolutions += sorted({size.upper() for size in sizes if isinstance(size, str)})
        if fields and "count" not in (name.partition(":")[0] for name in fields):
            raise ValueError("field: balancing needs the counts. Add 'count'.")
        if self.together and not group:
            raise ValueError(f"{self.together} needs a name in the column 'group'.")

        self.writes_hic = self.options.pop("write_hic", False)
        hic_options = _taken(self.options, ["hic_version"])
        self.hic_version_flags = [_flag(*item) for item in hic_options.items()]
        self.is_matched = self.options.pop("match_depth", False)
        listing = _taken(self.options, _LIST_OPTIONS)
        matching = _taken(self.options, _MATCH_OPTIONS)
        if self.is_matched and not _together(self.options):
            if unshared:
                raise ValueError("match_depth needs shared_mask, pooled or prior: pooled.")
            self.options["shared_mask"] = True  # `match` implies it, and the .hic files need it.
        chromsizes = listing.pop("chromsizes", "")
        # The files that `convert` reads beside the sample's own, by their options.
        self.tables = {
            name: str(_expanded(path))
            for name, path in (("bins", bins), ("chromsizes", chromsizes))
            if path
        }
        self.list_flags = [_flag(*item) for item in listing.items()]
        self.match_flags = [_flag(key.removeprefix("match_"), matching[key]) for key in matching]
        self.match_flags += [f"-r{size}" for size in self.resolutions if self.is_matched]
        built = _common_base(self.resolutions) if self.is_matched else self.resolutions
        self.level_flags = [f"-r{size}" for size in built] + [f"--field={name}" for name in fields]
        # Every rule that builds levels takes these flags, so maps get the name too.
        self.level_flags += [_flag(*item) for item in _taken(self.options, ["assembly"]).items()]
        # What the samples of a group must agree on.
        self.shared = self.options | matching | hic_options
        self.shared |= {"write_hic": self.writes_hic, "match_depth": self.is_matched}
        self.shared |= {"resolutions": self.resolutions} if self.is_matched else {}

        plain = dict(self.options)
        # The files among the options, which Snakemake must know as inputs.
        self.regions = {
            name: str(_expanded(plain.pop(name))) for name in _REGION_OPTIONS if name in plain
        }
        self._prior_inner = ""
        if plain.get("prior", "pooled") != "pooled":
            self.regions["prior"], self._prior_inner = _address(plain.pop("prior"))
        self.flags = [_flag(*item) for item in sorted(plain.items())]
        # A .hic file's vectors always keep the total count.
        self.hic_flags = [flag for flag in self.flags if flag != "--scale=unit"]
        self.sources = [*paths, self.bins, base, self._prior_inner, *self.regions.values()]
        self.sources += [*self.level_flags, *self.list_flags, *self.tables.values()]
        whole = self.kind == "cooler" and self.files[0].endswith(".mcool") and not self.inners[0]
        self.is_ready = whole and not (self.level_flags or base)

    def uris(self, files: Iterable[str]) -> list[str]:
        return [_uri(*address) for address in zip(files, self.inners, strict=True)]

    def table_flags(self, inputs: Mapping[str, str]) -> list[str]:
        return [f"--{name}={inputs[name]}" for name in self.tables]

    def base_flags(self, files: Iterable[str]) -> list[str]:
        return [f"--base-uri={_uri(file, self._base_inner)}" for file in files]

    def file_flags(self, inputs: Mapping[str, str]) -> list[str]:
        """Return the options that name files, given where Snakemake has put those."""
        inner = {"prior": self._prior_inner}
        return [f"--{name}={_uri(inputs[name], inner.get(name, ''))}" for name in self.regions]


def load_samples(given: Mapping[str, Any], config_schema: str, sheet_schema: str) -> dict[str, Any]:
    """Return each `Sample` by its name, once the config and every row fit their schemas."""
    for_config, for_row = (
        yaml.safe_load(Path(path).read_text(encoding="utf-8"))
        for path in (config_schema, sheet_schema)
    )
    shared = {key: spec for key, spec in for_config["properties"].items() if key != "samples"}
    for_row["properties"] |= shared
    defaults = {key: spec["default"] for key, spec in shared.items() if "default" in spec}
    common = checked_settings("config", given, for_config)
    sheet = _expanded(common.pop("samples"))
    rows: dict[str, list[tuple[str, dict[str, Any]]]] = {}
    spellings: dict[str, str] = {}  # An accent has two encodings, and the first row's is kept.
    for place, cells in read_sheet(sheet, for_row["properties"]):
        own = checked_settings(place, cells, for_row)
        chosen = combined_settings(common, own)
        settings = defaults | {key: value for key, value in chosen.items() if value is not None}
        name = settings.pop("sample")
        name = spellings.setdefault(unicodedata.normalize("NFC", name), name)
        # Their results would share a file on macOS.
        if twins := [other for other in rows if other != name and _folded(other) == _folded(name)]:
            raise WorkflowError(
                f"{place}: the samples {twins[0]!r} and {name!r} differ only in case. "
                "Spell them alike to sum them, or rename one."
            )
        if "bins" in settings or not _may_be_list(settings["path"]):
            unused = [key for key in _taken(settings, _LIST_OPTIONS) if own.get(key)]
            if unused:
                logger.warning(f"{place}: these set nothing for a map: {', '.join(unused)}")
        rows.setdefault(name, []).append((place, settings))
    samples: dict[str, Sample] = {}
    for name, listed in rows.items():
        place = listed[0][0]
        try:
            samples[name] = sample = Sample(**_summed(name, listed))
        except ValueError as error:
            raise WorkflowError(f"{place}: {error}") from None
        file_name = for_row["properties"]["sample"]
        if sample.together and not re.search(file_name["pattern"], sample.group):
            raise WorkflowError(
                f"{place}: group: {sample.group!r} is not {file_name['description']}"
            )
    if not samples:
        raise WorkflowError(f"{sheet}: lists no sample.")
    return samples


def submittable(samples: Mapping[str, Sample], name: str, on_cluster: bool) -> Sample:
    """Return a sample, unless Snakemake would misquote it in a job script, as shell code."""
    sample = samples[name]
    paths = "".join([*sample.files, *sample.tables.values(), sample.base, *sample.regions.values()])
    if on_cluster and (set(name) & set("'\",") or "'" in paths):
        raise WorkflowError(
            f"Snakemake cannot submit the sample {name!r}. "
            "Take quotes and commas out of its name, and apostrophes out of its paths."
        )
    return sample


def any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, names)) or "(?!)"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _taken(options: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: options.pop(key) for key in keys if key in options}


def _summed(name: str, rows: Sequence[tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    """Return the settings of a sample whose rows agree on all but their paths."""
    paths = [settings.pop("path") for _, settings in rows]
    seen = set[tuple[str, str]]()
    # A map among lists has no say in how those are read.
    first = next((s for (_, s), path in zip(rows, paths, strict=True) if _may_be_list(path)), None)
    first = first or rows[0][1]
    for (place, settings), path in zip(rows, paths, strict=True):
        file, inner = _address(path)
        if (address := (os.path.realpath(file), inner.strip("/"))) in seen:
            raise WorkflowError(f"{place}: the sample {name!r} has {path} twice. Remove one row.")
        seen.add(address)
        moot = () if _may_be_list(path) else _LIST_OPTIONS
        if keys := [key for key in differing_settings(first, settings) if key not in moot]:
            raise WorkflowError(
                f"{place}: the rows of the sample {name!r} differ in {', '.join(keys)}. "
                "Rows with one name are summed, so they may differ only in their paths."
            )
    return first | {"paths": paths}


def _may_be_list(path: str) -> bool:
    """Lists have any name, so a file that is there already is asked whether it is a map."""
    file, inner = _address(path)
    if inner or file.lower().endswith((*_COOLERS, ".hic")):
        return False
    if not (Path(file).is_file() and os.access(file, os.R_OK)):
        return True
    with Path(file).open("rb") as opened:
        return opened.read(4) not in (b"\x89HDF", b"HIC\0")


def _kind(paths: Sequence[str], bins: str, for_cooler: str) -> str:
    """Tell which rule builds the levels. `for_cooler` is a setting that only `zoomify` takes."""
    for file, inner in map(_address, paths):
        name = file.lower()
        if bins and name.endswith((*_COOLERS, ".hic")):
            raise ValueError(f"bins is for a HiC-Pro matrix, and {file} has its own.")
        if not bins and name.endswith((".matrix", ".matrix.gz")):
            raise ValueError("a HiC-Pro matrix needs its _abs.bed file in the column 'bins'.")
        if name.endswith(".scool") and not inner:
            raise ValueError(
                f"path: {file} holds cells, and a row is one sample. Name a cell, as in "
                f"{file}::/cells/NAME, or sum them first with `hicbalance convert`."
            )
        if inner and (bins or name.endswith(".hic")):
            raise ValueError(
                f"path: only a cooler takes ::{inner}. Choose levels with resolutions."
            )
    if paths[1:]:
        kind, described = "other", "a sum of several rows"
    elif bins:
        return "hicpro"
    elif name.endswith(".hic"):
        kind, described = "hic", "a .hic file"
    elif (
        inner
        or name.endswith(_COOLERS)
        or (for_cooler and not (Path(file).exists() and _may_be_list(file)))
    ):
        return "cooler"
    else:
        kind, described = "other", "a contact list"
    if for_cooler:
        raise ValueError(f"{for_cooler} is not for {described}. Put 'none' in the cell.")
    return kind


def _common_base(resolutions: Sequence[int | str]) -> list[int]:
    """Return the one level that `match` thins, unless it depends on the input's own."""
    starts = [str(term).replace("4DN", "1000").rstrip("BN") for term in resolutions]
    return [math.gcd(*map(int, starts))] if starts and all(starts) else []


def _together(options: Mapping[str, Any]) -> str | None:
    """Name the option, if any, that makes a sample's weights depend on its group."""
    switch = next((key for key in ("match_depth", "pooled", "shared_mask") if key in options), None)
    return switch or ("prior: pooled" if options.get("prior") == "pooled" else None)


def _refuse_conflicts(options: Mapping[str, Any]) -> None:
    """Refuse before any job starts what the command would refuse hours later."""
    pairs = ("cis_only", "trans_only"), ("pooled", "shared_mask"), ("match_depth", "field")
    for one, other in pairs:
        if one in options and other in options:
            raise ValueError(f"{one} and {other} exclude each other.")
    if "pooled" in options and options.get("prior") == "pooled":
        raise ValueError("pooled and prior: pooled exclude each other.")
    needs = {"targets_column": "targets", "hic_version": "write_hic"}
    needs |= dict.fromkeys(_MATCH_OPTIONS, "match_depth")
    for key, needed in needs.items():
        if key in options and needed not in options:
            raise ValueError(f"{key} needs {needed}. Set that, or put 'none' in the cell.")
    method = options.get("method", "exact" if "preset" in options else "auto")
    for key in ("shrink_strength", "prior"):
        if key in options and method not in ("auto", "shrink"):
            raise ValueError(f"{key} needs method: shrink. Set that, or put 'none' in the cell.")


def _address(uri: str) -> tuple[str, str]:
    file, _, inner = uri.partition("::")
    return file and str(_expanded(file)), inner


def _uri(file: str, inner: str) -> str:
    return f"{file}::{inner}" if inner else str(file)


def _expanded(path: str) -> Path:
    # Path's own method drops the ./ of ./~a.cool, and then fails to find the user.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _flag(option: str, value: Any) -> str:
    flag = option.replace("_", "-")
    text = ",".join(map(str, value)) if isinstance(value, list) else value
    return f"--{flag}" if value is True else f"--{flag}={text}"

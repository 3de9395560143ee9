"""Each sample's settings: the config, overridden by its row of the sheet."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from jsonschema import Draft202012Validator
from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

if TYPE_CHECKING:  # The Snakefile includes both files in one namespace.
    from sheet import plain_name, read_sheet

_REGION_OPTIONS = ("blacklist", "include", "targets")
# The settings that each preset has, in which a row's preset outranks the config.
PRESETS = {
    "cooler": {"method"},
    "juicer": {"method", "cis_only", "ignore_diags", "min_nnz", "mad_max"},
    "hicpro": {"method", "ignore_diags", "min_nnz", "mad_max", "min_percentile"},
}
_BLANKS = ("", "na", "n/a", "nan", "null", "-")
_SWITCHES = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_SWITCHES |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_THOUSANDS = re.compile(r"(?<![\d.])[1-9]\d{0,2}[,.\s]\d{3}(?![\deE])")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")


class Sample:
    """What the rules need to know of one sample."""

    def __init__(self, path: str, threads: int, mem_mb: int, **options: Any) -> None:
        bins, base, group = (options.pop(key, "") for key in ("bins", "base_uri", "group"))
        sizes, fields = set(options.pop("resolutions", ())), options.pop("field", [])
        self.file, self.inner = _address(path)
        self.base, self._base_inner = _address(base)
        self.bins = bins and str(_expanded(bins))
        self.kind = _kind(self.file, self.inner, bins)
        self.threads, self.mem_mb = threads, mem_mb
        self.group = unicodedata.normalize("NFC", group)  # Or two that look alike would be apart.
        progressions = {size.upper() for size in sizes if isinstance(size, str)}
        self.resolutions = sorted(size for size in sizes if isinstance(size, int))
        self.resolutions += sorted(progressions)
        self.level_flags = [f"-r{size}" for size in self.resolutions]
        self.level_flags += [f"--field={name}" for name in fields]
        if self.kind == "hic" and (progressions or fields or base):
            key = "field" if fields else "base_uri" if base else f"resolutions: {min(progressions)}"
            raise ValueError(f"{key} is not for a .hic file, whose own levels are copied.")
        if fields and "count" not in (name.partition(":")[0] for name in fields):
            raise ValueError("field: balancing needs the counts. Add 'count'.")
        self.options = {key: value for key, value in options.items() if value is not False}
        self.together = _together(self.options)
        _refuse_conflicts(self.options)
        if self.together and not group:
            raise ValueError(f"{self.together} needs a name in the column 'group'.")
        plain = dict(self.options)
        # The files among the options, which Snakemake must know as inputs.
        self.regions = {
            name: str(_expanded(plain.pop(name))) for name in _REGION_OPTIONS if name in plain
        }
        self._prior_inner = ""
        if plain.get("prior", "pooled") != "pooled":
            self.regions["prior"], self._prior_inner = _address(plain.pop("prior"))
        self.flags = [_flag(*item) for item in sorted(plain.items())]
        self.sources = [path, self.bins, base, self._prior_inner, *self.regions.values()]
        self.sources += self.level_flags
        self.is_ready = self.file.endswith(".mcool") and not (
            self.inner or self.level_flags or base
        )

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
    common = _checked("config", given, for_config)
    sheet = _expanded(common.pop("samples"))
    samples: dict[str, Sample] = {}
    for place, cells in read_sheet(sheet, for_row["properties"]):
        chosen = _combined(common, _checked(place, cells, for_row))
        settings = defaults | {key: value for key, value in chosen.items() if value is not None}
        name = settings.pop("sample")
        # Their results would share a file on macOS.
        if name.casefold() in map(str.casefold, samples):
            raise WorkflowError(f"{place}: the sample {name!r} is listed twice.")
        try:
            samples[name] = sample = Sample(**settings)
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


def find_groups(samples: Mapping[str, Sample]) -> dict[str, list[str]]:
    """Return the samples of each group that is balanced together, by the group's name."""
    named: dict[str, list[str]] = {}
    for name, sample in samples.items():
        if sample.group:
            named.setdefault(sample.group, []).append(name)
    groups = {
        group: sorted(names)
        for group, names in named.items()
        if any(samples[name].together for name in names)
    }
    if idle := [group for group in named if group not in groups]:
        logger.warning(
            "These groups have none of shared_mask, pooled and prior: pooled, "
            f"so their samples are balanced apart: {', '.join(idle)}"
        )
    for group, (first, *others) in groups.items():
        if twins := [other for other in named if other != group and other.lower() == group.lower()]:
            raise WorkflowError(f"The groups {group!r} and {twins[0]!r} differ only in case.")
        if not others:
            raise WorkflowError(
                f"group {group!r}: {samples[first].together} needs two or more samples, "
                f"and {first!r} is alone."
            )
        for other in others:
            ours, theirs = samples[first].options, samples[other].options
            if keys := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
                raise WorkflowError(
                    f"group {group!r}: {first!r} and {other!r} differ in {', '.join(keys)}. "
                    "The samples of a group share their options."
                )
    return groups


def submittable(samples: Mapping[str, Sample], name: str, on_cluster: bool) -> Sample:
    """Return a sample, unless Snakemake would misquote it in a job script, as shell code."""
    sample = samples[name]
    paths = "".join([sample.file, sample.bins, sample.base, *sample.regions.values()])
    if on_cluster and (set(name) & set("'\",") or "'" in paths):
        raise WorkflowError(
            f"Snakemake cannot submit the sample {name!r}. "
            "Take quotes and commas out of its name, and apostrophes out of its paths."
        )
    return sample


def any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, names)) or "(?!)"


def _kind(file: str, inner: str, bins: str) -> str:
    name = file.lower()
    if bins and name.endswith((".hic", ".cool", ".mcool", ".scool")):
        raise ValueError(f"bins is for a HiC-Pro matrix, and {file} has its own.")
    if not bins and name.endswith((".matrix", ".matrix.gz")):
        raise ValueError("a HiC-Pro matrix needs its _abs.bed file in the column 'bins'.")
    kind = "hicpro" if bins else "hic" if name.endswith(".hic") else "cooler"
    if inner and kind != "cooler":
        raise ValueError(f"path: only a cooler takes ::{inner}. Choose levels with resolutions.")
    return kind


def _combined(common: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A preset yields to the settings beside it, and a row's outranks the config."""
    outranked = PRESETS.get(own.get("preset") or "", set())
    return {key: value for key, value in common.items() if key not in outranked} | own


def _together(options: Mapping[str, Any]) -> str | None:
    """Name the option, if any, that makes a sample's weights depend on its group."""
    switch = next((key for key in ("pooled", "shared_mask") if key in options), None)
    return switch or ("prior: pooled" if options.get("prior") == "pooled" else None)


def _refuse_conflicts(options: Mapping[str, Any]) -> None:
    """Refuse before any job starts what the command would refuse hours later."""
    for one, other in (("cis_only", "trans_only"), ("pooled", "shared_mask")):
        if one in options and other in options:
            raise ValueError(f"{one} and {other} exclude each other.")
    if "pooled" in options and options.get("prior") == "pooled":
        raise ValueError("pooled and prior: pooled exclude each other.")
    if "targets_column" in options and "targets" not in options:
        raise ValueError("targets_column needs targets. Set that, or put 'none' in the cell.")
    for key in ("shrink_strength", "prior"):
        if key in options and options.get(
            "method", "exact" if "preset" in options else "auto"
        ) not in ("auto", "shrink"):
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
    flag, text = option.replace("_", "-"), ",".join(value) if isinstance(value, list) else value
    return f"--{flag}" if value is True else f"--{flag}={text}"


def _checked(place: str, given: Mapping[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Return typed values, without the blank ones, and None for those that say `none`."""
    specs, values = schema["properties"], dict[str, Any]()
    for title, value in given.items():
        if (key := plain_name(str(title))) not in specs:
            near = get_close_matches(key, specs, n=1)
            hint = (
                f"Did you mean '{near[0]}'?" if near else "schemas/config.schema.yaml lists them."
            )
            raise WorkflowError(f"{place}: there is no setting {title!r}. {hint}")
        word, optional = str(value).strip().lower(), key not in schema["required"]
        if value is None or value == [] or word in (_BLANKS if optional else ("",)):
            continue
        try:
            values[key] = None if optional and word == "none" else _typed(value, specs[key])
        except ValueError as error:
            raise WorkflowError(f"{place}: {key}: {error}") from None
    present = {key: value for key, value in values.items() if value is not None}
    for fault in Draft202012Validator(schema).iter_errors(present):
        message = fault.message
        if fault.validator == "pattern":
            message = f"{fault.instance!r} is not {specs[fault.path[0]]['description']}"
        raise WorkflowError(": ".join([place, *list(fault.path)[:1], message]))
    return values


def _typed(value: Any, spec: dict[str, Any]) -> Any:
    """Give a cell or a YAML value its type. What does not fit is left for the schema to refuse."""
    kind, text = spec["type"], str(value).strip()
    if isinstance(value, dict) or (isinstance(value, list) and kind != "array"):
        return value
    numeric = spec.get("items", spec)["type"] not in ("string", "boolean")
    if numeric and isinstance(value, str) and _THOUSANDS.search(text):
        also = ", and a semicolon between numbers" if kind == "array" else ""
        raise ValueError(f"{text!r} can be read in two ways. Put no thousands separator{also}.")
    if kind == "array":
        items = value if isinstance(value, list) else re.findall(r"[^\s,;\[\]]+", text)
        return [_typed(item, spec["items"]) for item in items]
    if kind == "boolean":
        return _SWITCHES.get(text.lower().removesuffix(".0"), text)
    if numeric and _NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        return int(number) if number.is_integer() else number
    return text.lower() if "enum" in spec or text.lower() == spec.get("word") else text

"""Each sample's settings: the config, overridden by its row of the sheet."""

import os
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from jsonschema import Draft202012Validator
from snakemake.exceptions import WorkflowError

if TYPE_CHECKING:  # The Snakefile includes both files in one namespace.
    from sheet import plain_name, read_sheet

_REGION_OPTIONS = ("blacklist", "include", "targets")
_BLANKS = ("", "na", "n/a", "nan", "null", "-")
_SWITCHES = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_SWITCHES |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_THOUSANDS = re.compile(r"(?<![\d.])[1-9]\d{0,2}[,.\s]\d{3}(?![\deE])")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")


class Sample:
    """What the rules need to know of one sample."""

    def __init__(self, path: str, threads: int, mem_mb: int, **options: Any) -> None:
        file, _, self.group = path.partition("::")
        self.file = str(_expanded(file))
        self.threads, self.mem_mb = threads, mem_mb
        self.resolutions = sorted(set(options.pop("resolutions", ())))
        self.regions = {
            name: str(_expanded(options.pop(name))) for name in _REGION_OPTIONS if name in options
        }
        self.flags = [_flag(*item) for item in sorted(options.items()) if item[1] is not False]
        self.sources = repr((self.file, self.group, self.resolutions, self.regions))
        self.is_ready = file.endswith(".mcool") and not (self.group or self.resolutions)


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
        chosen = common | _checked(place, cells, for_row)
        settings = defaults | {key: value for key, value in chosen.items() if value is not None}
        name = settings.pop("sample")
        # Their results would share a file on macOS.
        if name.casefold() in map(str.casefold, samples):
            raise WorkflowError(f"{place}: the sample {name!r} is listed twice.")
        if settings.get("cis_only") and settings.get("trans_only"):
            raise WorkflowError(f"{place}: cis_only and trans_only exclude each other.")
        samples[name] = Sample(**settings)
    if not samples:
        raise WorkflowError(f"{sheet}: lists no sample.")
    return samples


def submittable(samples: Mapping[str, Sample], name: str, on_cluster: bool) -> Sample:
    """Return a sample, unless Snakemake would misquote it in a job script, as shell code."""
    sample = samples[name]
    paths = "".join([sample.file, *sample.regions.values()])
    if on_cluster and (set(name) & set("'\",") or "'" in paths):
        raise WorkflowError(
            f"Snakemake cannot submit the sample {name!r}. "
            "Take quotes and commas out of its name, and apostrophes out of its paths."
        )
    return sample


def any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, names))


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
            hint = f"Did you mean '{near[0]}'?" if near else "See docs/workflow.md."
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
    numeric = spec.get("items", spec)["type"] in ("integer", "number")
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
    return text.lower() if "enum" in spec else text

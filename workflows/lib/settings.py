"""The settings of the config or of a row: their types, their layers, and how two sets differ."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from jsonschema import Draft202012Validator
from snakemake.exceptions import WorkflowError

if TYPE_CHECKING:  # The Snakefile includes both files in one namespace.
    from sheet import plain_name

# These are spelt out, since a row may drop one of them, and no flag can.
PRESETS: dict[str, dict[str, Any]] = {
    "cooler": {"method": "exact"},
    "juicer": {"cis_only": True, "ignore_diags": 0, "min_nnz": 0, "mad_max": 0},
    "hicpro": {"ignore_diags": 0, "min_nnz": 0, "mad_max": 0, "min_percentile": 2},
}
_BLANKS = ("", "na", "n/a", "nan", "null", "-")
_SWITCHES = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_SWITCHES |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_THOUSANDS = re.compile(r"(?<![\d.])[1-9]\d{0,2}[,.\s]\d{3}(?![\deE])")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")


def combined_settings(common: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A preset yields to the settings beside it, and a row's outranks the config."""
    preset = PRESETS.get((common | own).get("preset") or "", {})
    if own.get("preset") and common.get("method") == "auto":
        preset = preset | {"method": "exact"}
    chosen = common | preset | own if "preset" in own else preset | common | own
    if chosen.get("trans_only") and "cis_only" not in common | own:
        chosen.pop("cis_only", None)
    if any(chosen.get(key) is None or chosen[key] is False for key in preset):
        chosen["preset"] = "cooler"  # It has only what all presets share.
    return chosen


def differing_settings(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """Return the settings that differ. A switch that is off is as one that is not set."""

    def value(settings: Mapping[str, Any], key: str) -> Any:
        return None if settings.get(key) is False else settings.get(key)

    return sorted(key for key in {*ours, *theirs} if value(ours, key) != value(theirs, key))


def checked_settings(
    place: str, given: Mapping[str, Any], schema: dict[str, Any]
) -> dict[str, Any]:
    """Return typed values, without the blank ones, and None for those that say `none`."""
    specs = schema["properties"]
    values = dict[str, Any]()
    for title, value in given.items():
        if (key := plain_name(str(title))) not in specs:
            near = get_close_matches(key, specs, n=1)
            hint = (
                f"Did you mean '{near[0]}'?" if near else "schemas/config.schema.yaml lists them."
            )
            raise WorkflowError(f"{place}: there is no setting {title!r}. {hint}")
        word = str(value).strip().lower()
        optional = key not in schema["required"]
        if value is None or value == [] or word in (_BLANKS if optional else ("",)):
            continue
        # The config has no condition to drop, and "none" may well be a treatment.
        is_dropped = optional and word == "none" and key != "condition"
        try:
            values[key] = None if is_dropped else _typed(value, specs[key])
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
    kind = spec["type"]
    text = str(value).strip()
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

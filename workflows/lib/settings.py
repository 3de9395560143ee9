"""Check the settings of the config and of each row, and lay a row's over the config's.

A setting that is blank is left out. One that says `none` has the value None, which drops the
config's value.
"""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from jsonschema import Draft202012Validator
from snakemake.exceptions import WorkflowError

if TYPE_CHECKING:  # The Snakefile includes these files in one namespace.
    from resolutions import parse_resolution
    from sheet import plain_name

Settings = dict[str, Any]

_BLANK_WORDS = ("", "na", "n/a", "nan", "null", "-")
_TRUE_WORDS = ("true", "t", "yes", "y", "on", "1")
_FALSE_WORDS = ("false", "f", "no", "n", "off", "0")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
# 2,500 may be one number or two, and 2.500 a whole number or a fraction. 2.500kb is not in doubt.
_THOUSANDS = re.compile(r"(?<![\d.])[1-9]\d{0,2}(,\d{3}|[.\s]\d{3}(?! ?[kKmM]))(?![\deE])")
# The space of "10 kb" separates no items, nor does the comma of "score:dtype=float,agg=sum".
_SPACE_BEFORE_UNIT = re.compile(r"(?<=\d) (?=[km]|bp)", re.IGNORECASE)
_ITEM_SEPARATOR = re.compile(r"[\s;\[\]]|,(?!\w+=)")


def checked_settings(place: str, given: Mapping[str, Any], schema: dict[str, Any]) -> Settings:
    """Give each value its type, and check it against the schema. `place` is for messages."""
    specs = schema["properties"]
    settings: Settings = {}
    for title, value in given.items():
        key = _known_key(place, title, specs)
        word = str(value).strip().lower()
        if value is None or value == [] or word == "":
            continue
        if key not in schema["required"]:
            if word in _BLANK_WORDS:
                continue
            # The config has no condition to drop, and "none" may well be a treatment.
            if word == "none" and key != "condition":
                settings[key] = None
                continue
        try:
            settings[key] = _typed_setting(key, value, specs[key])
        except ValueError as error:
            raise WorkflowError(f"{place}: {key}: {error}") from None
    _validate(place, without_dropped(settings), schema)
    return settings


def without_dropped(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if value is not None}


def without_off(settings: Mapping[str, Any]) -> Settings:
    """Leave out the switches that are off, which are the same as those that are not set."""
    return {key: value for key, value in settings.items() if value is not False}


def combined_settings(config: Settings, row: Settings, presets: dict[str, Settings]) -> Settings:
    """Lay a row's settings over the config's, and spell out the preset.

    A preset yields to the settings beside it, but a row's preset outranks the config's settings.
    It is spelt out because a row may drop one of its settings, which no flag can do.
    """
    given = config | row
    preset = dict(presets.get(given.get("preset"), {}))
    # A method that the config chose on purpose holds under another program's filters.
    if given.get("preset") != "cooler" and config.get("method") != "auto":
        preset.pop("method", None)

    chosen = config | preset | row if "preset" in row else preset | given

    if chosen.get("trans_only") and "cis_only" not in given:
        chosen.pop("cis_only", None)
    if any(chosen.get(key) is None or chosen[key] is False for key in preset):
        # The command would put the dropped setting back. cooler's has only what all presets share.
        chosen["preset"] = "cooler"
    return chosen


def differing_settings(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    ours = without_off(ours)
    theirs = without_off(theirs)
    return sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))


def _known_key(place: str, title: Any, specs: Mapping[str, Any]) -> str:
    key = plain_name(str(title))
    if key in specs:
        return key
    similar = get_close_matches(key, specs, n=1)
    hint = f"Did you mean '{similar[0]}'?" if similar else "schemas/config.schema.yaml lists them."
    raise WorkflowError(f"{place}: there is no setting {title!r}. {hint}")


def _validate(place: str, settings: Settings, schema: dict[str, Any]) -> None:
    fault = next(Draft202012Validator(schema).iter_errors(settings), None)
    if fault is None:
        return
    if not fault.path:
        raise WorkflowError(f"{place}: {fault.message}")
    key = fault.path[0]
    message = fault.message
    if fault.validator == "pattern":
        # A regular expression would tell the user nothing.
        message = f"{fault.instance!r} is not {schema['properties'][key]['description']}"
    raise WorkflowError(f"{place}: {key}: {message}")


def _typed_setting(key: str, value: Any, spec: dict[str, Any]) -> Any:
    """Give a cell or a YAML value its type. What does not fit is left for the schema to refuse."""
    if key in ("blacklist", "include") and isinstance(value, list):
        return ";".join(map(str, value))
    if spec["type"] != "array" or isinstance(value, dict):
        return _typed_value(value, spec)
    items = value if isinstance(value, list) else _split_items(value, spec["items"])
    typed = [_typed_value(item, spec["items"]) for item in items]
    if key == "resolutions":
        return [parse_resolution(item) if isinstance(item, str) else item for item in typed]
    return typed


def _split_items(value: Any, item_spec: dict[str, Any]) -> list[str]:
    text = str(value)
    if _is_numeric(item_spec):
        _refuse_thousands(value, "Put no thousands separator, and a semicolon between numbers.")
        text = _SPACE_BEFORE_UNIT.sub("", text)
    return [item for item in _ITEM_SEPARATOR.split(text) if item]


def _typed_value(value: Any, spec: dict[str, Any]) -> Any:
    if isinstance(value, dict | list):
        return value
    text = str(value).strip()
    if spec["type"] == "boolean":
        return _as_switch(text)
    if _is_numeric(spec):
        _refuse_thousands(value, "Put no thousands separator.")
        return _as_number(text)
    if "enum" in spec:
        return text.lower().replace("_", "-")
    # The schema's `word` may stand in place of a path, in any letter case.
    if text.lower() == spec.get("word"):
        return spec["word"]
    return text


def _is_numeric(spec: dict[str, Any]) -> bool:
    return "integer" in spec["type"] or "number" in spec["type"]


def _refuse_thousands(value: Any, way_out: str) -> None:
    if isinstance(value, str) and _THOUSANDS.search(value):
        raise ValueError(f"{value.strip()!r} can be read in two ways. {way_out}")


def _as_switch(text: str) -> bool | str:
    # A spreadsheet may save 1 as 1.0.
    word = text.lower().removesuffix(".0")
    if word in _TRUE_WORDS:
        return True
    if word in _FALSE_WORDS:
        return False
    return text


def _as_number(text: str) -> int | float | str:
    if not _NUMBER.fullmatch(text):
        return text
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else number

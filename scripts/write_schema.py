"""Write the schema of the workflow's config from the declarations of the options.

The schema is a file because Snakemake may run where hicbalance is not installed.

python scripts/write_schema.py
"""

from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from hicbalance._balance.options import Options, Spec, declared
from hicbalance._formats.pairs.formats import KEEPABLE
from hicbalance._jobs.request import (
    MAX_ASSEMBLY_CHARACTERS,
    PAIRS_OPTIONS,
    PRESETS,
    Reading,
    Resources,
    Storing,
)

Schema = dict[str, Any]

TARGET = Path(__file__).parents[1] / "workflows" / "schemas" / "config.schema.yaml"
HEADER = """\
# Written by hicbalance's scripts/write_schema.py. Do not edit it.
# `hicbalance convert --help` and `hicbalance match --help` explain the flags.
"""
JSON_TYPES = {bool: "boolean", int: "integer", float: "number"}

# These settings are the workflow's own, or stand for flags that have no declaration.
OWN_SETTINGS: dict[str, Schema] = {
    "samples": {"description": "The path of the sample sheet.", "type": "string"},
    "resolutions": {
        "description": "As --resolutions.",
        "type": "array",
        "items": {"type": ["integer", "string"], "minimum": 1},
    },
    "field": {"description": "As --field.", "type": "array", "items": {"type": "string"}},
    "mem_mb": {
        "description": "The memory of each job, in MB.",
        "type": "integer",
        "minimum": 500,
        "default": 4000,
    },
    "write_hic": {"description": "Also write SAMPLE.hic.", "type": "boolean"},
    "match_depth": {"description": "Downsample a group's samples to one depth.", "type": "boolean"},
}

# The workflow has other names for these options.
RENAMED = {"nproc": "threads", "contacts": "match_contacts", "seed": "match_seed"}

# A declaration says only that an option is text. These entries say how a config may write it.
ADDITIONS: dict[str, Schema] = {
    "nproc": {"default": 4},
    "assembly": {
        "pattern": f"^[ -~]{{1,{MAX_ASSEMBLY_CHARACTERS}}}$",
        "description": "a name in ASCII such as hg38",
    },
    "columns": {
        "type": "array",
        "items": {"type": "integer", "minimum": 1},
        "minItems": 4,
        "maxItems": 5,
    },
    "keep": {"type": "array", "items": {"type": "string", "enum": list(KEEPABLE)}},
    "chroms": {"type": "array", "items": {"type": "string"}},
    "blacklist": {"type": ["string", "array"]},
    "include": {"type": ["string", "array"]},
    "prior": {"word": "pooled"},
}


def option_schema(name: str, spec: Spec) -> Schema:
    flag = "--" + name.replace("_", "-")
    schema: Schema = {"description": f"As {flag}.", "type": JSON_TYPES.get(spec.kind, "string")}
    if spec.choices:
        schema["enum"] = list(spec.choices)
    if spec.kind in (int, float):
        schema["minimum"] = spec.least
        schema["maximum"] = spec.most
    return schema | ADDITIONS.get(name, {})


def preset_meanings() -> dict[str, Schema]:
    """Return the settings that each preset stands for, without those that no flag can set."""
    hidden = {item.name for item in fields(Options)} - set(declared(Options))
    meanings = {}
    for preset, settings in PRESETS.items():
        meanings[preset] = {name: value for name, value in settings.items() if name not in hidden}
    return meanings


def text() -> str:
    declarations = declared(Options, Reading, Resources, Storing)
    properties = dict(OWN_SETTINGS)
    for name in [*RENAMED, "hic_version", "assembly", *PAIRS_OPTIONS, *declared(Options)]:
        spec = declarations[name].metadata["spec"]
        properties[RENAMED.get(name, name)] = option_schema(name, spec)
    properties["preset"]["meanings"] = preset_meanings()
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "description": "The config. Every key but samples may also be a column of the sheet.",
        "type": "object",
        "required": ["samples"],
        "additionalProperties": False,
        "properties": properties,
    }
    return HEADER + yaml.safe_dump(schema, sort_keys=False, default_flow_style=None, width=100)


if __name__ == "__main__":
    TARGET.write_text(text())

"""Make the samples from the config and the rows of the sheet."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml
from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

if TYPE_CHECKING:  # The Snakefile includes these files in one namespace.
    from paths import Location, expand_home, may_be_pairs
    from sample import PAIRS_SETTINGS, Sample
    from settings import checked_settings, combined_settings, differing_settings, without_dropped
    from sheet import read_sheet


class SheetRow(NamedTuple):
    """A row of the sheet. Its `settings` include those that it takes from the config."""

    place: str
    name: str
    path: str
    may_be_pairs: bool
    settings: dict[str, Any]


def load_samples(
    given: Mapping[str, Any], config_schema_path: str, row_schema_path: str
) -> dict[str, "Sample"]:
    """Return each sample by its name, once the config and every row fit their schemas."""
    config_schema = _read_schema(config_schema_path)
    row_schema = _read_schema(row_schema_path)
    for key, spec in config_schema["properties"].items():
        if key != "samples":
            row_schema["properties"][key] = spec

    config = checked_settings("config", given, config_schema)
    sheet = Path(expand_home(config.pop("samples")))
    samples = {}
    for name, rows in _rows_by_sample(_read_rows(sheet, config, row_schema)).items():
        place = rows[0].place
        _refuse_repeated_paths(name, rows)
        settings = _common_settings(name, rows)
        try:
            sample = Sample([row.path for row in rows], settings)
        except ValueError as error:
            raise WorkflowError(f"{place}: {error}") from None
        # A group that is balanced together has files named after it, as a sample does.
        name_spec = row_schema["properties"]["sample"]
        if sample.group_setting and not re.search(name_spec["pattern"], sample.group):
            raise WorkflowError(
                f"{place}: group: {sample.group!r} is not {name_spec['description']}"
            )
        samples[name] = sample
    if not samples:
        raise WorkflowError(f"{sheet}: lists no sample.")
    return samples


def _read_schema(path: str) -> dict[str, Any]:
    return yaml.safe_load(Path(path).read_text(encoding="utf-8"))


def _read_rows(sheet: Path, config: dict[str, Any], schema: dict[str, Any]) -> Iterator[SheetRow]:
    specs = schema["properties"]
    defaults = {key: spec["default"] for key, spec in specs.items() if "default" in spec}
    for place, cells in read_sheet(sheet, specs):
        own = checked_settings(place, cells, schema)
        combined = combined_settings(config, own, specs["preset"]["meanings"])
        settings = defaults | without_dropped(combined)
        name = settings.pop("sample")
        path = settings.pop("path")
        is_pairs = may_be_pairs(Location.parse(path))
        if "bins" in settings or not is_pairs:
            # The config's settings for pairs files pass a map by, but a row's own are a mistake.
            for key in PAIRS_SETTINGS:
                settings.pop(key, None)
            unused = [key for key in PAIRS_SETTINGS if own.get(key)]
            if unused:
                logger.warning(f"{place}: these set nothing for a map: {', '.join(unused)}")
        yield SheetRow(place, name, path, is_pairs, settings)


def _rows_by_sample(rows: Iterable[SheetRow]) -> dict[str, list[SheetRow]]:
    """Gather the rows of each sample. An accent has two encodings, and the first row's is kept."""
    by_sample: dict[str, list[SheetRow]] = {}
    first_spellings: dict[str, str] = {}
    for row in rows:
        normal = unicodedata.normalize("NFC", row.name)
        name = first_spellings.setdefault(normal.casefold(), row.name)
        # The results of such samples would share a file on macOS.
        if unicodedata.normalize("NFC", name) != normal:
            raise WorkflowError(
                f"{row.place}: the samples {name!r} and {row.name!r} differ only in case. "
                "Spell them alike to sum them, or rename one."
            )
        by_sample.setdefault(name, []).append(row)
    return by_sample


def _refuse_repeated_paths(name: str, rows: Sequence[SheetRow]) -> None:
    seen = set()
    for row in rows:
        file, inner = Location.parse(row.path)
        location = Location(os.path.realpath(file), inner.strip("/"))
        if location in seen:
            raise WorkflowError(
                f"{row.place}: the sample {name!r} has {row.path} twice. Remove one row."
            )
        seen.add(location)


def _common_settings(name: str, rows: Sequence[SheetRow]) -> dict[str, Any]:
    """Return the settings that all the rows of a sample must agree on."""
    # The row of a map has no say in how the pairs files beside it are read.
    model = next((row for row in rows if row.may_be_pairs), rows[0])
    for row in rows:
        differing = differing_settings(model.settings, row.settings)
        if not row.may_be_pairs:
            differing = [key for key in differing if key not in PAIRS_SETTINGS]
        if differing:
            raise WorkflowError(
                f"{row.place}: the rows of the sample {name!r} differ in {', '.join(differing)}. "
                "Rows with one name are summed, so they may differ only in their paths."
            )
    return model.settings

"""One sample as the rules need it: its files, and the flags of each of its commands."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The Snakefile includes these files in one namespace.
    from paths import (
        Location,
        expand_home,
        format_by_content,
        map_format,
        names_regions,
    )
    from resolutions import common_divisor, in_order
    from settings import without_off

PAIRS_SETTINGS = ("chromsizes", "format", "columns", "zero_based", "min_mapq", "keep")
_MATCH_SETTINGS = ("match_contacts", "match_seed")
# Every setting that is not listed here is an option of `hicbalance balance`.
_NOT_FOR_BALANCING = (
    *("threads", "mem_mb", "group", "condition"),
    *("bins", "base_uri", "resolutions", "field", "assembly", *PAIRS_SETTINGS),
    *("write_hic", "hic_version", "match_depth", *_MATCH_SETTINGS),
)
_EXCLUSIVE_SETTINGS = (
    ("cis_only", "trans_only"),
    ("pooled", "shared_mask"),
    ("match_depth", "field"),
)
_NEEDED_SETTING = {
    "targets_column": "targets",
    "hic_version": "write_hic",
    "match_contacts": "match_depth",
    "match_seed": "match_depth",
}


class Sample:
    """A sample, from the paths and the settings of its rows. A ValueError says why they clash."""

    def __init__(self, paths: Sequence[str], given: Mapping[str, Any]) -> None:
        settings = without_off(given)
        _refuse_conflicts(settings)
        self._settings = settings

        self.threads = settings["threads"]
        self.mem_mb = settings["mem_mb"]
        # An accent has two encodings, and names that look alike must be equal.
        self.group = unicodedata.normalize("NFC", settings.get("group", ""))
        self.condition = unicodedata.normalize("NFC", settings.get("condition", ""))
        self.resolutions = in_order(settings.get("resolutions", ()))
        self.writes_hic = "write_hic" in settings
        self.is_matched = "match_depth" in settings

        self.inputs = [Location.parse(path) for path in paths]
        self.files = [location.file for location in self.inputs]
        self.base = Location.parse(settings.get("base_uri", ""))
        self.bins = expand_home(settings.get("bins", ""))
        self.first_step = _first_step(self.inputs, settings)

        self.group_setting = _group_setting(settings)
        if self.group_setting and not self.group:
            raise ValueError(f"{self.group_setting} needs a name in the column 'group'.")

        self.options = _without(settings, _NOT_FOR_BALANCING)
        if self.is_matched and not _group_setting(self.options):
            if given.get("shared_mask") is False:
                raise ValueError("match_depth needs shared_mask, pooled or prior: pooled.")
            # `hicbalance match` implies it, but the rule that writes .hic files must be told.
            self.options["shared_mask"] = True
        self._option_locations = _files_among(self.options)

    @property
    def is_ready(self) -> bool:
        """Whether the input is an .mcool that can be balanced with no resolutions built first."""
        if self.first_step != "zoomify" or self.build_flags or self.base.file:
            return False
        (location,) = self.inputs
        return location.file.endswith(".mcool") and not location.inner

    @property
    def convert_files(self) -> dict[str, str]:
        """The files that `hicbalance convert` reads beside the inputs, by their options."""
        paths = _only(self._settings, ("bins", "chromsizes"))
        return {option: expand_home(path) for option, path in paths.items()}

    @property
    def option_files(self) -> dict[str, str]:
        """The files that balancing reads beside the map, by their options."""
        return {option: location.file for option, location in self._option_locations.items()}

    @property
    def pairs_flags(self) -> list[str]:
        """The flags that say how to read a pairs file, apart from those that name a file."""
        options = _only(self._settings, PAIRS_SETTINGS)
        return _flags(_without(options, self.convert_files))

    @property
    def build_flags(self) -> list[str]:
        """The flags of whichever rule builds the resolutions."""
        resolutions = self.resolutions
        if self.is_matched:
            # `hicbalance match` downsamples one resolution, and makes the others from it.
            divisor = common_divisor(resolutions)
            resolutions = [divisor] if divisor else []
        flags = [f"-r{term}" for term in resolutions]
        flags += [f"--field={name}" for name in self._settings.get("field", ())]
        return flags + _flags(_only(self._settings, ["assembly"]))

    @property
    def match_flags(self) -> list[str]:
        if not self.is_matched:
            return []
        settings = _only(self._settings, _MATCH_SETTINGS)
        options = {key.removeprefix("match_"): value for key, value in settings.items()}
        return _flags(options) + [f"-r{term}" for term in self.resolutions]

    @property
    def balance_flags(self) -> list[str]:
        """The flags of balancing, apart from those that name a file."""
        options = _without(self.options, self._option_locations)
        return _flags(dict(sorted(options.items())))

    @property
    def hic_balance_flags(self) -> list[str]:
        """The same for a .hic file, whose vectors always keep the total count."""
        return [flag for flag in self.balance_flags if flag != "--scale=unit"]

    @property
    def hic_version_flags(self) -> list[str]:
        return _flags(_only(self._settings, ["hic_version"]))

    @property
    def shared_settings(self) -> dict[str, Any]:
        """The settings that the samples of a group must agree on."""
        keys = ("write_hic", "hic_version", "match_depth", *_MATCH_SETTINGS)
        shared = self.options | _only(self._settings, keys)
        if self.is_matched:
            shared["resolutions"] = self.resolutions
        return shared

    @property
    def rerun_triggers(self) -> list[str]:
        """Whatever decides the result, and is not among the flags of balancing."""
        locations = [*self.inputs, self.base, *self._option_locations.values()]
        uris = [location.moved_to(location.file) for location in locations]
        return [*uris, *self.convert_files.values(), *self.build_flags, *self.pairs_flags]

    # Snakemake may fetch a job's inputs to another place. These methods take the paths it gives.

    def input_uris(self, files: Iterable[str]) -> list[str]:
        pairs = zip(self.inputs, files, strict=True)
        return [location.moved_to(file) for location, file in pairs]

    def convert_file_flags(self, files: Mapping[str, str]) -> list[str]:
        return [f"--{option}={files[option]}" for option in self.convert_files]

    def base_flags(self, files: Iterable[str]) -> list[str]:
        return [f"--base-uri={self.base.moved_to(file)}" for file in files]

    def option_file_flags(self, files: Mapping[str, str]) -> list[str]:
        flags = []
        for option, location in self._option_locations.items():
            flags.append(f"--{option}={location.moved_to(files[option])}")
        return flags


def _only(settings: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: settings[key] for key in keys if key in settings}


def _without(settings: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}


def _flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for option, value in options.items():
        flag = "--" + option.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, list):
            flags.append(f"{flag}={','.join(map(str, value))}")
        else:
            flags.append(f"{flag}={value}")
    return flags


def _files_among(options: Mapping[str, Any]) -> dict[str, "Location"]:
    """Return the files that balancing options name, which Snakemake must know as inputs."""
    files = {}
    for option, value in _only(options, ("blacklist", "include", "targets")).items():
        if option == "targets" or not names_regions(value):
            files[option] = Location(expand_home(value))
    if options.get("prior", "pooled") != "pooled":
        files["prior"] = Location.parse(options["prior"])
    return files


def _group_setting(settings: Mapping[str, Any]) -> str | None:
    """Name the setting, if any, that makes a sample's weights depend on its group."""
    for switch in ("match_depth", "pooled", "shared_mask"):
        if switch in settings:
            return switch
    return "prior: pooled" if settings.get("prior") == "pooled" else None


def _first_step(inputs: Sequence["Location"], settings: Mapping[str, Any]) -> str:
    """Name the rule that reads the sample's own files."""
    has_bins = "bins" in settings
    for location in inputs:
        _refuse_unfit_input(location, has_bins)
    cooler_settings = list(_only(settings, ("field", "base_uri")))
    file, inner = inputs[0]
    if len(inputs) > 1:
        first_step = "convert"
        described = "a sum of several rows"
    elif has_bins:
        return "convert_hicpro"
    elif map_format(file) == "hic":
        first_step = "convert_hic"
        described = "a .hic file"
    elif inner or map_format(file) == "cooler":
        return "zoomify"
    elif cooler_settings and format_by_content(file) != "text":
        # Only `zoomify` takes these settings, so this must be a cooler under another name.
        return "zoomify"
    else:
        # `convert` tells any format by its content.
        first_step = "convert"
        described = "a pairs file"
    if cooler_settings:
        raise ValueError(f"{cooler_settings[0]} is not for {described}. Put 'none' in the cell.")
    return first_step


def _refuse_unfit_input(location: "Location", has_bins: bool) -> None:
    file, inner = location
    name = file.lower()
    if has_bins and map_format(file):
        raise ValueError(f"bins is for a HiC-Pro matrix, and {file} has its own.")
    if not has_bins and name.endswith((".matrix", ".matrix.gz")):
        raise ValueError("a HiC-Pro matrix needs its _abs.bed file in the column 'bins'.")
    if name.endswith(".scool") and not inner:
        raise ValueError(
            f"path: {file} holds cells, and a row is one sample. Name a cell, as in "
            f"{file}::/cells/NAME, or sum them first with `hicbalance convert`."
        )
    if inner and (has_bins or map_format(file) == "hic"):
        raise ValueError(
            f"path: only a cooler takes ::{inner}. Choose resolutions in the column 'resolutions'."
        )


def _refuse_conflicts(settings: Mapping[str, Any]) -> None:
    """Refuse before any job starts what the command would refuse hours later."""
    for one, other in _EXCLUSIVE_SETTINGS:
        if one in settings and other in settings:
            raise ValueError(f"{one} and {other} exclude each other.")
    if "pooled" in settings and settings.get("prior") == "pooled":
        raise ValueError("pooled and prior: pooled exclude each other.")
    for key, needed in _NEEDED_SETTING.items():
        if key in settings and needed not in settings:
            raise ValueError(f"{key} needs {needed}. Set that, or put 'none' in the cell.")

    default_method = "exact" if "preset" in settings else "auto"
    may_shrink = settings.get("method", default_method) in ("auto", "shrink")
    for key in ("shrink_strength", "prior"):
        if key in settings and not may_shrink:
            raise ValueError(f"{key} needs method: shrink. Set that, or put 'none' in the cell.")

    columns = [field.partition(":")[0] for field in settings.get("field", ())]
    if columns and "count" not in columns:
        raise ValueError("field: balancing needs the counts. Add 'count'.")

"""What a job is asked to do.

The command line and the Python functions pass only the options that the user gave. `make_request`
adds the preset and the defaults, and checks the whole.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._balance.methods import make_options
from hicbalance._balance.options import Options, Spec, check_fields, option, suggest
from hicbalance._balance.zoom import terms_of
from hicbalance._contacts.budget import parse_size
from hicbalance._errors import OptionError, flag
from hicbalance._formats.address import Address, expanded
from hicbalance._formats.cooler.matrix import is_cooler
from hicbalance._formats.pairs.formats import KEEPABLE, NAMES
from hicbalance._formats.pairs.frame import PairsFrame
from hicbalance._jobs.suffixes import known_suffix
from hicbalance._jobs.tasks import address_of

Policy = Literal["auto", "error", "store_final", "store_nan", "discard"]

# The formats that `match` can write.
MATCH_FORMATS = ("mcool", "hic")
# The options that only apply to pairs files.
PAIRS_OPTIONS = ("chromsizes", "format", "columns", "zero_based", "min_mapq", "keep")
# No longer name of an assembly is written into the header of a .hic file.
MAX_ASSEMBLY_CHARACTERS = 200

# The other programs all balance exactly, and none adapts its mask to the kind of map.
_LIKE_OTHER_PROGRAMS = {"method": "exact", "adaptive": False}
_UNFILTERED = {"ignore_diags": 0, "min_nnz": 0, "mad_max": 0}
PRESETS: dict[str, dict[str, Any]] = {
    "cooler": _LIKE_OTHER_PROGRAMS,
    "juicer": _LIKE_OTHER_PROGRAMS | {"cis_only": True} | _UNFILTERED,
    "hicpro": _LIKE_OTHER_PROGRAMS | _UNFILTERED | {"min_percentile": 2},
}

# These options can name a file that the job reads.
_INPUT_FILE_OPTIONS = ("blacklist", "include", "targets", "bins", "chromsizes", "cells")
_PATH_OPTIONS = (*_INPUT_FILE_OPTIONS, "tmpdir", "iced")
# Like all fields of `Options`, these options mean nothing in a run that does not balance.
_BALANCING_ONLY = ("name", "convergence_policy", "iced", "scheduler", "client")
# These options also define the depth of a sample, so downsampling heeds them.
_DEPTH_OPTIONS = ("ignore_diags", "ignore_dist")


@dataclass(frozen=True, kw_only=True, eq=False)
class Resources:
    """The options that decide how a job runs, and not what it finds."""

    nproc: int | None = option(
        None,
        Spec(
            int,
            "The number of threads.  [default: one for each available core]",
            HelpGroup.EVERYDAY,
            least=1,
            most=4096,
            short="-p",
        ),
    )
    chunksize: int | None = option(
        None,
        Spec(
            int,
            "The largest number of pixels that a thread reads at a time.",
            HelpGroup.RESOURCES,
            least=1,
            short="-c",
        ),
    )
    memory: int | str | None = option(
        None,
        Spec(
            "SIZE",
            "Use at most this much memory, such as 4G. Pixels that do not fit are kept on disk.  "
            "[default: the available memory]",
            HelpGroup.RESOURCES,
        ),
    )
    tmpdir: str | os.PathLike[str] | None = option(
        None,
        Spec(
            "DIR",
            "The folder for temporary files, such as the pixels that do not fit in memory.  "
            "[default: $TMPDIR, or the output's folder for building a new map]",
            HelpGroup.RESOURCES,
        ),
    )
    scheduler: str | None = option(
        None,
        Spec(
            "ADDRESS",
            "Balance on the workers of this Dask scheduler, which then hold the pixels.",
            HelpGroup.RESOURCES,
        ),
    )
    client: Any = option(
        None,
        Spec("", "A Dask client, to use in place of a scheduler's address.", HelpGroup.RESOURCES),
    )

    def __post_init__(self) -> None:
        check_fields(self)
        if self.memory is not None:
            # This refuses a bad size before any work is done.
            parse_size(self.memory)
        if self.scheduler and self.client is not None:
            raise OptionError("give a scheduler or a client, not both")
        # With Dask the folder is on the workers, and need not exist here.
        if self.spill_dir and not self.on_workers and not self.spill_dir.is_dir():
            raise OptionError(f"{flag('tmpdir', str(self.tmpdir))} is not a directory")

    @property
    def on_workers(self) -> bool:
        return bool(self.scheduler) or self.client is not None

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else parse_size(self.memory)

    @property
    def spill_dir(self) -> Path | None:
        return None if self.tmpdir is None else Path(self.tmpdir)


@dataclass(frozen=True, kw_only=True, eq=False)
class Storing:
    """The options that decide what is stored, and where."""

    name: str = option(
        "weight",
        Spec("NAME", "The name of the weight column, or of the .hic vector.", HelpGroup.EVERYDAY),
    )
    force: bool = option(
        False,
        Spec(
            bool,
            "Replace weights or an output file that exist already.",
            HelpGroup.EVERYDAY,
            short="-f",
        ),
    )
    convergence_policy: Policy = option(
        "auto",
        Spec(
            "POLICY",
            "What to do if a matrix does not converge. error stores nothing and fails. discard "
            "stores nothing, store_nan stores NaN and store_final stores the last weights, and "
            "none of these three fails. auto is like error, but stores NaN for an empty matrix "
            "if another gets weights.",
            HelpGroup.CONVERGENCE,
            choices=get_args(Policy),
        ),
    )
    hic_version: int | None = option(
        None,
        Spec(
            int,
            "The format version of a new .hic file: 9, or 8 for older programs.  [default: 9]",
            HelpGroup.OUTPUT,
            least=8,
            most=9,
        ),
    )
    # The files to write, or the folder that `match` writes to.
    output: tuple[Path, ...] = ()
    # The formats in which each sample is written, if the output is a folder.
    output_formats: tuple[str, ...] = ()
    # Where to write the balanced matrix in HiC-Pro's text format.
    iced: Path | None = None
    # Whether to find the weights without storing them.
    dry_run: bool = False
    # Whether to add those of Juicer's vectors that a .hic file lacks.
    fill: bool = False
    # Whether a new map is balanced at all.
    balance: bool = True
    # Whether to measure the quality of each library, which the JSON summary needs.
    describes: bool = False

    def __post_init__(self) -> None:
        check_fields(self)
        require_different(self.written)
        if self.hic_version and ".hic" not in self.suffixes:
            way_out = f"Add {flag('format', 'hic')}" if self.output_formats else "Name one .hic"
            raise OptionError(
                f"{flag('hic_version')} is for a new .hic file, and no output is one. {way_out}."
            )
        if self.iced and self.convergence_policy in ("discard", "store_nan"):
            policy = flag("convergence_policy", self.convergence_policy)
            raise OptionError(f"{flag('iced')} needs weights, and {policy} may keep none")
        if self.fill and self.force and not self.output:
            raise OptionError(
                f"{flag('fill', True)} keeps the usable vectors and {flag('force', True)} "
                "replaces them. Give one."
            )

    @property
    def suffixes(self) -> list[str]:
        """The formats of the maps that are to be written, such as `.hic`."""
        if self.output_formats:
            return [f".{name}" for name in self.output_formats]
        return [known_suffix(path) for path in self.output]

    @property
    def written(self) -> list[Path]:
        """All paths that the job writes: the outputs, and HiC-Pro's two text files."""
        paths = list(self.output)
        if self.iced:
            paths.append(self.iced)
            paths.append(Path(f"{self.iced}.biases"))
        return paths


@dataclass(frozen=True, kw_only=True, eq=False)
class Reading:
    """The options that decide which matrices are taken from the inputs, or made of them."""

    # The terms of -r as they were typed, such as "10kb" or "1000N".
    resolutions: tuple[str, ...] = ()
    # Whether to leave out the input's own resolutions, unless `resolutions` names them.
    only: bool = True
    # Further coolers that hold the same map at other resolutions.
    base_uris: tuple[Address, ...] = ()
    # The pixel columns to sum, in the syntax of `cooler zoomify --field`.
    fields: tuple[str, ...] = ()
    bins: Path | None = option(
        None,
        Spec("FILE", "The _abs.bed file that lists the bins of a HiC-Pro matrix.", HelpGroup.INPUT),
    )
    chromsizes: Path | dict[str, int] | None = option(
        None,
        Spec(
            "FILE",
            "A chrom.sizes or .fai file with the chromosomes of the map, in their order.  "
            "[default: the header of the pairs file]",
            HelpGroup.INPUT,
        ),
    )
    format: str | None = option(
        None,
        Spec(
            "NAME",
            f"The format of the pairs file, which is one of {', '.join(NAMES)}.  "
            "[default: recognised from the content]",
            HelpGroup.INPUT,
            choices=NAMES,
        ),
    )
    columns: str | None = option(
        None,
        Spec(
            "N,N,N,N",
            "The columns of the pairs file that hold chrom1, pos1, chrom2 and pos2, counted from "
            "1. A fifth number names a column of counts.",
            HelpGroup.INPUT,
        ),
    )
    zero_based: bool = option(
        False,
        Spec(bool, "The positions in the pairs file start at 0, not 1.", HelpGroup.INPUT),
    )
    min_mapq: int | None = option(
        None,
        Spec(
            int,
            "Drop read pairs whose mapping quality is below this.  "
            "[default: 1 for Juicer's formats, and 0 for others]",
            HelpGroup.INPUT,
        ),
    )
    keep: str | None = option(
        None,
        Spec(
            "KIND,...",
            "Keep read pairs that would be dropped: duplicate, same-fragment or both.",
            HelpGroup.INPUT,
        ),
    )
    assembly: str | None = option(
        None,
        Spec(
            "NAME",
            "The name of the genome assembly to record in the output, such as hg38.  "
            "[default: the name in the inputs]",
            HelpGroup.OUTPUT,
        ),
    )
    cells: Path | tuple[str, ...] | None = option(
        None,
        Spec("FILE", "Use only the cells that this file names, one per line.", HelpGroup.SAMPLES),
    )
    contacts: int | None = option(
        None,
        Spec(
            int,
            "Downsample each sample to this many cis contacts.  "
            "[default: the depth of the shallowest sample]",
            HelpGroup.EVERYDAY,
            least=1,
        ),
    )
    seed: int = option(
        0,
        Spec(int, "The random seed for downsampling.", HelpGroup.SAMPLES),
    )
    # The inputs that are data frames.
    frames: tuple[PairsFrame, ...] = ()
    # Whether the inputs are brought to one depth, as `match` does.
    downsample: bool = False

    def __post_init__(self) -> None:
        check_fields(self)
        if not set(self.kept_rows) <= set(KEEPABLE):
            raise OptionError(
                f"{flag('keep')} takes {', '.join(KEEPABLE)} or both, not {self.keep!r}"
            )
        if self.assembly is not None and not _is_assembly_name(self.assembly):
            raise OptionError(
                f"{flag('assembly')} takes a name of up to {MAX_ASSEMBLY_CHARACTERS} ASCII "
                f"characters, such as hg38, not {self.assembly!r}"
            )

    @property
    def kept_rows(self) -> list[str]:
        """The kinds of read pair that `keep` names, spelled as in `KEEPABLE`."""
        if self.keep is None:
            return []
        kinds = self.keep.lower().replace("_", "-")
        return kinds.split(",")


def _is_assembly_name(name: object) -> bool:
    if not isinstance(name, str):
        return False
    if not (name.isascii() and name.isprintable()):
        return False
    return 0 < len(name.strip()) <= MAX_ASSEMBLY_CHARACTERS


class Request(NamedTuple):
    """All the options of one job, checked and with their defaults filled in."""

    options: Options
    resources: Resources
    storing: Storing
    reading: Reading
    # The options that the user gave. Each key is a field of one of the four classes above.
    given: Mapping[str, Any]

    @property
    def side_inputs(self) -> list[Path]:
        """The files that the options name, which no output may replace."""
        paths = []
        for name in _INPUT_FILE_OPTIONS:
            value = self.given.get(name)
            if isinstance(value, Path):
                paths.append(value)
        paths.extend(address.path for address in self.reading.base_uris)
        if self.prior:
            paths.append(self.prior.path)
        return paths

    @property
    def prior(self) -> Address | None:
        """The map that serves as the prior, if that is a file."""
        if self.options.prior is None or self.options.prior_is_pool:
            return None
        return Address.parse(self.options.prior)


def _field_names(declaration: type[Any]) -> list[str]:
    return [item.name for item in fields(declaration)]


_KNOWN_KEYS = [
    *_field_names(Options),
    *_field_names(Resources),
    *_field_names(Storing),
    *_field_names(Reading),
]


def make_request(**keywords: Any) -> Request:
    """Make a request from the options that the user gave, where None counts as not given.

    Those override the preset, which overrides the declared defaults. An option that is still None
    afterwards is decided from the map.
    """
    given = {}
    for name, value in keywords.items():
        if name not in _KNOWN_KEYS:
            raise TypeError(suggest(name, _KNOWN_KEYS))
        if value is not None:
            given[name] = _to_field_type(name, value)
    settings = _preset_settings(given) | given
    request = Request(
        options=make_options(_select(Options, settings)),
        resources=Resources(**_select(Resources, settings)),
        storing=Storing(**_select(Storing, settings)),
        reading=Reading(**_select(Reading, settings)),
        given=given,
    )
    if not request.storing.balance:
        _refuse_balancing_options(request)
    return request


def _select(declaration: type[Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that are fields of this dataclass."""
    return {name: settings[name] for name in _field_names(declaration) if name in settings}


def _preset_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    name = given.get("preset")
    if name is None and given.get("fill"):
        name = "juicer"
    if name is None:
        return {}
    # An unknown name has no settings, and `Options` refuses it.
    settings = dict(PRESETS.get(name, {}))
    settings["preset"] = name
    if given.get("trans_only"):
        # The preset's cis-only mode gives way, instead of contradicting the user.
        settings["cis_only"] = False
    return settings


def _refuse_balancing_options(request: Request) -> None:
    """Refuse the options that a run without balancing would ignore."""
    defaults = vars(Options()) | vars(Storing())
    for name, value in request.given.items():
        if name not in _BALANCING_ONLY and not hasattr(Options, name):
            continue
        if request.reading.downsample and name in _DEPTH_OPTIONS:
            continue
        # The Python functions pass some defaults on as if they were given.
        default = defaults.get(name)
        if default is not None and value == default:
            continue
        raise OptionError(f"{flag(name)} is for balancing, and {flag('balance', False)} does none")


def _to_field_type(name: str, value: Any) -> Any:
    """Convert any of the forms in which an option can be given to the type of its field."""
    match name:
        case "output":
            return tuple(expanded(path) for path in _one_or_many(value))
        case "base_uris":
            return tuple(address_of(source) for source in _one_or_many(value))
        case "fields":
            return tuple(str(column) for column in _one_or_many(value))
        case "resolutions":
            return terms_of(value)
        case "columns":
            return ",".join(terms_of(value))
        case "keep":
            kinds = ",".join(terms_of(value))
            return kinds if kinds else None
        case "preset" | "format":
            return str(value).lower()
        case "cells" if isinstance(value, Iterable) and not _is_path(value):
            return tuple(str(cell) for cell in value)
        case "chromsizes" if isinstance(value, dict):
            return value
    if name not in _PATH_OPTIONS:
        return value
    if _is_path(value):
        return expanded(value)
    if hasattr(Options, name):
        # Regions and targets may also be arrays or data frames.
        return value
    raise OptionError(f"{flag(name)} must be a path, and not a {type(value).__name__}")


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _one_or_many(value: Any) -> list[Any]:
    if _is_path(value) or is_cooler(value):
        return [value]
    return list(value)


def require_different(outputs: Sequence[Path]) -> None:
    """Refuse outputs that are one file, by whichever spelling or link."""
    distinct = {path.resolve() for path in outputs}
    if len(distinct) < len(outputs):
        raise OptionError("the outputs need different files")


def split_formats(value: object) -> dict[str, Any]:
    """Split the --format of `match` into the options `output_formats` and `format`.

    It names the formats to write, and may add the format of the pairs files.
    """
    names = [term.lower().removeprefix(".") for term in terms_of(value)]
    distinct = list(dict.fromkeys(names))
    output_formats = [name for name in distinct if name in MATCH_FORMATS]
    pairs_formats = [name for name in distinct if name in NAMES]
    has_unknown = len(output_formats) + len(pairs_formats) < len(distinct)
    if not names or has_unknown or len(pairs_formats) > 1:
        raise OptionError(
            f"{flag('format')} must be mcool, hic or both, and may add one of {', '.join(NAMES)} "
            f"for the pairs files. It is {','.join(names)!r}"
        )
    if not output_formats:
        output_formats = ["mcool"]
    pairs_format = pairs_formats[0] if pairs_formats else None
    return {"output_formats": tuple(output_formats), "format": pairs_format}

"""What a job is asked to do. Both fronts pass only what the user gave, and it is layered here."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from hicbalance._balance.methods import make_options
from hicbalance._balance.options import Options, Spec, check_fields, option, suggest
from hicbalance._balance.zoom import terms_of
from hicbalance._contacts.budget import parse_size
from hicbalance._errors import OptionError, flag
from hicbalance._formats.address import Address, expanded
from hicbalance._formats.cooler.matrix import is_cooler
from hicbalance._formats.lists.formats import KEEPABLE, NAMES
from hicbalance._formats.lists.frame import PairsFrame
from hicbalance._jobs.suffixes import known_suffix
from hicbalance._jobs.tasks import address_of

Policy = Literal["auto", "error", "store_final", "store_nan", "discard"]

MATCH_FORMATS = ("mcool", "hic")
LIST_OPTIONS = ("chromsizes", "format", "columns", "zero_based", "min_mapq", "keep")
MAX_ASSEMBLY_CHARACTERS = 200  # A .hic file is given no more.

_PEER = {"method": "exact", "adaptive": False}
PRESETS: dict[str, dict[str, Any]] = {
    "cooler": _PEER,
    "juicer": _PEER | {"cis_only": True, "ignore_diags": 0, "min_nnz": 0, "mad_max": 0},
    "hicpro": _PEER | {"ignore_diags": 0, "min_nnz": 0, "mad_max": 0, "min_percentile": 2},
}
_PATHS = ("blacklist", "include", "targets", "tmpdir", "bins", "chromsizes", "iced", "cells")
_FOR_BALANCING = ("name", "convergence_policy", "iced", "scheduler", "client")


@dataclass(frozen=True, kw_only=True, eq=False)
class Resources:
    """The options that decide how a job runs, and not what it finds."""

    nproc: int | None = option(
        None, Spec(int, "Threads.  [default: the cores this process may use]", 1, 4096)
    )
    chunksize: int | None = option(None, Spec(int, "The most pixels a thread reads at a time.", 1))
    memory: int | str | None = option(
        None, Spec("SIZE", "Bound on peak memory, such as 4G.  [default: what is available]")
    )
    tmpdir: str | os.PathLike[str] | None = option(
        None, Spec("DIR", "Where pixels go that do not fit in memory.  [default: $TMPDIR]")
    )
    scheduler: str | None = option(
        None, Spec("ADDRESS", "Hold the pixels on the workers of this Dask scheduler.")
    )
    client: Any = option(None, Spec("", "A Dask client to use instead."))

    def __post_init__(self) -> None:
        check_fields(self)
        self.memory_bytes  # noqa: B018  (refuses a bad size now)
        if self.scheduler and self.client is not None:
            raise OptionError("give a scheduler or a client, not both")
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

    name: str = option("weight", Spec("NAME", "The column of weights."))
    force: bool = option(False, Spec(bool, "Replace an existing column or output file."))
    convergence_policy: Policy = option(
        "auto",
        Spec(
            "POLICY",
            "What to do without convergence. auto is error, but stores NaN for an empty matrix "
            "among several.",
            choices=get_args(Policy),
        ),
    )
    hic_version: int | None = option(
        None,
        Spec(int, "That of a new .hic file: 9, or 8 for older programs.  [default: 9]", 8, 9),
    )
    output: tuple[Path, ...] = ()
    output_formats: tuple[str, ...] = ()  # Of each sample's files, where the output is a folder.
    iced: Path | None = None
    dry_run: bool = False
    fill: bool = False
    balance: bool = True
    describes: bool = False  # Whether each result is to have its library's figures.

    def __post_init__(self) -> None:
        check_fields(self)
        require_different(self.written)
        if self.hic_version and ".hic" not in self.suffixes:
            way_out = f"Add {flag('format', 'hic')}" if self.output_formats else "Name one .hic"
            raise OptionError(
                f"{flag('hic_version')} is for a new .hic file, and no output is one. {way_out}."
            )
        if self.iced and (policy := self.convergence_policy) in ("discard", "store_nan"):
            raise OptionError(
                f"{flag('iced')} needs weights, and {flag('convergence_policy', policy)} may "
                "keep none"
            )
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
        return [*self.output, *([self.iced, Path(f"{self.iced}.biases")] if self.iced else [])]


@dataclass(frozen=True, kw_only=True, eq=False)
class Reading:
    """The options that decide which matrices are taken from the inputs, or made of them."""

    resolutions: tuple[str, ...] = ()
    only: bool = True  # Whether to leave out the input's levels, unless they are listed.
    base_uris: tuple[Address, ...] = ()
    fields: tuple[str, ...] = ()
    bins: Path | None = option(None, Spec("FILE", "The _abs.bed file of a HiC-Pro matrix."))
    chromsizes: Path | dict[str, int] | None = option(
        None, Spec("FILE", "A list's contigs and their sizes, in order.  [default: its header's]")
    )
    format: str | None = option(
        None, Spec("NAME", "A list's format.  [default: told by its content]", choices=NAMES)
    )
    columns: str | None = option(
        None,
        Spec("N,N,N,N", "A list's columns of chrom1, pos1, chrom2, pos2 and any score, from 1."),
    )
    zero_based: bool = option(False, Spec(bool, "A list's positions count from 0."))
    min_mapq: int | None = option(
        None,
        Spec(int, "Drop a list's rows below this quality.  [default: 1 for Juicer's, else 0]"),
    )
    keep: str | None = option(
        None, Spec("KIND,...", "Keep a list's rows of these kinds: duplicate, same-fragment.")
    )
    assembly: str | None = option(
        None, Spec("NAME", "The genome's name, such as hg38.  [default: that in the inputs]")
    )
    cells: Path | tuple[str, ...] | None = option(
        None, Spec("FILE", "Take only the cells that this file names, one on each line.")
    )
    contacts: int | None = option(
        None, Spec(int, "The depth to thin to.  [default: that of the shallowest sample]", 1)
    )
    seed: int = option(0, Spec(int, "Seeds the random draws."))
    frames: tuple[PairsFrame, ...] = ()  # These are the inputs that are data frames.
    downsample: bool = False  # Whether the inputs are brought to one depth, as `match` does.

    def __post_init__(self) -> None:
        check_fields(self)
        if not set(self.kept_rows) <= set(KEEPABLE):
            raise OptionError(
                f"{flag('keep')} takes {', '.join(KEEPABLE)} or both, not {self.keep!r}"
            )
        if self.assembly is not None and not _is_assembly(self.assembly):
            raise OptionError(
                f"{flag('assembly')} takes a name of up to {MAX_ASSEMBLY_CHARACTERS} ASCII "
                f"characters, such as hg38, not {self.assembly!r}"
            )

    @property
    def kept_rows(self) -> list[str]:
        return [] if self.keep is None else self.keep.lower().replace("_", "-").split(",")


def _is_assembly(name: object) -> bool:
    if not isinstance(name, str):
        return False
    return (
        name.isascii() and name.isprintable() and 0 < len(name.strip()) <= MAX_ASSEMBLY_CHARACTERS
    )


# Every key that a request may have is a field of one of these classes.
_KEYS = [item.name for part in (Options, Resources, Storing, Reading) for item in fields(part)]


class Request(NamedTuple):
    options: Options
    resources: Resources
    storing: Storing
    reading: Reading
    given: Mapping[str, Any]

    @property
    def side_inputs(self) -> list[Path]:
        """The files that the options name, which no output may replace."""
        named = (self.given.get(name) for name in _PATHS if name not in ("tmpdir", "iced"))
        maps = filter(None, (*self.reading.base_uris, self.prior))
        return [path for path in named if isinstance(path, Path)] + [at.path for at in maps]

    @property
    def prior(self) -> Address | None:
        prior = self.options.prior
        return None if prior is None or self.options.prior_is_pool else Address.parse(prior)


def require_different(outputs: Sequence[Path]) -> None:
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise OptionError("the outputs need different files")


def make_request(**given: Any) -> Request:
    """Layer the declared defaults, the preset and what was given. The map decides the rest."""
    for name in given:
        if name not in _KEYS:
            raise TypeError(suggest(name, _KEYS))
    given = {name: _typed(name, value) for name, value in given.items() if value is not None}
    layered = _preset(given) | given

    def share(declared: type[Any]) -> dict[str, Any]:
        return {item.name: layered[item.name] for item in fields(declared) if item.name in layered}

    request = Request(
        make_options(share(Options)),
        Resources(**share(Resources)),
        Storing(**share(Storing)),
        Reading(**share(Reading)),
        given,
    )
    defaults = vars(Options()) | vars(Storing())
    for name, value in () if request.storing.balance else given.items():
        needless = name in _FOR_BALANCING or hasattr(Options, name)
        needless &= not (request.reading.downsample and name in ("ignore_diags", "ignore_dist"))
        if needless and (defaults.get(name) is None or value != defaults[name]):
            raise OptionError(
                f"{flag(name)} is for balancing, and {flag('balance', False)} does none"
            )
    return request


def _typed(name: str, value: Any) -> Any:
    is_path = isinstance(value, str | os.PathLike)
    if name in ("output", "base_uris", "fields"):
        read = {"output": expanded, "base_uris": address_of, "fields": str}[name]
        return tuple(map(read, [value] if is_path or is_cooler(value) else value))
    if name == "cells" and not is_path and isinstance(value, Iterable):
        return tuple(map(str, value))
    if name == "chromsizes" and isinstance(value, dict):
        return value
    if name in _PATHS and not (is_path or hasattr(Options, name)):
        raise OptionError(f"{flag(name)} must be a path, and not a {type(value).__name__}")
    if name in ("columns", "keep"):
        terms = ",".join(terms_of(value))
        return (terms or None) if name == "keep" else terms
    if name in ("preset", "format"):
        return str(value).lower()
    if name == "resolutions":
        return terms_of(value)
    return expanded(value) if name in _PATHS and is_path else value


def split_formats(value: object) -> dict[str, Any]:
    """Read the --format of a match, which names the outputs' formats and perhaps the lists'."""
    names = [term.lower().removeprefix(".") for term in terms_of(value)]
    of_lists = set(names) - set(MATCH_FORMATS)
    if not names or len(of_lists) > 1 or not of_lists <= set(NAMES):
        raise OptionError(
            f"{flag('format')} must be mcool, hic or both, and may add one of {', '.join(NAMES)} "
            f"for the lists. It is {','.join(names)!r}"
        )
    of_outputs = tuple(name for name in dict.fromkeys(names) if name in MATCH_FORMATS)
    return {"output_formats": of_outputs or ("mcool",), "format": next(iter(of_lists), None)}


def _preset(given: Mapping[str, Any]) -> dict[str, Any]:
    name = given.get("preset", "juicer" if given.get("fill") else "")
    settings = PRESETS.get(name, {}) | {"preset": name or None}
    # A preset's mode gives way to the other one, instead of contradicting it.
    return settings | ({"cis_only": False} if given.get("trans_only") else {})

"""Converting a foreign map to a balanced cooler."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hicbalance._balance.zoom import expand
from hicbalance._errors import OptionError, flag
from hicbalance._formats.juicer.read import read_header
from hicbalance._formats.safe import reading
from hicbalance._formats.sources import Heading, Stream
from hicbalance._formats.text import hicpro
from hicbalance._jobs.building import Conversion
from hicbalance._jobs.policy import Storing
from hicbalance._jobs.runner import Runner

HICPRO_PRESETS = {"hicpro": {"ignore_diags": 0, "min_nnz": 0, "mad_max": 0, "min_percentile": 2}}


def convert_hic(
    runner: Runner, storing: Storing, path: Path, resolutions: Sequence[int] | None
) -> Conversion:
    """Plan to write the raw counts of a .hic file to a balanced .mcool."""
    source = read_header(path)
    attributes = {"genome-assembly": source.assembly} if source.assembly else {}

    def level(size: int) -> Stream:
        pixels = partial(source.pixels, size, warn=runner.progress.warn)
        return Stream(path, lambda: Heading(source.genome(size), attributes), pixels)

    stored = {size: level(size) for size in source.resolutions}
    return Conversion(runner, storing, [path], stored, set(resolutions or stored))


def convert_hicpro(
    runner: Runner,
    storing: Storing,
    path: Path,
    bins: Path,
    iced: Path | None,
    resolutions: Sequence[str] = (),
) -> Conversion:
    """Plan to write HiC-Pro's triplets to a balanced cooler, and perhaps normalised to `iced`.

    With `resolutions` it is an .mcool.
    """
    if iced and (policy := storing.convergence_policy) in ("discard", "store_nan"):
        raise OptionError(
            f"{flag('iced')} needs weights, and {flag('convergence_policy')} {policy} may keep none"
        )
    table, warn = hicpro.read_bins(bins), runner.progress.warn
    heading, base = Heading(table.genome), table.genome.binsize or 1
    sizes = expand(resolutions, base, heading.breadth(base), warn) or {base}
    if iced and base not in sizes:
        raise OptionError(
            f"{flag('iced')} needs the matrix's own resolution. Add {base} to "
            f"{flag('resolutions')}."
        )
    if not resolutions and storing.output and storing.output.suffix.lower() == ".mcool":
        warn(
            f"{storing.output} gets the layout of a .cool. For an .mcool, give "
            f"{flag('resolutions')} {base} or {flag('resolutions')} N."
        )

    def export(cooler: Path, matrix: Path, biases: Path) -> None:
        with reading(cooler) as file:
            group = file[f"resolutions/{base}"] if resolutions else file
            hicpro.write_iced(group, storing.name, table.ids, matrix, biases)

    stored = {base: Stream(path, lambda: heading, partial(hicpro.read_pixels, path, table, warn))}
    return Conversion(
        runner,
        storing,
        [path, bins],
        stored,
        sizes,
        nested=bool(resolutions),
        texts=iced_files(iced),
        export=export if iced else None,
    )


def iced_files(iced: Path | None) -> list[Path]:
    return [iced, Path(f"{iced}.biases")] if iced else []

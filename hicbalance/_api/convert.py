"""Converting a foreign map: write it as a temporary cooler, balance that, and publish it."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import h5py

from hicbalance._api.job import FileJob
from hicbalance._api.outcome import Outcome
from hicbalance._api.policy import Storing
from hicbalance._api.runner import Runner
from hicbalance._contacts.budget import require_room
from hicbalance._errors import OptionError
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.create import create_cooler
from hicbalance._formats.juicer.read import read_header
from hicbalance._formats.safe import reading, staged
from hicbalance._formats.text import hicpro
from hicbalance._hic.genome import Genome


@dataclass
class Conversion:
    """A `Job`. `genome` is the finest bin table, and `write` makes the unbalanced cooler.

    `export` gets the balanced cooler and a draft of each of `texts`, which appear with it.
    """

    runner: Runner
    storing: Storing
    inputs: Sequence[Path]
    genome: Genome
    write: Callable[[Path], None]
    texts: Sequence[Path] = ()
    export: Callable[..., None] | None = None
    several = succeeded = False

    def __post_init__(self) -> None:
        if "::" in str(self._output.resolve()):
            raise OptionError("--output takes a file, and no ::GROUP")
        # What does not fit the bins is refused now, and not after a long conversion.
        require_room(self.runner.resources.memory_bytes, self.genome.bins)
        self.runner.regions.problem(self.genome)

    @property
    def _output(self) -> Path:
        assert self.storing.output
        return self.storing.output

    def run(self) -> Generator[Outcome]:
        runner, inputs = self.runner, [*self.inputs, *self.runner.regions.paths]
        with ExitStack() as stack:
            *drafts, cooler = (
                stack.enter_context(staged(target, force=self.storing.force, inputs=inputs))
                for target in (*self.texts, self._output)
            )
            runner.progress.matrix(str(self.inputs[0]))
            self.write(cooler)
            in_place = replace(self.storing, output=None)
            job = FileJob(runner, Address(cooler), None, in_place, known_as=self._output)
            self.several = job.several
            yield from job.run()
            if self.export:
                self.export(cooler, *drafts)
        self.succeeded = True


def convert_hic(
    runner: Runner, storing: Storing, path: Path, resolutions: Sequence[int] | None
) -> Conversion:
    """Plan to write the raw counts of a .hic file to a balanced .mcool."""
    source = read_header(path)
    sizes = source.choose(resolutions)

    def write(target: Path) -> None:
        with h5py.File(target, "w") as file:
            file.attrs.update({"format": "HDF5::MCOOL", "format-version": 2})
            for size in sizes:
                runner.progress.stage(f"converting {size:,} bp")
                group = file.create_group(f"resolutions/{size}")
                pixels = source.pixels(size, target.parent, runner.progress.warn)
                create_cooler(group, source.genome(size), pixels, source.assembly)

    return Conversion(runner, storing, [path], source.genome(sizes[0]), write)


def convert_hicpro(
    runner: Runner, storing: Storing, path: Path, bins: Path, iced: Path | None
) -> Conversion:
    """Plan to write HiC-Pro's triplets to a balanced .cool, and perhaps normalised to `iced`."""
    if iced and (policy := storing.convergence_policy) in ("discard", "store_nan"):
        raise OptionError(f"--iced needs weights, and --convergence-policy {policy} may keep none")
    table = hicpro.read_bins(bins)

    def write(target: Path) -> None:
        runner.progress.stage("converting")
        hicpro.convert_hicpro(path, table, target, runner.progress.warn)

    def export(cooler: Path, matrix: Path, biases: Path) -> None:
        with reading(cooler) as file:
            hicpro.write_iced(file, storing.name, table.ids, matrix, biases)

    texts, inputs = iced_files(iced), [path, bins]
    return Conversion(runner, storing, inputs, table.genome, write, texts, export if iced else None)


def iced_files(iced: Path | None) -> list[Path]:
    return [iced, Path(f"{iced}.biases")] if iced else []

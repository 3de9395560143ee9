"""Stores that are new files. They take the pixels as well as the weights.

Each is written under a temporary name, so it is either whole or absent.
"""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from hicbalance._arrays import MAX_WHOLE_IN_SINGLE, Vector
from hicbalance._contacts.budget import affordable_readers
from hicbalance._contacts.layout import Mode
from hicbalance._contacts.level import Level
from hicbalance._contacts.load import add_to_sorter
from hicbalance._contacts.pixels import SHARD_PIXELS
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import HicBalanceError, OptionError, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.base import HeldMatrix
from hicbalance._formats.cooler.create import creating
from hicbalance._formats.juicer.create import DEFAULT_VERSION, HicWriter, make_header
from hicbalance._formats.juicer.expected import divisors, normalise_divisors
from hicbalance._formats.juicer.matrix import join
from hicbalance._formats.juicer.names import JUICERS
from hicbalance._formats.record import Record, require_column_name
from hicbalance._formats.sources import Loaded, MapMetadata
from hicbalance._formats.text.hicpro import write_iced
from hicbalance._jobs.inputs import Plan
from hicbalance._jobs.request import Storing
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.base import Store
from hicbalance._jobs.stores.hic_store import vector_name
from hicbalance._jobs.stores.juicers import juicers_weights
from hicbalance._jobs.suffixes import known_suffix
from hicbalance._jobs.tasks import Outcome, Sample, Task

# Among the names of a .hic file's vectors, this stands for the raw counts.
RAW = ""


class NewFile(Store):
    """What all new files share: the plan of what they are made from."""

    def __init__(self, runner: Runner, storing: Storing, target: Path, plan: Plan) -> None:
        super().__init__(runner, storing, target)
        self.plan = plan

    def group(self, size: int) -> str:
        return f"/resolutions/{size}"


class NewCooler(NewFile):
    """An .mcool, or else a .cool whose root is its one resolution."""

    def reserve(self) -> None:
        require_column_name(self.name)
        self.path = self.stage(self.target, self.plan.inputs)
        self._open = self.enter_context(ExitStack())
        self._writer = self._open.enter_context(
            creating(self.path, self.runner.threads, nested=self._nested)
        )

    @property
    def _nested(self) -> bool:
        suffix = known_suffix(self.target)
        if suffix in (".cool", ".mcool"):
            return suffix == ".mcool"
        return self.plan.nested

    def group(self, size: int) -> str:
        return super().group(size) if self._nested else "/"

    def write(self, size: int, heading: MapMetadata, loaded: Loaded) -> None:
        group = self.group(size)
        extents = self._writer.write(group, heading, loaded.level, loaded.copies)
        for name, extent in extents.items():
            dtype = loaded.level.types[name]
            expected = loaded.totals[name]
            rtol = float(np.finfo(dtype).eps) if dtype.kind == "f" else 0
            if not expected.agrees(extent, rtol):
                raise HicBalanceError(
                    f"{name} would sum to {extent.total:,} as {dtype}, and the input's "
                    f"sums to {expected.total:,}. Nothing was written.",
                    Address(self.target, group),
                )
        if loaded.carry:
            self._writer.edit(loaded.carry, group)

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        assert outcome.result
        self.runner.progress.stage("storing")
        self._writer.store(self.group(task.size), Record.of(outcome.result, self.name))
        return outcome

    def commit(self) -> None:
        self.runner.progress.stage("syncing")
        self._open.close()


class NewHic(NewFile):
    """A .hic file. Its readers ask for vectors by name, so it gets Juicer's beside our own."""

    def reserve(self) -> None:
        self.name = vector_name(self.runner.request)
        if list(self.plan.fields) != ["count"]:
            raise OptionError(
                f"a .hic file holds counts alone. Drop {flag('fields')}.", self.target
            )
        base = min(self.plan.stored)
        with naming(self.target):
            heading = self.plan.stored[base].heading()
            version = self.storing.hic_version or DEFAULT_VERSION
            header = make_header(heading, base, self.plan.sizes, version)
        self.path = self.stage(self.target, self.plan.inputs)
        self._warned_of_rounding = False
        self._file = self.enter_context(self.path.open("xb"))
        tmpdir = self.runner.resources.spill_dir or self.target.parent
        self._writer = HicWriter(self._file, header, self.runner.threads, tmpdir)
        self.enter_context(self._writer)

    def write(self, size: int, heading: MapMetadata, loaded: Loaded) -> None:
        level = loaded.level
        runner = self.runner
        address = Address(self.target, self.group(size))
        with ExitStack() as stack, naming(address):
            if level.square:  # A .hic file holds the upper triangle alone.
                with Sorter(level.bins, level.room) as sorter:
                    add_to_sorter(level, sorter, runner.threads)
                    level = stack.enter_context(closing(sorter.level(runner.threads)))
            self._writer.write(size, heading, level)
            self._mention_losses(level, loaded)
            sample = Sample(address, HeldMatrix(heading.genome, level))
            weights = {RAW: np.ones(level.bins)}
            if runner.request.storing.balance:
                juicer_names = set(JUICERS) - {self.name}
                weights |= juicers_weights(runner, sample, juicer_names)
            self._store(sample, size, weights, "cis")

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        assert outcome.result
        weights = {self.name: outcome.result.weights}
        self._store(task.sample, task.size, weights, self.runner.options.mode)
        return outcome

    def commit(self) -> None:
        self._writer.finish()
        self._file.close()

    def _store(self, sample: Sample, size: int, weights: dict[str, Vector], mode: Mode) -> None:
        """Store each of the named weights as vectors, with the expected values under them."""
        header = self._writer.header
        with sample.open() as matrix:
            genome = matrix.genome()
            table = matrix.pixels()
        # Names that have the same array, as KR and SCALE do, share their stored vectors.
        names_by_array: dict[int, list[str]] = {}
        for name, values in weights.items():
            names_by_array.setdefault(id(values), []).append(name)
        groups = list(names_by_array.values())
        vectors = [divisors(header, size, genome, weights[names[0]], mode) for names in groups]
        norms = [(join(each, np.diff(genome.offsets)), mode, ()) for each in vectors]
        readers = affordable_readers(self.runner.resources.memory_bytes, table.grain)
        found = normalise_divisors(header, size, table, genome, readers, self.runner.threads, norms)
        for names, by_chromosome, (factors, expected) in zip(groups, vectors, found, strict=True):
            if names == [RAW]:
                self._writer.store_raw(size, expected)
            else:
                scaled = {k: vector * factors[k] for k, vector in by_chromosome.items()}
                self._writer.store(names, size, scaled, expected)

    def _mention_losses(self, level: Level, loaded: Loaded) -> None:
        warn = self.runner.progress.warn
        if loaded.extra_columns:
            warn(f"{self.target}: a .hic file has no place for {', '.join(loaded.extra_columns)}.")
        if not self._warned_of_rounding and _needs_double_precision(level):
            self._warned_of_rounding = True
            warn(f"{self.target}: some counts are rounded, since the format has single precision.")


def _needs_double_precision(level: Level) -> bool:
    extent = level.extents["count"]
    if extent.whole and extent.most <= MAX_WHOLE_IN_SINGLE:
        return False
    for lo in range(0, level.size, SHARD_PIXELS):
        counts = level.read(lo, min(lo + SHARD_PIXELS, level.size)).counts
        if (counts != counts.astype(np.float32)).any():
            return True
    return False


class Iced(NewFile):
    """HiC-Pro's normalised matrix and its biases, at the resolution of the input."""

    def reserve(self) -> None:
        *_, matrix_path, biases_path = self.storing.written
        self._matrix_draft = self.stage(matrix_path, self.plan.inputs)
        self._biases_draft = self.stage(biases_path, self.plan.inputs)
        self._input_size = min(self.plan.stored)
        self._ids = self.plan.stored[self._input_size].heading().ids
        # If that resolution gets no weights, the outputs are an empty matrix and NaN biases.
        self._matrix_draft.touch()
        np.savetxt(self._biases_draft, np.full(len(self._ids), np.nan))

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        is_input_resolution = outcome.address.group in ("/", self.group(self._input_size))
        result = outcome.result
        if is_input_resolution and result and result.kept:
            with task.sample.open() as matrix:
                write_iced(
                    matrix, result.weights, self._ids, self._matrix_draft, self._biases_draft
                )
        return outcome


class SeveralStores(Store):
    """Stores that get the same pixels and weights. The first one names the matrices."""

    def __init__(self, first: Store, *others: Store) -> None:
        super().__init__(first.runner, first.storing, first.target)
        self.stores: Sequence[Store] = first, *others
        self.path = first.path

    def write(self, size: int, heading: MapMetadata, loaded: Loaded) -> None:
        for store in self.stores:
            store.write(size, heading, loaded)

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        for store in self.stores:
            outcome = store.add(task, outcome)
        return outcome

    def commit(self) -> None:
        for store in self.stores:
            store.commit()

"""Reading and balancing matrices one after another, with one set of options and threads."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple, Self

from hicbalance._balance import pipeline
from hicbalance._balance.methods import make_options
from hicbalance._balance.methods.base import Method
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._balance.result import Result
from hicbalance._contacts.base import Contacts
from hicbalance._contacts.budget import allot
from hicbalance._contacts.layout import Geometry
from hicbalance._contacts.load import ShardSummary, in_order, load, require_symmetry
from hicbalance._contacts.pixels import PixelSource
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.base import Genomes, Matrix, Origin
from hicbalance._formats.files import open_matrix, open_pixels
from hicbalance._formats.safe import Stamp, stamp
from hicbalance._jobs.priors import find_prior
from hicbalance._jobs.regions import Regions
from hicbalance._jobs.resources import Resources
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool


class Balanced(NamedTuple):
    """A result, and what is needed to store it only beside the pixels that it came from."""

    result: Result
    origin: Origin


class Sample(NamedTuple):
    """A matrix in a file, or one that the caller holds and that `address` only names."""

    address: Address
    held: Matrix | None = None

    @contextmanager
    def open(self) -> Iterator[Matrix]:
        with (
            naming(self.address),
            nullcontext(self.held) if self.held else open_matrix(self.address) as matrix,
        ):
            yield matrix

    def stamp(self) -> Stamp:
        return Stamp(0, 0, 0, 0) if self.held else stamp(self.address.path)


class _Loaded(NamedTuple):
    contacts: Contacts
    summaries: list[ShardSummary]
    repeats: int = 0


def take(declared: type[Any], arguments: dict[str, Any]) -> Any:
    """Build a dataclass from the arguments that it declares, and remove those."""
    return declared(**_named(declared, arguments))


def _named(declared: type[Any], arguments: dict[str, Any]) -> dict[str, Any]:
    return {f.name: arguments.pop(f.name) for f in fields(declared) if f.name in arguments}


class Runner:
    """Use it as a context manager. `arguments` are the fields of Options and Resources.

    Only a caller that can balance matrices `together` may be given an option that asks for it.
    """

    def __init__(
        self, arguments: dict[str, Any], progress: Progress, *, together: bool = False
    ) -> None:
        arguments = dict(arguments)
        self.options = make_options(_named(Options, arguments))
        self.resources: Resources = take(Resources, arguments)
        if arguments:
            raise TypeError(f"there is no option {min(arguments)!r}")
        if self.options.together and not together:
            raise OptionError(
                f"{self.options.together} needs several samples: give them to hicbalance cool, "
                "or to balance_together"
            )
        self.progress = progress
        self.regions = Regions(self.options, progress.warn)
        self._genomes = Genomes(self.resources.memory_bytes)
        self._stack = ExitStack()
        self._client = self.resources.client
        self.threads = self._stack.enter_context(ThreadPool(self.resources.nproc))

    def __enter__(self) -> Self:
        if self.resources.scheduler:
            from hicbalance._contacts.cluster import connect

            self._client = self._stack.enter_context(connect(self.resources.scheduler))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def on_workers(self) -> bool:
        return self._client is not None

    def problem(self, matrix: Matrix) -> Problem:
        return self.regions.problem(self._genomes.of(matrix))

    def balance_stored(
        self,
        address: Address,
        opened: Matrix | None = None,
        adjust: Callable[[Problem], Problem] | None = None,
        method: Method | None = None,
    ) -> Balanced:
        """Balance a matrix in a file. Unless `opened` by the caller, it is closed for the solve."""
        with (sample := Sample(address, opened)).open() as matrix:
            problem = self.problem(matrix)
            problem = adjust(problem) if adjust else problem
            self._require_other_prior(sample, problem)
            mark = sample.stamp()
            source = matrix.pixels(problem.options.cis_only)
            loaded = self._load(source, problem, address if opened is None else None)
        checksums = [(summary.span, summary.checksum) for summary in loaded.summaries]
        with naming(address):
            result = self._solve(loaded, problem, method)
        result = replace(result, warnings=(*source.warnings, *result.warnings))
        return Balanced(result, Origin(mark, checksums))

    def balance_table(self, source: PixelSource, problem: Problem) -> Result:
        return self._solve(self._load(source, problem, None), problem)

    def _require_other_prior(self, sample: Sample, problem: Problem) -> None:
        prior, (path, group) = self.regions.prior, sample.address
        in_same_file = prior and path.exists() and path.samefile(prior.path)
        if prior and in_same_file and find_prior(prior, problem.genome).group == (group or "/"):
            raise InputError(
                f"is its own {flag('prior')}, so its contacts would count twice. Leave it out."
            )

    def _load(self, source: PixelSource, problem: Problem, address: Address | None) -> _Loaded:
        resources, selection = self.resources, problem.selection
        geometry = Geometry.of(selection.bins, source.size, source.grain, resources.chunksize)
        spans = geometry.spans(0, source.size)
        memory, tmpdir = resources.memory_bytes, resources.spill_dir
        self.progress.stage("reading", source.size)
        if self._client is not None and spans:
            from hicbalance._contacts.cluster import Cluster, Order

            if address:
                absolute = address._replace(path=address.path.resolve())
                opener = partial(open_pixels, absolute, problem.options.cis_only)
                order = Order(opener, spans, selection, geometry, memory, tmpdir)
                cluster = Cluster(self._client, order)
                if source.distinct or in_order(cluster.summaries):
                    require_symmetry(cluster.summaries)
                    return _Loaded(cluster, cluster.summaries)
                cluster.close()
            why = "the pixels are not sorted" if address else "workers can only read closed files"
            self.progress.warn(f"balancing {address or 'the matrix'} without Dask: {why}.")
        allowance = allot(memory, selection.bins, source.size, geometry, self.threads.size, tmpdir)
        tiles, summaries = load(
            source, spans, selection, geometry, allowance, self.threads, self.progress
        )
        with ExitStack() as on_error:
            on_error.callback(tiles.close)
            require_symmetry(summaries)
            repeats = 0 if source.distinct or in_order(summaries) else tiles.find_repeats()
            on_error.pop_all()
        return _Loaded(tiles, summaries, repeats)

    def _solve(self, loaded: _Loaded, problem: Problem, method: Method | None = None) -> Result:
        whole = all(shard.whole for shard in loaded.summaries)
        problem = replace(problem, whole_counts=whole, memory=self.resources.memory_bytes)
        with closing(loaded.contacts):
            result = pipeline.balance(loaded.contacts, problem, self.threads, self.progress, method)
        if not loaded.repeats:
            return result
        warning = f"{loaded.repeats:,} duplicate pixels were summed with the first of their kind."
        return replace(result, warnings=(warning, *result.warnings))

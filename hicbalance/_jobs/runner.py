"""Reading and balancing matrices one after another, with one set of options and threads."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

from hicbalance._balance import pipeline
from hicbalance._balance.audit import Streamed
from hicbalance._balance.capture import Enrichment
from hicbalance._balance.decision import decide
from hicbalance._balance.distances import Diagonals, Library
from hicbalance._balance.limits import Screen
from hicbalance._balance.pipeline import NOTHING_SETTLED, Settled
from hicbalance._balance.problem import Problem
from hicbalance._balance.result import Result, with_details
from hicbalance._contacts.base import Contacts, Coverage
from hicbalance._contacts.budget import Room, allot
from hicbalance._contacts.counts import one_contact
from hicbalance._contacts.layout import Geometry, Selection
from hicbalance._contacts.load import (
    ShardSummary,
    add_to_sorter,
    in_order,
    load_shards,
    require_symmetry,
)
from hicbalance._contacts.pixels import Pixels, PixelSource
from hicbalance._contacts.sorting import Sorter
from hicbalance._contacts.spares import Spares
from hicbalance._contacts.tiles import Tiles
from hicbalance._errors import OptionError
from hicbalance._formats.address import Address, naming
from hicbalance._formats.base import Genomes, Matrix, Origin
from hicbalance._formats.files import open_pixels
from hicbalance._jobs.captures import finer_enrichment
from hicbalance._jobs.regions import Regions
from hicbalance._jobs.request import Request
from hicbalance._jobs.tasks import Balanced, Sample, WholeMap
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

# This is shown each run of pixels as it is read.
Watch = Callable[[Pixels], None] | None


class LoadedContacts(NamedTuple):
    """A matrix that has been read for the solver."""

    contacts: Contacts
    summaries: list[ShardSummary]
    repeats: int = 0  # So many duplicate pixels were summed.


class Runner(ExitStack):
    """Holds the options, threads and memory of one job. Use it as a context manager.

    Only a job that can balance matrices `together` may be given an option that asks for it.
    """

    def __init__(self, request: Request, progress: Progress, *, together: bool = False) -> None:
        super().__init__()
        self.request = request
        self.options = request.options
        self.resources = request.resources
        if self.options.together and not together:
            raise OptionError(
                f"{self.options.together} needs several samples: give them to hicbalance balance, "
                "or to balance_together"
            )
        self.progress = progress
        self.regions = Regions(request, progress.warn)
        # These are tables on how the pixels were got, for the closing table and the JSON summary.
        self.facts: dict[str, list[dict[str, Any]]] = {}
        self._genomes = Genomes(self.resources.memory_bytes)
        self._client = self.resources.client
        # Under a bound on memory, none is kept idle for the next resolution.
        self._spares = None if self.resources.memory else self.enter_context(closing(Spares()))
        self.threads = self.enter_context(ThreadPool(self.resources.nproc, progress))

    def __enter__(self) -> Self:
        if self.resources.scheduler:
            from hicbalance._contacts.cluster import open_client

            self._client = self.enter_context(open_client(self.resources.scheduler))
        return self

    def problem(self, matrix: Matrix) -> Problem:
        return self.regions.problem(self._genomes.of(matrix))

    def balance(
        self, sample: Sample, problem: Problem | None = None, settled: Settled = NOTHING_SETTLED
    ) -> Balanced:
        """Balance a matrix. Unless the caller holds it, its file is closed for the solve."""
        whole = sample.whole or WholeMap([sample])
        with sample.open() as matrix:
            self.regions.require_other_prior(sample.address)
            problem = problem or self.problem(matrix)
            stamp = sample.stamp()
            if settled.enrichment is None:
                settled = settled._replace(enrichment=self.enrichment(whole, problem))
            source = matrix.pixels(problem.options.cis_only)
            address = None if sample.held else sample.address
            loaded, library = self._load_and_measure(source, problem, address, whole)
        contact = one_contact([shard.values for shard in loaded.summaries])
        with naming(sample.address), closing(loaded.contacts):
            result = pipeline.balance(loaded.contacts, problem, self.threads, contact, settled)
        if problem.seeks_capture and settled.enrichment is None:
            # This was the map's finest resolution, and what it showed holds for the others.
            assert result.details.settings
            whole.enrichment = result.details.settings.enrichment

        warnings = list(source.warnings)
        if loaded.repeats:
            warnings.append(
                f"{loaded.repeats:,} duplicate pixels were summed with the first of their kind."
            )
        result = replace(result, warnings=(*warnings, *result.warnings))
        result = with_details(result, library=library)
        checksums = [(shard.span, shard.checksum) for shard in loaded.summaries]
        origin = Origin(stamp, checksums, whole_counts=contact is not None)
        return Balanced(result, origin)

    def _load_and_measure(
        self, source: PixelSource, problem: Problem, address: Address | None, whole: WholeMap
    ) -> tuple[LoadedContacts, Library | None]:
        """Read pixels for the solver, and the library's figures if they are wanted or look poor."""
        genome = problem.genome
        # Dask's workers read the pixels elsewhere, and a .hic file reads only the cis ones.
        if self._client or (source.distinct and problem.options.cis_only):
            return self.load(source, problem, address), None
        if self.request.storing.describes:
            sums = Diagonals.of(genome)
            loaded = self.load(source, problem, address, partial(sums.add, square=source.square))
            return loaded, Library.of(sums, genome)
        # A library is judged by its finest resolution.
        if genome.bins < whole.screened_bins:
            return self.load(source, problem, address), None
        whole.screened_bins = genome.bins
        screen = Screen.of(genome, source.square)
        loaded = self.load(source, problem, address, screen.add if screen else None)
        if screen and screen.crosses_a_limit:
            return loaded, Library.measure(source, genome, self.threads)
        return loaded, None

    def described(self, sample: Sample, result: Result) -> Result:
        """Add the library's figures, by a pass of their own."""
        with sample.open() as matrix:
            library = Library.measure(matrix.pixels(), result.details.genome, self.threads)
        return with_details(result, library=library)

    def enrichment(self, whole: WholeMap, problem: Problem) -> Enrichment | None:
        """Return a map's enriched regions, or None if the problem's own matrix is to show them."""
        if whole.enrichment is None and problem.seeks_capture:
            bins = problem.genome.bins
            whole.enrichment = finer_enrichment(whole.parts, bins, self.regions, self.threads)
        return whole.enrichment

    def decide(self, sample: Sample) -> tuple[Problem, Coverage]:
        """Return what a run would decide for a matrix, without holding its pixels."""
        with sample.open() as matrix:
            problem = self.problem(matrix)
            enrichment = self.enrichment(sample.whole or WholeMap([sample]), problem)
            table = matrix.pixels(problem.options.cis_only)
            streamed = Streamed(lambda: [table], problem.selection, self.threads)
            return decide(streamed, problem, streamed.one_contact, enrichment)

    def room(self, bins: int, fields: int = 1) -> Room:
        """Return what the pixel table of one resolution may use."""
        resources = self.resources
        storing = self.request.storing
        folder = resources.spill_dir
        if not folder and storing.output:
            # The system's temporary folder is often small, or is itself memory.
            folder = storing.output[0].parent
        room = Room.of(
            memory=resources.memory_bytes,
            tmpdir=folder,
            nproc=self.threads.size,
            chunksize=resources.chunksize,
            bins=bins,
            fields=fields,
            balanced=storing.balance,
        )
        return room._replace(spares=self._spares)

    def load(
        self, source: PixelSource, problem: Problem, address: Address | None, watch: Watch = None
    ) -> LoadedContacts:
        """Read pixels for the solver, on Dask's workers if a closed file at `address` has them."""
        self.progress.stage("reading", source.size)
        if self._client is not None and source.size:
            on_workers = self._load_on_workers(source, problem, address)
            if on_workers:
                return on_workers
        selection = problem.selection
        tiles, summaries = self._tiles(source, selection, watch)
        if source.distinct or in_order(summaries):
            return LoadedContacts(tiles, summaries)
        tiles.close()  # It may hold repeats, which would count as further partners.
        self.progress.stage("sorting", source.size)
        with Sorter(selection.bins, self.room(selection.bins)) as sorter:
            add_to_sorter(source, sorter, self.threads)
            with closing(sorter.level(self.threads)) as level:
                tiles, _ = self._tiles(level, selection)
                return LoadedContacts(tiles, summaries, repeats=sorter.taken - level.size)

    def _load_on_workers(
        self, source: PixelSource, problem: Problem, address: Address | None
    ) -> LoadedContacts | None:
        """Have Dask's workers read the pixels, or warn that they cannot."""
        from hicbalance._contacts.cluster import Cluster, Portion

        if not address:
            self.progress.warn(
                "balancing the matrix without Dask: workers can only read closed files."
            )
            return None
        selection = problem.selection
        geometry = self._geometry(source, selection)
        absolute = address._replace(path=address.path.resolve())
        whole = Portion(
            opener=partial(open_pixels, absolute, problem.options.cis_only),
            spans=geometry.spans(0, source.size),
            selection=selection,
            geometry=geometry,
            memory=self.resources.memory_bytes,
            tmpdir=self.resources.spill_dir,
        )
        cluster = Cluster(self._client, whole)
        if source.distinct or in_order(cluster.summaries):
            require_symmetry(cluster.summaries)
            return LoadedContacts(cluster, cluster.summaries)
        cluster.close()
        self.progress.warn(f"balancing {address} without Dask: the pixels are not sorted.")
        return None

    def _geometry(self, source: PixelSource, selection: Selection) -> Geometry:
        return Geometry.of(selection.bins, source.size, source.grain, self.resources.chunksize)

    def _tiles(
        self, source: PixelSource, selection: Selection, watch: Watch = None
    ) -> tuple[Tiles, list[ShardSummary]]:
        geometry = self._geometry(source, selection)
        memory = self.resources.memory_bytes
        tmpdir = self.resources.spill_dir
        allowance = allot(memory, selection.bins, source.size, geometry, self.threads.size, tmpdir)
        allowance = allowance._replace(spares=self._spares)
        spans = geometry.spans(0, source.size)
        tiles, summaries = load_shards(
            source, spans, selection, geometry, allowance, self.threads, watch
        )
        require_symmetry(summaries)
        return tiles, summaries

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
from hicbalance._balance.pipeline import NO_LEAD, Lead
from hicbalance._balance.problem import Problem
from hicbalance._balance.result import Result, with_details
from hicbalance._contacts.base import Contacts, Coverage
from hicbalance._contacts.budget import Room, allot
from hicbalance._contacts.counts import one_contact
from hicbalance._contacts.layout import Geometry, Selection
from hicbalance._contacts.load import ShardSummary, in_order, load_shards, pour, require_symmetry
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

Watch = Callable[[Pixels], None] | None


class _Read(NamedTuple):
    contacts: Contacts
    summaries: list[ShardSummary]
    repeats: int = 0


class Runner(ExitStack):
    """Use it as a context manager.

    Only a job that can balance matrices `together` may be given an option that asks for it.
    """

    def __init__(self, request: Request, progress: Progress, *, together: bool = False) -> None:
        super().__init__()
        self.request, self.options, self.resources = request, request.options, request.resources
        if self.options.together and not together:
            raise OptionError(
                f"{self.options.together} needs several samples: give them to hicbalance cool, "
                "or to balance_together"
            )
        self.progress, self.regions = progress, Regions(request, progress.warn)
        self._genomes, self._client = Genomes(self.resources.memory_bytes), self.resources.client
        self.facts: dict[str, list[dict[str, Any]]] = {}  # For the table and the JSON.
        # Under a bound, all that is idle goes back to the system.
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
        self, sample: Sample, problem: Problem | None = None, lead: Lead = NO_LEAD
    ) -> Balanced:
        """Balance a matrix. Unless the caller holds it, its file is closed for the solve."""
        whole = sample.whole or WholeMap([sample])
        with sample.open() as matrix:
            self.regions.require_other_prior(sample.address)
            problem, mark = problem or self.problem(matrix), sample.stamp()
            if lead.enrichment is None:
                lead = lead._replace(enrichment=self.enrichment(whole, problem))
            source = matrix.pixels(problem.options.cis_only)
            # Where the solver is shown every pixel here, the library's figures need no pass.
            rides = not (self._client or (source.distinct and problem.options.cis_only))
            describes = self.request.storing.describes
            sums = Diagonals.of(problem.genome) if rides and describes else None
            screen = Screen.of(problem.genome, source.square) if rides and not describes else None
            watch: Watch = screen.add if screen else None
            if sums:
                watch = partial(sums.add, square=source.square)
            contacts, shards, repeats = self.load(
                source, problem, None if sample.held else sample.address, watch
            )
            library = Library.of(sums, problem.genome) if sums else None
            if screen and screen.crosses_a_limit:
                library = Library.measure(source, problem.genome, self.threads)
        contact = one_contact([shard.values for shard in shards])
        with naming(sample.address), closing(contacts):
            result = pipeline.balance(contacts, problem, self.threads, contact, lead)
        if problem.seeks_capture and lead.enrichment is None:
            assert result.details.settings
            whole.enrichment = result.details.settings.enrichment
        warnings = [*source.warnings]
        if repeats:
            warnings += [f"{repeats:,} duplicate pixels were summed with the first of their kind."]
        checksums = [(shard.span, shard.checksum) for shard in shards]
        origin = Origin(mark, checksums, whole_counts=contact is not None)
        result = replace(result, warnings=(*warnings, *result.warnings))
        result = with_details(result, library=library)
        return Balanced(result, origin)

    def described(self, sample: Sample, result: Result) -> Result:
        """Add the library's figures, by a pass of their own."""
        with sample.open() as matrix:
            library = Library.measure(matrix.pixels(), result.details.genome, self.threads)
        return with_details(result, library=library)

    def enrichment(self, whole: WholeMap, problem: Problem) -> Enrichment | None:
        """Return what stands out in a map, or None if that is for the problem's matrix to show."""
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
        """Return what a level may use. The system's temporary folder is often small, or memory."""
        resources, outputs = self.resources, self.request.storing.output
        folder = resources.spill_dir or (outputs[0].parent if outputs else None)
        limits = resources.memory_bytes, folder, self.threads.size, resources.chunksize
        room = Room.of(*limits, bins, fields, self.request.storing.balance)
        return room._replace(spares=self._spares)

    def load(
        self, source: PixelSource, problem: Problem, address: Address | None, watch: Watch = None
    ) -> _Read:
        """Read pixels for the solver, on Dask's workers if a closed file at `address` has them."""
        resources, selection = self.resources, problem.selection
        geometry = Geometry.of(selection.bins, source.size, source.grain, resources.chunksize)
        spans = geometry.spans(0, source.size)
        memory, tmpdir = resources.memory_bytes, resources.spill_dir
        self.progress.stage("reading", source.size)
        if self._client is not None and spans:
            from hicbalance._contacts.cluster import Cluster, Portion

            if address:
                absolute = address._replace(path=address.path.resolve())
                opener = partial(open_pixels, absolute, problem.options.cis_only)
                whole = Portion(opener, spans, selection, geometry, memory, tmpdir)
                cluster = Cluster(self._client, whole)
                if source.distinct or in_order(cluster.summaries):
                    require_symmetry(cluster.summaries)
                    return _Read(cluster, cluster.summaries)
                cluster.close()
            why = "the pixels are not sorted" if address else "workers can only read closed files"
            self.progress.warn(f"balancing {address or 'the matrix'} without Dask: {why}.")
        tiles, shards = self._tiles(source, selection, watch)
        if source.distinct or in_order(shards):
            return _Read(tiles, shards)
        tiles.close()  # It may hold repeats, which would count as further partners.
        self.progress.stage("sorting", source.size)
        with Sorter(selection.bins, self.room(selection.bins)) as sorter:
            pour(source, sorter, self.threads)
            with closing(sorter.level(self.threads)) as level:
                return _Read(self._tiles(level, selection)[0], shards, sorter.taken - level.size)

    def _tiles(
        self, source: PixelSource, selection: Selection, watch: Watch = None
    ) -> tuple[Tiles, list[ShardSummary]]:
        resources, bins, size = self.resources, selection.bins, source.size
        geometry = Geometry.of(bins, size, source.grain, resources.chunksize)
        limits = self.threads.size, resources.spill_dir
        allowance = allot(resources.memory_bytes, bins, size, geometry, *limits)
        allowance = allowance._replace(spares=self._spares)
        tiles, shards = load_shards(
            source, geometry.spans(0, size), selection, geometry, allowance, self.threads, watch
        )
        require_symmetry(shards)
        return tiles, shards

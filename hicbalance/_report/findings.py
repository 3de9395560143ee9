"""Find out how each matrix is balanced, and sum that up for all of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from hicbalance._balance.advice import noise_warnings, spread_warnings
from hicbalance._balance.genome import Genome
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import CHOSEN
from hicbalance._balance.result import typical_error
from hicbalance._balance.settings import Fitted, Membership
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._formats.base import Genomes, Matrix
from hicbalance._formats.record import Record
from hicbalance._jobs.check.cooler_check import judge
from hicbalance._jobs.check.files import check_file
from hicbalance._jobs.check.verdicts import NOTHING_TO_BALANCE, Verdict
from hicbalance._jobs.quality.specimens import specimen_of
from hicbalance._jobs.tasks import Sample
from hicbalance._report.text import all_of
from hicbalance._threads import ThreadPool

_Item = TypeVar("_Item")

# The colour that the page gives to a result: green, grey, amber or red.
Tone = Literal["good", "plain", "doubt", "bad"]

# A matrix whose median bin has fewer contacts than this is called shallow.
SHALLOW_CONTACTS_PER_BIN = 20

# The page's words for the states of `hicbalance check`. Other states keep their names.
STATE_LABELS = {
    "ok": "balanced",
    "missing": "no weights",
    "empty": "no bin kept",
    "unconverged": "not converged",
    "stale": "weights do not fit",
}
# These are cautions about a matrix that passes the check.
MOSTLY_MASKED = "most bins masked"
EXTREME_WEIGHTS = "extreme weights"
NOISY_WEIGHTS = "noisy weights"

ADVICE = {
    "no weights": (
        "Run hicbalance balance, or hicbalance hic for a .hic file. If the weights are stored "
        "under another name, give it with --name."
    ),
    "no bin kept": "Every bin is masked. The notes and plots of each matrix say why.",
    "not converged": (
        "The solver stopped before the rows were even. Balance again with --force, and raise "
        "--max-iters if you had lowered it."
    ),
    "weights do not fit": (
        "The rows do not have the sums that they should. Either the map has changed, or these "
        "weights never balanced it. Balance again with --force."
    ),
    "unverified": (
        "A .hic file does not record how its vectors were made, and these fit none of the usual "
        "settings. They may have been made with an option such as --prior or --targets, or they "
        "may be wrong."
    ),
    "half written": "Part of the matrix is missing from the file. Make the file again.",
    "unreadable": "The matrix or its weights cannot be read. The table gives the cause.",
    MOSTLY_MASKED: (
        "The weights fit, but fewer than half of the bins have one. "
        "The plot of masked bins says why."
    ),
    EXTREME_WEIGHTS: (
        "The weights fit, but differ so much that a few contacts dominate some rows. "
        "Use --method shrink."
    ),
    NOISY_WEIGHTS: (
        "The weights fit, but the map is so shallow that they are mostly noise. "
        "Use --method auto, the default."
    ),
}


@dataclass(frozen=True)
class Finding:
    """What the report has found out about one matrix. `bins` is 0 if that cannot be read."""

    sample: Sample
    verdict: Verdict
    binsize: int | None = None
    bins: int = 0
    pixels: int = 0
    steps: int | None = None
    # The program that wrote the weights. It is empty if there are none.
    writer: str = ""
    cautions: tuple[str, ...] = ()
    membership: Membership | None = None
    # The contacts of the median bin, if the counts are whole numbers.
    depth: float = np.nan
    weight_error: float = np.nan
    fitted: Fitted = field(default_factory=Fitted)
    # Whether it lacks bins that a coarser resolution of the same sample has, which is no fault.
    too_fine: bool = False

    @property
    def address(self) -> Address:
        return self.sample.address

    @property
    def is_balanced(self) -> bool:
        return self.verdict.state == "ok"

    @property
    def state_label(self) -> str:
        return STATE_LABELS.get(self.verdict.state, self.verdict.state)

    @property
    def troubles(self) -> tuple[str, ...]:
        """The keys of the `ADVICE` that applies."""
        if self.too_fine:
            return ()
        return self.cautions if self.is_balanced else (self.state_label,)

    @property
    def result(self) -> str:
        """The words in the table's column Result."""
        if self.too_fine:
            symptoms = self.cautions or (self.state_label,)
            return f"too fine: {'; '.join(symptoms)}"
        if self.troubles:
            return "; ".join(self.troubles)
        if self.depth < SHALLOW_CONTACTS_PER_BIN:
            return f"{self.state_label}, shallow"
        return self.state_label

    @property
    def tone(self) -> Tone:
        if self.too_fine:
            return "plain"
        if not self.is_balanced:
            return "bad"
        return "doubt" if self.troubles else "good"


class Headline(NamedTuple):
    """The verdict on all matrices, and how many of them have each trouble."""

    tone: Tone
    text: str
    troubles: list[tuple[str, int]]


def examine(
    source: Address | Sample, resolutions: Sequence[int] | None, name: str, threads: ThreadPool
) -> Iterator[Finding]:
    """Check and describe the weights `name` of each matrix in a file, or those of one result."""
    if isinstance(source, Sample):
        checked = [Finding(source, _judge_result(source, name, threads))]
    else:
        verdicts = check_file(source, resolutions, name, None, threads)
        checked = [Finding(Sample(address), verdict) for address, verdict in verdicts]

    genomes = Genomes()
    for finding in checked:
        if finding.verdict.state in ("half written", "unreadable"):
            yield finding
            continue
        try:
            with finding.sample.open() as matrix:
                described = _with_details(finding, matrix, name, genomes)
        except HicBalanceError as error:
            described = unreadable(finding.address, error)
        yield described


def unreadable(matrix: Address, error: HicBalanceError) -> Finding:
    return Finding(Sample(matrix), Verdict("unreadable", error.without(matrix)))


def _judge_result(sample: Sample, name: str, threads: ThreadPool) -> Verdict:
    """Check a result against its pixels. That of an array has none, and is taken at its word."""
    with sample.open() as matrix:
        record = matrix.record(name)
        assert record
        if sample.has_pixels:
            return judge(matrix, matrix.genome(), record, None, threads)
    kept = int(record.kept.sum())
    if not kept:
        return NOTHING_TO_BALANCE
    detail = "as the solver found it: an array's Result has no pixels to draw or to check"
    state: Literal["ok", "unconverged"] = "ok" if record.converged else "unconverged"
    return Verdict(state, detail, kept, record.error, record.conventions[0])


def _with_details(finding: Finding, matrix: Matrix, name: str, genomes: Genomes) -> Finding:
    genome = genomes.of(matrix)
    pixels = matrix.pixels().size if finding.sample.has_pixels else 0
    finding = replace(finding, binsize=genome.binsize, bins=matrix.bins, pixels=pixels)
    record = matrix.record(name)
    if record is None:
        return finding
    fitted = record.settings.fitted if record.settings else Fitted()
    return replace(
        finding,
        steps=len(record.history) - 1 if record.history else None,
        writer=_writer_of(record),
        cautions=tuple(_cautions(finding, record, genome)),
        membership=record.membership,
        depth=record.depth if fitted.whole_counts else np.nan,
        weight_error=np.nan if record.stderr is None else typical_error(record.stderr),
        fitted=fitted,
    )


def _writer_of(record: Record) -> str:
    if record.ours:
        return f"hicbalance ({record.method})"
    return "unrecorded" if record.in_hic else "another tool"


def _cautions(finding: Finding, record: Record, genome: Genome) -> list[str]:
    convention = finding.verdict.convention
    if not convention:
        return []
    cautions = []

    # Bins that the user left out on purpose are no cause for alarm.
    wanted_bins = finding.bins
    if record.reasons is not None:
        wanted_bins -= int(np.isin(record.reasons, CHOSEN).sum())
    if finding.verdict.kept < wanted_bins / 2:
        cautions.append(MOSTLY_MASKED)

    problem = Problem(genome, Options(cis_only=convention.mode == "cis"))
    with np.errstate(over="ignore"):
        if spread_warnings(np.where(record.kept, record.weights, np.nan), problem):
            cautions.append(EXTREME_WEIGHTS)

    if noisy_weight_warnings(record):
        cautions.append(NOISY_WEIGHTS)
    return cautions


def noisy_weight_warnings(record: Record) -> list[str]:
    """Warn if a matrix was balanced exactly on its own contacts, and has too few for that."""
    if record.method != "exact" or record.stderr is None or record.pooled:
        return []
    return noise_warnings(record.depth)


def mark_too_fine(findings: Sequence[Finding]) -> list[Finding]:
    """Mark the matrices that lose their bins only because the sample is too shallow for them."""
    # Of each sample, these are the bins of the coarsest matrix that has no trouble.
    coarsest_sound: dict[Address, int] = {}
    for finding in sorted(findings, key=lambda finding: finding.bins):
        if not finding.troubles:
            coarsest_sound.setdefault(specimen_of(finding.address), finding.bins)

    marked = []
    for finding in findings:
        is_empty = finding.verdict.state == "empty" and finding.verdict.excused
        lacks_bins = is_empty or finding.troubles == (MOSTLY_MASKED,)
        sound_bins = coarsest_sound.get(specimen_of(finding.address), finding.bins)
        marked.append(replace(finding, too_fine=lacks_bins and sound_bins < finding.bins))
    return marked


def headline(findings: Sequence[Finding], passes: bool) -> Headline:
    """Sum up. `passes` is what `hicbalance check` would say of the files."""
    troubles = Counter(trouble for finding in findings for trouble in finding.troubles)
    tone: Tone = "good"
    if not passes:
        tone = "bad"
    elif troubles:
        tone = "doubt"
    text = _sentence_on_one(findings[0]) if len(findings) == 1 else _sentence_on_all(findings)
    return Headline(tone, text, troubles.most_common())


def _sentence_on_one(finding: Finding) -> str:
    if not finding.is_balanced:
        return "The matrix is not balanced."
    if finding.tone == "doubt":
        return "The matrix is balanced, but needs a look."
    return "The matrix is balanced."


def _sentence_on_all(findings: Sequence[Finding]) -> str:
    total = len(findings)
    balanced = sum(finding.is_balanced for finding in findings)
    empty = sum(finding.too_fine and not finding.is_balanced for finding in findings)
    doubtful = sum(finding.tone == "doubt" for finding in findings)

    if balanced == total:
        clauses = [f"{all_of(total)} matrices are balanced"]
    elif balanced == 0:
        clauses = [f"None of the {total:,} matrices is balanced"]
    else:
        verb = "is" if balanced == 1 else "are"
        clauses = [f"{balanced:,} of {total:,} matrices {verb} balanced"]
    if empty:
        verb = "is" if empty == 1 else "are"
        clauses.append(f"{empty:,} {verb} too fine to keep any bin")
    if doubtful:
        verb = "needs" if doubtful == 1 else "need"
        clauses.append(f"{doubtful:,} {verb} a look")
    return "; ".join(clauses) + "."


def choose_examples(findings: Sequence[Finding], max_count: int) -> list[int]:
    """Return the indices of findings that show every kind of trouble, each across all depths."""
    deepest_first = sorted(range(len(findings)), key=lambda index: -findings[index].pixels)
    by_troubles: dict[tuple[str, ...], list[int]] = {}
    for index in deepest_first:
        by_troubles.setdefault(findings[index].troubles, []).append(index)

    chosen: list[int] = []
    kinds_left = len(by_troubles)
    # Rare kinds come first, so that the common ones get the room which those leave.
    for indices in sorted(by_troubles.values(), key=len):
        fair_share = (max_count - len(chosen)) // kinds_left
        chosen += evenly_spaced(indices, fair_share)
        kinds_left -= 1
    return sorted(chosen)


def evenly_spaced(items: Sequence[_Item], max_count: int) -> list[_Item]:
    """Take up to `max_count` items at equal distances, from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), max_count), dtype=int)
    return [items[place] for place in places]

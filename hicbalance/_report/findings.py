"""What the page says about each matrix, and about all of them, in plain words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from hicbalance._balance.advice import noise_warnings, spread_warnings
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
from hicbalance._threads import ThreadPool

Tone = Literal["good", "plain", "doubt", "bad"]

MOSTLY_MASKED, WIDE_WEIGHTS, NOISY = "most bins masked", "extreme weights", "noisy weights"
# A matrix whose median bin has fewer contacts than this is called shallow.
FEW_CONTACTS = 20
LABELS = {
    "ok": "balanced",
    "missing": "no weights",
    "empty": "no bin kept",
    "unconverged": "not converged",
    "stale": "weights do not fit",
}
ADVICE = {
    "no weights": "Weights are missing. Run hicbalance cool or hic, or give their --name.",
    "no bin kept": "Every bin is masked. The notes and plots of each matrix say why.",
    "not converged": "The solver stopped early. Balance again with hicbalance cool --force, and "
    "raise --max-iters if you had lowered it.",
    "weights do not fit": "The rows do not have the sums they should: the map has changed, or "
    "the weights never balanced it. Balance again with hicbalance cool --force.",
    "unverified": "A .hic file records no settings, and the vectors fit none that were tried. "
    "They may depend on options such as --prior or --targets, or be wrong.",
    "half written": "Part of the matrix is missing from the file. Rebuild it.",
    "unreadable": "The matrix or its weights cannot be read.",
    MOSTLY_MASKED: "The weights fit, but under half of the bins have one. "
    "The plots of masked bins say why.",
    WIDE_WEIGHTS: "The weights fit, but differ so much that a few contacts dominate some rows. "
    "Use --method shrink.",
    NOISY: "The weights fit, but the map is so shallow that they mostly follow chance. "
    "Use --method auto, the default.",
}


@dataclass(frozen=True)
class Finding:
    """A row of the table. `bins` is 0 if the matrix cannot be read."""

    sample: Sample
    verdict: Verdict
    binsize: int | None = None
    bins: int = 0
    pixels: int = 0
    steps: int | None = None
    writer: str = ""
    cautions: tuple[str, ...] = ()
    membership: Membership | None = None
    depth: float = np.nan  # The contacts of the median bin, if they are whole numbers.
    weight_error: float = np.nan
    fitted: Fitted = field(default_factory=Fitted)
    too_fine: bool = False  # Whether it lacks bins that a coarser level of its sample has.

    @property
    def address(self) -> Address:
        return self.sample.address

    @property
    def label(self) -> str:
        return LABELS.get(self.verdict.state, self.verdict.state)

    @property
    def troubles(self) -> tuple[str, ...]:
        """The keys of the `ADVICE` that applies."""
        if self.too_fine:
            return ()
        return self.cautions if self.verdict.state == "ok" else (self.label,)

    @property
    def result(self) -> str:
        if self.too_fine:
            return f"too fine: {'; '.join(self.cautions) or self.label}"
        if self.troubles:
            return "; ".join(self.troubles)
        return f"{self.label}, shallow" if self.depth < FEW_CONTACTS else self.label

    @property
    def tone(self) -> Tone:
        if self.too_fine:
            return "plain"
        return "bad" if self.verdict.state != "ok" else "doubt" if self.troubles else "good"


class Headline(NamedTuple):
    tone: Tone
    text: str
    troubles: list[tuple[str, int]]


def examine(
    source: Address | Sample, resolutions: Sequence[int] | None, name: str, threads: ThreadPool
) -> Iterator[Finding]:
    if isinstance(source, Sample):
        findings = [Finding(source, _judge_result(source, name, threads))]
    else:
        verdicts = check_file(source, resolutions, name, None, threads)
        findings = [Finding(Sample(at), verdict) for at, verdict in verdicts]
    genomes = Genomes()
    for finding in findings:
        if finding.verdict.state not in ("half written", "unreadable"):
            try:
                with finding.sample.open() as matrix:
                    finding = _describe(finding, matrix, name, genomes)
            except HicBalanceError as error:
                finding = unreadable(finding.address, error)
        yield finding


def _judge_result(sample: Sample, name: str, threads: ThreadPool) -> Verdict:
    with sample.open() as matrix:
        record = matrix.record(name)
        assert record
        if sample.has_pixels:
            return judge(matrix, matrix.genome(), record, None, threads)
    if not (kept := int(record.kept.sum())):
        return NOTHING_TO_BALANCE
    detail = "as the solver found it: an array's Result has no pixels to draw or to check"
    state: Literal["ok", "unconverged"] = "ok" if record.converged else "unconverged"
    return Verdict(state, detail, kept, record.error, record.conventions[0])


def unreadable(matrix: Address, error: HicBalanceError) -> Finding:
    return Finding(Sample(matrix), Verdict("unreadable", error.without(matrix)))


def excuse_fine_levels(findings: Sequence[Finding]) -> list[Finding]:
    """Mark the levels that lose their bins only because they are finer than their depth allows."""
    fewest_sound_bins: dict[Address, int] = {}
    for finding in sorted(findings, key=lambda finding: -finding.bins):
        if not finding.troubles:
            fewest_sound_bins[specimen_of(finding.address)] = finding.bins
    marked = []
    for finding in findings:
        is_empty = finding.verdict.state == "empty" and finding.verdict.excused
        lacks_bins = is_empty or finding.troubles == (MOSTLY_MASKED,)
        coarser = fewest_sound_bins.get(specimen_of(finding.address), finding.bins)
        marked.append(replace(finding, too_fine=lacks_bins and coarser < finding.bins))
    return marked


def headline(findings: Sequence[Finding], passes: bool) -> Headline:
    """Sum up. `passes` is what `hicbalance check` would say of the files."""
    tones = Counter(finding.tone for finding in findings)
    total = len(findings)
    doubts = tones["doubt"]
    balanced = sum(finding.verdict.state == "ok" for finding in findings)
    if total == 1:
        text = "The matrix is balanced" if balanced else "The matrix is not balanced"
        text += ", but needs a look" * doubts
    else:
        text = f"{balanced:,} of {total:,} matrices {'is' if balanced == 1 else 'are'} balanced"
        if balanced == total:
            text = f"{'Both' if total == 2 else f'All {total:,}'} matrices are balanced"
        elif not balanced:
            text = f"None of the {total:,} matrices is balanced"
        if empty := total - balanced - tones["bad"]:
            text += f"; {empty:,} {'is' if empty == 1 else 'are'} too fine to keep any bin"
        if doubts:
            text += f"; {doubts:,} {'needs' if doubts == 1 else 'need'} a look"
    troubles = Counter(trouble for finding in findings for trouble in finding.troubles)
    tone: Tone = "bad" if not passes else "doubt" if troubles else "good"
    return Headline(tone, f"{text}.", troubles.most_common())


def choose(findings: Sequence[Finding], most: int) -> list[int]:
    """Pick positions from every kind of outcome in turn, and within one across all depths."""
    kinds: dict[tuple[str, ...], list[int]] = {}
    for k in sorted(range(len(findings)), key=lambda k: -findings[k].pixels):
        kinds.setdefault(findings[k].troubles, []).append(k)
    chosen: list[int] = []
    for done, members in enumerate(sorted(kinds.values(), key=len)):
        share = min(len(members), (most - len(chosen)) // (len(kinds) - done))
        chosen += [members[k] for k in np.linspace(0, len(members) - 1, share, dtype=int)]
    return sorted(chosen)


def weight_warnings(record: Record) -> list[str]:
    if record.method != "exact" or record.stderr is None or record.pooled:
        return []
    return noise_warnings(record.depth)


def _describe(finding: Finding, matrix: Matrix, name: str, genomes: Genomes) -> Finding:
    genome, bins = genomes.of(matrix), matrix.bins
    pixels = matrix.pixels().size if finding.sample.has_pixels else 0
    finding = replace(finding, binsize=genome.binsize, bins=bins, pixels=pixels)
    if (record := matrix.record(name)) is None:
        return finding
    cautions = []
    if convention := finding.verdict.convention:
        # Bins that the user left out on purpose are no cause for alarm.
        wanted = (
            bins if record.reasons is None else np.isin(record.reasons, CHOSEN, invert=True).sum()
        )
        if 2 * finding.verdict.kept < wanted:
            cautions.append(MOSTLY_MASKED)
        problem = Problem(genome, Options(cis_only=convention.mode == "cis"))
        with np.errstate(over="ignore"):
            if spread_warnings(np.where(record.kept, record.weights, np.nan), problem):
                cautions.append(WIDE_WEIGHTS)
        if weight_warnings(record):
            cautions.append(NOISY)
    writer = f"hicbalance ({record.method})"
    fitted = record.settings.fitted if record.settings else Fitted()
    return replace(
        finding,
        steps=len(record.history) - 1 if record.history else None,
        writer=writer if record.ours else "unrecorded" if record.in_hic else "another tool",
        cautions=tuple(cautions),
        membership=record.membership,
        depth=record.depth if fitted.whole_counts else np.nan,
        weight_error=np.nan if record.stderr is None else typical_error(record.stderr),
        fitted=fitted,
    )

"""Explaining a mask to the user: which cause masked the bins, and what would give them back.

A bin counts under the one reason that it was masked for.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Mask
from hicbalance._balance.advice import MAX_FILTERED_SHARE
from hicbalance._balance.capture import MAX_REGIONS
from hicbalance._balance.filters import FILTERS, Filtered
from hicbalance._balance.genome import n50
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._balance.stretches import name_stretches
from hicbalance._errors import flag, flag_is

# A choice of the user's gets a warning if it masks over this share of the non-empty bins.
MAX_CHOSEN_SHARE = 0.5

# A chromosome gets a warning if it loses more bins than the median one by all of three measures.
# The first is a further share of its bins. Acrocentric chromosomes lose a further tenth.
MIN_EXTRA_LOSS_SHARE = 0.2
# The second is a multiple of the median loss, for maps in which every chromosome loses much.
MIN_EXTRA_LOSS_FOLD = 1.5
# The third is in standard deviations, since a short chromosome may lose more by chance.
MIN_EXTRA_LOSS_SIGMAS = 4

# A contig with under this share of the genome's N50 is a scaffold, and is not compared.
MIN_CHROMOSOME_SHARE = 0.2
# It takes three chromosomes to have a median that the worst of them does not move.
MIN_COMPARED_CHROMOSOMES = 3
# With fewer bins than this, a centromere alone is a large share of a chromosome.
MIN_COMPARED_BINS = 50
# The Y, the W and the mitochondrion lose many bins in any map.
_ALWAYS_POOR = re.compile(r"(chr(omosome)?_?)?([YWM]|MT|mito\w*)", re.IGNORECASE)

# Even without --min-nnz, a resolution is advised only if a bin could have this many partners.
MIN_POSSIBLE_PARTNERS = 3

# These reasons follow from a choice of the user's. Each has the way to undo it.
_UNDO_CHOICE = {
    Reason.OUTSIDE: "widen the regions",
    Reason.BLACKLISTED: "shorten the blacklist",
    Reason.NO_TARGET: "give more bins a target",
    Reason.SHARED: "leave out the shallowest sample",
}


class Loss(NamedTuple):
    """The bins that one cause has masked."""

    reason: Reason
    name: str  # The cause as a message names it, such as "--min-nnz".
    bins: int
    remedies: list[str]

    @property
    def is_chosen(self) -> bool:
        return self.reason in _UNDO_CHOICE


class _ChromosomeLoss(NamedTuple):
    share: float  # The share of its judged bins that are masked.
    judged_bins: int


def loss_warnings(mask: Filtered, reasons: Bytes, problem: Problem) -> list[str]:
    """Return every warning about a mask that leaves some bins."""
    return [
        *findings(mask, problem),
        *_large_loss_warnings(mask, reasons, problem),
        *_chromosome_warnings(mask, reasons, problem),
    ]


def findings(mask: Filtered, problem: Problem) -> Iterator[str]:
    """Say what is special about this map: a capture, an absent chromosome or a lost copy."""
    captured, enriched = problem.decision.enrichment
    if captured:
        yield (
            "this is a region capture, so only these regions are balanced: "
            f"{name_stretches(captured, MAX_REGIONS)}. To choose others, use {flag('include')}."
        )
    if enriched:
        yield (
            "these regions are enriched, but too weakly to tell a capture from an amplicon, so "
            f"the whole map is balanced: {name_stretches(enriched, MAX_REGIONS)}. "
            f"If you captured them, give them to {flag('include')}."
        )
    if mask.scattered_baits:
        yield (
            "this looks like a capture with scattered baits, for which no weights are right: "
            "balancing erases the contacts between baits. Call interactions from the raw counts."
        )
    if mask.absent:
        yield (
            "these chromosomes are masked as absent, since they have under a tenth of the usual "
            f"coverage: {name_stretches(mask.absent)}. "
            f"To keep one, list every chromosome that you want in {flag('chroms')}."
        )
    if mask.lost_copies:
        yield (
            "kept what looks like a lost copy, with half the usual coverage: "
            f"{name_stretches(mask.lost_copies)}. Balancing hides the loss. To preserve it, give "
            f"the copy numbers to {flag('targets')}."
        )


def _large_loss_warnings(mask: Filtered, reasons: Bytes, problem: Problem) -> Iterator[str]:
    """Name each cause that masks a large share of the non-empty bins."""
    losses = _losses(mask, reasons)
    for loss in losses:
        if loss.reason is Reason.OUTSIDE:
            continue  # Regions are meant to leave most bins out.
        share = loss.bins / np.count_nonzero(mask.occupied)
        if share <= (MAX_CHOSEN_SHARE if loss.is_chosen else MAX_FILTERED_SHARE):
            continue
        if loss.is_chosen:
            advice = f"If you did not intend that, {loss.remedies[0]}."
        elif _masks_whole_chromosomes(loss, reasons, problem):
            advice = (
                "They lie on chromosomes that have too few contacts among themselves, so name the "
                f"others in {flag('chroms')}."
            )
        else:
            advice = _advice(loss, losses, mask, problem)
        yield f"{loss.name} masks {share:.0%} of the non-empty bins. {advice}"


def _masks_whole_chromosomes(loss: Loss, reasons: Bytes, problem: Problem) -> bool:
    """Tell whether most unbalanceable bins lie on chromosomes that keep no bin at all.

    That happens in an extract of one chromosome's rows, where the others have only trans contacts.
    """
    if loss.reason is not Reason.UNBALANCEABLE or problem.options.mode != "genome":
        return False
    chromosome_ids = problem.genome.chromosome_ids()
    of_masked_bins = chromosome_ids[reasons == loss.reason.value]
    of_kept_bins = chromosome_ids[reasons == 0]
    on_lost_chromosome = np.isin(of_masked_bins, of_kept_bins, invert=True)
    return bool(2 * on_lost_chromosome.sum() > len(on_lost_chromosome))


def _chromosome_warnings(mask: Filtered, reasons: Bytes, problem: Problem) -> list[str]:
    """Name the large chromosome that loses most bins, if it stands out, as X does in a male."""
    genome = problem.genome
    if len(genome.names) < MIN_COMPARED_CHROMOSOMES:
        return []
    judged = mask.occupied.copy()
    for reason in (*_UNDO_CHOICE, Reason.ABSENT):
        judged &= reasons != reason.value
    compared = _chromosome_losses(judged, reasons, problem)
    if len(compared) < MIN_COMPARED_CHROMOSOMES:
        return []

    worst = max(compared, key=compared.__getitem__)
    lost, judged_bins = compared.pop(worst)
    usual = float(np.median([other.share for other in compared.values()]))
    by_chance = MIN_EXTRA_LOSS_SIGMAS * np.sqrt(usual * (1 - usual) / judged_bins)
    limit = max(usual + MIN_EXTRA_LOSS_SHARE, usual + by_chance, MIN_EXTRA_LOSS_FOLD * usual)
    if lost < limit:
        return []

    on_worst = judged & (genome.chromosome_ids() == worst)
    losses = _losses(mask, np.where(on_worst, reasons, 0))
    advice = _advice(losses[0], losses, mask, problem)
    return [
        f"{genome.names[worst]} keeps {1 - lost:.0%} of its non-empty bins, and the median "
        f"chromosome {1 - usual:.0%}: {losses[0].name} masks most of the rest. {advice}"
    ]


def _chromosome_losses(
    judged: Mask, reasons: Bytes, problem: Problem
) -> dict[int, _ChromosomeLoss]:
    """Measure the loss of each chromosome that is fit to be compared, by its number."""
    genome = problem.genome
    sizes = np.diff(genome.offsets)
    least_size = max(MIN_CHROMOSOME_SHARE * n50(sizes), MIN_COMPARED_BINS)
    losses = {}
    for chromosome in np.flatnonzero(sizes >= least_size).tolist():
        span = slice(genome.offsets[chromosome], genome.offsets[chromosome + 1])
        judged_bins = int(np.count_nonzero(judged[span]))
        if judged_bins < MIN_COMPARED_BINS or _ALWAYS_POOR.fullmatch(genome.names[chromosome]):
            continue
        masked_bins = int(np.count_nonzero(reasons[span][judged[span]]))
        losses[chromosome] = _ChromosomeLoss(masked_bins / judged_bins, judged_bins)
    return losses


def why_empty(mask: Filtered, reasons: Bytes, problem: Problem) -> str:
    """Explain why no bin is left to balance, and what to change."""
    losses = _losses(mask, reasons)
    for loss in losses:
        if loss.reason is Reason.SHARED:
            return (
                f"{flag('shared_mask', True)} leaves no bin: other samples mask the last "
                f"{loss.bins:,}. Leave out the shallowest, use a coarser resolution, or use "
                f"{flag('prior', 'pooled')} instead."
            )
    if losses and all(loss.is_chosen for loss in losses):
        choices = " and ".join(loss.name for loss in losses)
        return f"no bin with contacts is left by {choices}. Check the regions against the map."
    if problem.captured is not None:
        bins = np.count_nonzero(problem.captured)
        return f"the captured regions have too few bins ({bins:,}). Use a finer resolution."
    if not losses:
        return _why_no_contacts(problem)
    return _why_all_are_filtered(losses, mask, problem)


def _why_no_contacts(problem: Problem) -> str:
    contacts = "cis contacts" if problem.options.cis_only else "contacts"
    if not problem.ignore_diags:
        return f"the matrix has no {contacts}."
    set_by_distance = problem.ignore_diags > problem.options.ignore_diags
    option = "ignore_dist" if set_by_distance else "ignore_diags"
    return (
        f"the matrix has no {contacts} outside the {problem.ignore_diags} ignored diagonals. "
        f"If it has any within them, use a finer resolution or lower {flag(option)}."
    )


def _why_all_are_filtered(losses: list[Loss], mask: Filtered, problem: Problem) -> str:
    facts = [f"median {mask.median_partners:g} partners per bin"]
    for loss in losses:
        for option in _filter_options(loss.reason, mask):
            facts.append(flag_is(option, getattr(problem.options, option)))
        if loss.is_chosen:
            facts.append(f"{loss.name} masks {loss.bins:,}")
    evidence = "; ".join(facts)

    for loss in losses:
        if loss.reason is Reason.UNBALANCEABLE:
            passed = "one bin that passes" if loss.bins == 1 else f"{loss.bins:,} bins that pass"
            return (
                f"the {passed} the filters cannot be balanced, for lack of contacts ({evidence}). "
                f"{_advice(loss, losses, mask, problem)}"
            )
    largest = next(loss for loss in losses if not loss.is_chosen)
    return f"no bin passes the filters ({evidence}). {_advice(largest, losses, mask, problem)}"


def _losses(mask: Filtered, reasons: Bytes) -> list[Loss]:
    """List the causes that masked any bin, from the largest loss to the smallest."""
    counted = mask.occupied | (reasons == Reason.OUTSIDE)
    counts = np.bincount(reasons[counted], minlength=len(Reason))
    names = {
        Reason.OUTSIDE: f"{flag('include')} or {flag('chroms')}",
        Reason.BLACKLISTED: flag("blacklist"),
        Reason.NO_TARGET: flag("targets"),
        Reason.SHARED: flag("shared_mask", True),
        Reason.UNBALANCEABLE: "the test for bins that cannot be balanced",
        Reason.FAINT: "Juicer's limit on a weight",
        Reason.IMPROBABLE: "the test for improbably few contacts",
    }
    remedies = {reason: [remedy] for reason, remedy in _UNDO_CHOICE.items()}
    for reason in Reason:
        options = _filter_options(reason, mask)
        if options:
            names[reason] = " or ".join(flag(option) for option in options)
            remedies[reason] = [_relax(option) for option in options]

    losses = []
    for reason, name in names.items():
        if counts[reason]:
            losses.append(Loss(reason, name, int(counts[reason]), remedies.get(reason, [])))
    return sorted(losses, key=lambda loss: -loss.bins)


def _filter_options(reason: Reason, mask: Filtered) -> list[str]:
    """Name the options whose filters give this reason, and have masked any bin."""
    active = [cutoff.option for cutoff in mask.cutoffs if cutoff.removes]
    return [option for option in active if FILTERS[option].reason is reason]


def _relax(option: str) -> str:
    return f"{FILTERS[option].relax} {flag(option)}"


def _advice(loss: Loss, losses: list[Loss], mask: Filtered, problem: Problem) -> str:
    """Say in a sentence what to change: the resolution if that can help, and the flags to blame."""
    if loss.reason is Reason.UNBALANCEABLE:
        # These bins lack partners, which another cause may have masked.
        loss = next((other for other in losses if other.remedies), loss)

    remedies = list(loss.remedies)
    occupied_bins = np.count_nonzero(mask.occupied)
    for cutoff in mask.cutoffs:
        # A filter that would mask every bin by itself must be relaxed too.
        if cutoff.removes == occupied_bins and _relax(cutoff.option) not in remedies:
            remedies.append(_relax(cutoff.option))
    resolution = _better_resolution(loss, mask, problem)
    if resolution == "finer" and occupied_bins <= 2 * problem.ignore_diags + 1:
        remedies.append(f"lower {flag('ignore_diags')}")

    alternatives = []
    if resolution:
        alternatives.append(f"use a {resolution} resolution")
    if remedies:
        alternatives.append(" and ".join(remedies))
    sentence = ", or ".join(alternatives) or "use a deeper map"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _better_resolution(loss: Loss, mask: Filtered, problem: Problem) -> str | None:
    """Return "coarser" or "finer" if such a resolution would undo the loss.

    Coarser bins have more contacts, but there are fewer of them to be partners.
    """
    if loss.is_chosen:
        return None
    by_percentile = _filter_options(loss.reason, mask) == ["min_percentile"]
    if by_percentile or loss.reason in (Reason.MAD, Reason.MAD_HIGH):
        return None  # These cutoffs are relative to the map, so they move with the resolution.
    if loss.reason is Reason.LOW_COUNT:
        return "coarser"

    bins = _bins_of_largest_block(problem)
    ignored_neighbours = max(0, 2 * problem.ignore_diags - 1)
    needed = max(problem.options.min_nnz or 0, MIN_POSSIBLE_PARTNERS)
    if bins - ignored_neighbours < needed:
        return "finer"
    if bins / 2 - ignored_neighbours >= needed:
        return "coarser"
    return None


def _bins_of_largest_block(problem: Problem) -> int:
    """Count the included bins of the largest part that is balanced on its own."""
    offsets = problem.block_offsets
    included = problem.selection.included
    if included is not None:
        offsets = np.r_[0, included.cumsum()][offsets]
    return int(np.diff(offsets).max())

"""Which cause took the masked bins, and what would give them back.

A bin counts under the one reason that it was masked for.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hicbalance._arrays import Bytes
from hicbalance._balance.advice import MAX_FILTERED_SHARE
from hicbalance._balance.capture import MAX_REGIONS
from hicbalance._balance.filters import FILTERS, Filtered
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._balance.stretches import name_stretches
from hicbalance._errors import flag, flag_is

# A choice of the user's gets a warning if it masks over this share of the non-empty bins.
MAX_CHOSEN_SHARE = 0.5
# A chromosome is named if it loses more than the median one by this share of its bins, this many
# times as much, and this many standard deviations. Acrocentric chromosomes lose a tenth more.
MIN_EXTRA_LOSS_SHARE = 0.2
MIN_EXTRA_LOSS_FOLD = 1.5
MIN_EXTRA_LOSS_SIGMAS = 4
# Only chromosomes are compared, and no scaffolds: those with this share of the length of the one
# that the typical bin lies on. It takes three to have a median that the worst does not move.
MIN_CHROMOSOME_SHARE = 0.2
MIN_COMPARED_CHROMOSOMES = 3
MIN_COMPARED_BINS = 50  # With fewer, a centromere alone is a large share of a chromosome.
_ALWAYS_POOR = re.compile(r"(chr(omosome)?_?)?([YWM]|MT|mito\w*)", re.IGNORECASE)
_CHOICES: dict[Reason, tuple[list[tuple[Any, ...]], str]] = {
    Reason.OUTSIDE: ([("include",), ("chroms",)], "widen the regions"),
    Reason.BLACKLISTED: ([("blacklist",)], "shorten the blacklist"),
    Reason.NO_TARGET: ([("targets",)], "give more bins a target"),
    Reason.SHARED: ([("shared_mask", True)], "leave out the shallowest sample"),
}


class Loss(NamedTuple):
    reason: Reason
    name: str
    bins: int
    remedies: list[str]


def loss_warnings(mask: Filtered, reasons: Bytes, problem: Problem) -> list[str]:
    """Name each cause that takes a large share of the bins."""
    losses, warnings = _losses(mask, reasons), []
    for loss in losses:
        share = loss.bins / np.count_nonzero(mask.occupied)
        said = f"{loss.name} masks {share:.0%} of the non-empty bins."
        if (
            loss.reason in _CHOICES
            and loss.reason is not Reason.OUTSIDE
            and share > MAX_CHOSEN_SHARE
        ):
            warnings.append(f"{said} If that is not meant, {loss.remedies[0]}.")
        elif share > MAX_FILTERED_SHARE and _takes_whole_chromosomes(loss, reasons, problem):
            warnings.append(
                f"{said} Their chromosomes lack contacts of their own, so name the others in "
                f"{flag('chroms')}."
            )
        elif loss.reason not in _CHOICES and share > MAX_FILTERED_SHARE:
            warnings.append(f"{said} {_advice(loss, losses, mask, problem)}")
    return [*findings(mask, problem), *warnings, *_chromosome_warnings(mask, reasons, problem)]


def _takes_whole_chromosomes(loss: Loss, reasons: Bytes, problem: Problem) -> bool:
    """Tell the map of one chromosome's rows, in which the others have only trans contacts."""
    if loss.reason is not Reason.UNBALANCEABLE or problem.options.mode != "genome":
        return False
    owners = problem.genome.chromosome_ids()
    elsewhere = np.isin(owners[reasons == loss.reason.value], owners[reasons == 0], invert=True)
    return bool(2 * elsewhere.sum() > len(elsewhere))


def findings(mask: Filtered, problem: Problem) -> Iterator[str]:
    """Say what kind of map this is, where the mask has allowed for it or no weights can."""
    captured, enriched = problem.decision.enrichment
    if captured:
        yield (
            "this is a region capture, so only these bins are balanced: "
            f"{name_stretches(captured, MAX_REGIONS)}. {flag('include')} chooses others."
        )
    if enriched:
        yield (
            "these stretches are enriched, but too little to tell a capture from an amplicon, so "
            f"the whole map is balanced: {name_stretches(enriched, MAX_REGIONS)}. "
            f"If you captured them, "
            f"give them to {flag('include')}."
        )
    if mask.scattered_baits:
        yield (
            "this looks like a capture with scattered baits, for which no weights are right: "
            "balancing erases the contacts between baits. Call interactions from the raw counts."
        )
    if mask.absent:
        yield (
            f"masked as absent, with under a tenth of the usual coverage: "
            f"{name_stretches(mask.absent)}. "
            f"To keep one, name it with the others in {flag('chroms')}."
        )
    if mask.lost_copies:
        yield (
            f"kept what looks like a lost copy, at half the coverage: "
            f"{name_stretches(mask.lost_copies)}. "
            f"Balancing evens that out, unless {flag('targets')} gives the copy numbers."
        )


def why_empty(mask: Filtered, reasons: Bytes, problem: Problem) -> str:
    losses = _losses(mask, reasons)
    if shared := next((loss.bins for loss in losses if loss.reason is Reason.SHARED), 0):
        return (
            f"{flag('shared_mask', True)} leaves no bin: other samples mask the last {shared:,}. "
            "Leave out the shallowest, use a coarser resolution, or use "
            f"{flag('prior', 'pooled')} instead."
        )
    choices = " and ".join(loss.name for loss in losses if loss.reason in _CHOICES)
    ours = [loss for loss in losses if loss.reason not in _CHOICES]
    if choices and not ours:
        return f"no bin with contacts is left by {choices}. Check the regions against the map."
    if problem.captured is not None:
        bins = np.count_nonzero(problem.captured)
        return f"the captured regions have too few bins ({bins:,}). Use a finer resolution."
    if not ours:
        kind = "cis contacts" if problem.options.cis_only else "contacts"
        if not problem.ignore_diags:
            return f"the matrix has no {kind}."
        by_distance = problem.ignore_diags > problem.options.ignore_diags
        band = "ignore_dist" if by_distance else "ignore_diags"
        return (
            f"the matrix has no {kind} outside the {problem.ignore_diags} ignored diagonals. "
            f"If it has any within them, use a finer resolution or lower {flag(band)}."
        )
    facts = [f"median {mask.median_partners:g} partners a bin"]
    for loss in losses:
        options = _options(loss.reason, mask)
        facts += [flag_is(name, getattr(problem.options, name)) for name in options]
        if loss.reason in _CHOICES:
            facts.append(f"{loss.name} masks {loss.bins:,}")
    passed = next((loss for loss in ours if loss.reason is Reason.UNBALANCEABLE), None)
    advice = f"({'; '.join(facts)}). {_advice(passed or ours[0], losses, mask, problem)}"
    if not passed:
        return f"no bin passes the filters {advice}"
    subject = "one bin that passes" if passed.bins == 1 else f"{passed.bins:,} bins that pass"
    return f"the {subject} the filters cannot be balanced, for lack of contacts {advice}"


def _chromosome_warnings(mask: Filtered, reasons: Bytes, problem: Problem) -> list[str]:
    """Name the large chromosome that loses most, if it stands out, as X does in a male."""
    genome, sizes = problem.genome, np.diff(problem.genome.offsets)
    if len(sizes) < MIN_COMPARED_CHROMOSOMES:
        return []
    judged = mask.occupied.copy()
    for reason in (*_CHOICES, Reason.ABSENT):
        judged &= reasons != reason.value
    ordered = np.sort(sizes)
    typical = ordered[np.searchsorted(ordered.cumsum(), genome.bins / 2)]
    shares = {}
    for k in np.flatnonzero(
        (sizes >= MIN_CHROMOSOME_SHARE * typical) & (sizes >= MIN_COMPARED_BINS)
    ):
        span = slice(*genome.offsets[k : k + 2])
        total = np.count_nonzero(judged[span])
        if total >= MIN_COMPARED_BINS and not _ALWAYS_POOR.fullmatch(genome.names[k]):
            shares[k] = np.count_nonzero(reasons[span][judged[span]]) / total, total
    if len(shares) < MIN_COMPARED_CHROMOSOMES:
        return []
    lost, total = shares.pop(worst := max(shares, key=shares.__getitem__))
    usual = float(np.median([share for share, _ in shares.values()]))
    by_chance = MIN_EXTRA_LOSS_SIGMAS * np.sqrt(usual * (1 - usual) / total)
    if lost < max(usual + max(MIN_EXTRA_LOSS_SHARE, by_chance), MIN_EXTRA_LOSS_FOLD * usual):
        return []
    losses = _losses(mask, np.where(judged & (genome.chromosome_ids() == worst), reasons, 0))
    return [
        f"{genome.names[worst]} keeps {1 - lost:.0%} of its non-empty bins, and the median "
        f"chromosome {1 - usual:.0%}: {losses[0].name} takes most of the rest. "
        + _advice(losses[0], losses, mask, problem)
    ]


def _losses(mask: Filtered, reasons: Bytes) -> list[Loss]:
    """List the causes that took any bin, the greediest first."""
    counted = mask.occupied | (reasons == Reason.OUTSIDE)
    counts = np.bincount(reasons[counted], minlength=len(Reason))
    causes = {
        reason: (" or ".join(flag(*option) for option in options), [remedy])
        for reason, (options, remedy) in _CHOICES.items()
    }
    causes[Reason.UNBALANCEABLE] = "the balanceability test", []
    causes[Reason.FAINT] = "Juicer's limit on a weight", []
    causes[Reason.IMPROBABLE] = "the test for improbably few contacts", []
    for reason in Reason:
        if options := _options(reason, mask):
            causes[reason] = " or ".join(map(flag, options)), list(map(_relax, options))
    losses = (Loss(r, name, int(counts[r]), remedy) for r, (name, remedy) in causes.items())
    return sorted((loss for loss in losses if loss.bins), key=lambda loss: -loss.bins)


def _options(reason: Reason, mask: Filtered) -> list[str]:
    return [c.option for c in mask.cutoffs if c.removes and FILTERS[c.option].reason is reason]


def _relax(option: str) -> str:
    return f"{FILTERS[option].relax} {flag(option)}"


def _advice(loss: Loss, losses: list[Loss], mask: Filtered, problem: Problem) -> str:
    """Say what to change: the resolution if that can help, and the flag that is to blame."""
    if loss.reason is Reason.UNBALANCEABLE:  # Other causes may have taken these bins' partners.
        loss = next((other for other in losses if other.remedies), loss)
    # A filter that would take every bin by itself must be relaxed too.
    total = np.count_nonzero(mask.occupied)
    remedies = loss.remedies + [_relax(c.option) for c in mask.cutoffs if c.removes == total]
    step = None if loss.reason in _CHOICES else _better_resolution(loss, mask, problem)
    if step == "finer" and total <= 2 * problem.ignore_diags + 1:
        remedies.append(f"lower {flag('ignore_diags')}")
    ways = [f"use a {step} resolution" if step else "", " and ".join(dict.fromkeys(remedies))]
    sentence = ", or ".join(filter(None, ways)) or "use a deeper map"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _better_resolution(loss: Loss, mask: Filtered, problem: Problem) -> str | None:
    """Coarser bins have more contacts, but there are fewer of them to be partners."""
    by_percentile = _options(loss.reason, mask) == ["min_percentile"]
    if by_percentile or loss.reason in (Reason.MAD, Reason.MAD_HIGH):
        return None  # These cutoffs move with the map.
    if loss.reason is Reason.LOW_COUNT:
        return "coarser"
    offsets, included = problem.block_offsets, problem.selection.included
    bins = np.diff(offsets if included is None else np.r_[0, included.cumsum()][offsets])
    within_reach = bins.max() - max(0, 2 * problem.ignore_diags - 1)
    needed = max(problem.options.min_nnz or 0, 3)
    if within_reach < needed:
        return "finer"
    return "coarser" if within_reach - bins.max() / 2 >= needed else None

"""Parse a stored column of weights once, into a `Record` that every command then uses.

A record tells who wrote the column, with which settings, whether its weights multiply or divide,
and which equation they should satisfy. `Settings` names the attributes that hold options, and this
module names the others. docs/safety.md lists them all.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Mask, Vector
from hicbalance._balance.advice import bias_warning
from hicbalance._balance.audit import Convention, has_weight
from hicbalance._balance.capture import Enrichment
from hicbalance._balance.filters import FILTERS
from hicbalance._balance.genome import Genome
from hicbalance._balance.methods import METHODS, pooled
from hicbalance._balance.methods.base import Claim, Method
from hicbalance._balance.options import Options
from hicbalance._balance.problem import UNDECIDED, Decision, Problem, trans_factors
from hicbalance._balance.reasons import Reason, explain
from hicbalance._balance.result import BlockStats, Details, Result, Status
from hicbalance._balance.settings import Membership, Settings
from hicbalance._balance.stretches import stretches_of
from hicbalance._contacts.layout import Mode
from hicbalance._engine.solver.newton import Step
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._version import __version__

# These are all the formats in which a release has stored a column. The last is written now.
STORED_FORMATS = (1, 2, 3, 4)
CURRENT_FORMAT = STORED_FORMATS[-1]
# A term is a value per bin that a method's equation needs besides the weights.
_TERMS = {pooled.ROW_SUMS}.union(*(method.terms for method in METHODS.values()))
# These arrays may be stored beside the weights. Each is read as this type.
EXTRAS: dict[str, type] = {
    "reasons": np.uint8,
    "targets": np.float64,
    "stderr": np.float64,
    **dict.fromkeys(_TERMS, np.float64),
}
COORDINATES = ("chrom", "start", "end")
# cooler divides by columns with these names.
DIVISIVE_NAMES = ("KR", "VC", "VC_SQRT")

_STATUS_MESSAGES = {
    "converged": "",
    "unverified": "the column records no status. `check` tests it.",
}
# If a column does not say how many diagonals were ignored, these are tried. cooler ignores two.
_LIKELY_IGNORED_DIAGONALS = (2, 0, 1, 3)
# A larger number of ignored diagonals is damage, and might not fit an int64.
_MAX_IGNORED_DIAGONALS = 1e18
# A covariance of weights and coverage that is no larger than this is only rounding.
_MIN_COVARIANCE = 1e-9


class NewerFormat(InputError):
    """A later release wrote the column."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """A column of weights, whoever wrote it. A field is None if the column does not say."""

    name: str
    # These are as stored. `divides` tells whether they multiply or divide.
    weights: Vector
    # This tells whether any release of hicbalance wrote the column.
    ours: bool
    divisive: bool | None
    # The column may have been balanced under any of these. The likeliest comes first.
    conventions: list[Convention]
    cis_only: bool | None
    # For each block, this is the factor that turns balanced counts back into raw ones.
    scale: Vector
    converged: bool
    # The vectors of a .hic file never say who wrote them.
    in_hic: bool = False
    # A format writes these two, and the other fields are parsed from them.
    attributes: Mapping[str, Any]
    extras: Mapping[str, NDArray[Any]]

    # Only our own columns have the remaining fields.
    settings: Settings | None = None
    method: str = "exact"
    pooled: bool = False
    trust: float | None = None
    membership: Membership | None = None
    status: str | None = None
    rtol: float | None = None
    error: float = np.nan
    history: tuple[Step, ...] = ()
    rescaled: bool = True
    has_targets: bool = False
    reasons: Bytes | None = None
    targets: Vector | None = None
    stderr: Vector | None = None

    @classmethod
    def parse(
        cls, name: str, weights: Vector, attrs: Mapping[str, Any], extras: Mapping[str, Any]
    ) -> Self:
        """Make the record of a stored column, from its attributes and the arrays beside it."""
        ours = is_ours(attrs)
        cis_only = _boolean_attribute(attrs, "cis_only")
        divisive = _boolean_attribute(attrs, "divisive_weights")
        # Every tool multiplies by a column of this name.
        if divisive is None and name == "weight":
            divisive = False
        scale = np.ravel(attrs.get("scale", ()))
        if scale.dtype.kind != "f":
            scale = np.zeros(0)
        record = cls(
            name=name,
            weights=weights,
            ours=ours,
            divisive=divisive,
            conventions=_conventions(attrs, ours, cis_only, divisive),
            cis_only=cis_only,
            scale=scale,
            converged=bool(np.all(attrs.get("converged", True))),
            attributes=attrs,
            extras=extras,
        )
        return record._with_our_fields() if ours else record

    def _with_our_fields(self) -> Self:
        attrs = self.attributes
        reasons = self.extras.get("reasons")
        if reasons is not None and reasons.max() > max(Reason):
            raise InputError(f"hicbalance/{self.name}/reasons holds unknown codes")
        try:
            settings = Settings.read(attrs)
        except OptionError as error:
            raise InputError(f"bins/{self.name} has an unknown setting: {error}") from error
        stderr = self.extras.get("stderr")
        if stderr is not None:
            stderr = stderr.astype(np.float64, copy=False)
        return replace(
            self,
            settings=settings,
            method=settings.used.method,
            pooled=settings.used.pooled,
            trust=settings.fitted.shrink_trust,
            membership=Membership.read(attrs),
            status=attrs.get("status"),
            rtol=settings.used.rtol,
            error=attrs.get("error", np.nan),
            history=_parse_history(attrs.get("history", ()), self.name),
            rescaled=settings.used.scale == "unit",
            has_targets=bool(settings.digests.targets),
            reasons=reasons,
            targets=self.extras.get("targets"),
            stderr=stderr,
        )

    @classmethod
    def of(cls, result: Result, name: str) -> Self:
        """Make the record under which a result is stored."""
        details = result.details
        # A result without settings was loaded from another tool's column.
        if details.settings is None:
            return cls.parse(name, result.weights, result.stats, {})
        attributes = result.stats | {
            "hicbalance_version": __version__,
            "hicbalance_format": CURRENT_FORMAT,
            "status": result.status,
            "error": result.error,
            # This is text, because `cooler attrs` fails on an attribute that is an array.
            "history": json.dumps([[step.error, step.passes] for step in result.history]),
        }
        arrays = {"reasons": result.reasons, "targets": details.targets, "stderr": details.stderr}
        extras = {key: values for key, values in arrays.items() if values is not None}

        # A term that has one value throughout each block is stored as an attribute.
        cis_only = details.settings.used.cis_only
        block_offsets = _block_offsets(details.genome, cis_only)
        kept = has_weight(result.weights)
        for term, values in details.terms.items():
            constants = _block_constants(values, kept, block_offsets)
            if constants is None:
                extras[term] = values
            elif cis_only:
                attributes[term] = constants
            else:
                attributes[term] = constants.item()
        return cls.parse(name, result.weights, attributes, extras)

    def to_result(self, genome: Genome, multipliers: Vector | None = None) -> Result:
        """Rebuild the result. For a column that divides, give its inverse as `multipliers`."""
        status = self._result_status()
        blocks = [np.ravel(self.attributes.get(name, np.nan)) for name in BlockStats._fields]
        return Result(
            weights=self.weights if multipliers is None else multipliers,
            reasons=explain(self.kept, self.reasons),
            status=cast(Status, status),
            message=_STATUS_MESSAGES.get(status, f"the column is recorded as {status}."),
            error=self.error,
            history=self.history,
            warnings=self.warnings,
            details=Details(
                settings=self.settings,
                attributes=self.attributes,
                blocks=BlockStats._make(blocks),
                membership=self.membership,
                genome=genome,
                targets=self.targets,
                stderr=self.stderr,
                terms=self._terms(genome),
            ),
        )

    def _result_status(self) -> str:
        if not self.ours and not self.kept.any():
            return "empty"
        if not self.has_status:
            return "unverified"
        if self.status:
            return self.status
        return "converged" if self.converged else "unconverged"

    @cached_property
    def kept(self) -> Mask:
        return has_weight(self.weights)

    @property
    def depth(self) -> float:
        """The median contacts per bin, or NaN if unknown.

        Other tools and our earlier formats record only the mean, which is used in its place.
        """
        if self.settings and self.settings.fitted.median_contacts is not None:
            return self.settings.fitted.median_contacts
        scales = self.scale[np.isfinite(self.scale)]
        return float(np.median(scales)) if len(scales) else np.nan

    @property
    def is_earlier(self) -> bool:
        """Whether an earlier release of ours stored the column, in an earlier format."""
        return self.ours and int(self.attributes["hicbalance_format"]) < CURRENT_FORMAT

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.settings and self.settings.biases_pileups and self.kept.any():
            return (bias_warning(),)
        return ()

    @property
    def has_status(self) -> bool:
        """Whether the column records if it converged."""
        converged = np.asarray(self.attributes.get("converged"))
        return converged.dtype.kind in "biu"

    @property
    def is_whole(self) -> bool:
        """Whether the column still has all the arrays that are needed to check its weights.

        A tool that copies a column keeps its attributes, but leaves those arrays behind.
        """
        stored = self.extras.keys() | self.attributes.keys()
        has_terms = stored.issuperset(self._equation.terms)
        has_stored_targets = self.targets is not None
        return has_terms and has_stored_targets == self.has_targets

    @property
    def own_weights(self) -> Vector:
        """The weights, or for pooled ones, the weights divided by the sample's own row sums."""
        # Row sums that are not stored as an array are all equal, and so need no correction.
        sums = self.extras.get(pooled.ROW_SUMS, 1.0)
        return self.weights / np.where(self.kept & (sums > 0), sums, np.nan)

    @property
    def _equation(self) -> Method:
        """The method whose `errors` and `terms` apply to the weights."""
        method = METHODS[self.method]
        if self.pooled:
            return method._replace(errors=pooled.errors, terms=(pooled.ROW_SUMS,))
        return method

    def _terms(self, genome: Genome) -> dict[str, Vector]:
        """Return each term with a value per bin, even if it is stored with a value per block."""
        block_sizes = np.diff(_block_offsets(genome, self.cis_only))
        terms = {}
        for term in self._equation.terms:
            if term in self.extras:
                terms[term] = self.extras[term]
            elif term in self.attributes:
                constants = np.ravel(self.attributes[term])
                if len(constants) != len(block_sizes) or constants.dtype.kind != "f":
                    raise InputError(f"bins/{self.name} has a damaged attribute {term!r}")
                terms[term] = np.repeat(constants, block_sizes)
        return terms

    def other_setting(self, asked: Settings, decided: Callable[[], Options]) -> str | None:
        """Name the first option whose stored value differs from the one that is `asked` for now."""
        assert self.settings
        name = self.settings.difference(asked, decided)
        if name:
            return name
        # Unscaled trans-only weights without a recorded gain follow cooler's rule, and so do not
        # keep the total as they would now.
        has_gain = self.settings.fitted.gain is not None
        if asked.asked.trans_only and not self.rescaled and not has_gain and self.kept.any():
            return "scale"
        return None

    def errors(self, problem: Problem, sums: Vector, coverage: Callable[[Mask], Vector]) -> Vector:
        """Return how far each bin of our own column is from its equation.

        `sums` are the row sums of the matrix, balanced with the weights as they are stored.
        """
        squared_gains = self._squared_gains(np.diff(problem.block_offsets))
        weights = np.where(self.kept, self.weights, 0.0) / np.sqrt(squared_gains)
        if problem.options.trans_only:
            weights /= trans_factors(problem.genome)
        terms = self._terms(problem.genome)
        claim = Claim(weights, sums / squared_gains, problem, self.reasons, terms, coverage)
        return self._equation.errors(claim)

    def _squared_gains(self, block_sizes: Indices) -> Vector:
        """Return the factor by which each bin's row sum was raised to keep the total count."""
        if self.rescaled or len(self.scale) != len(block_sizes):
            return np.ones(1)
        gains = np.ravel(self.attributes.get("gain", np.sqrt(self.scale)))
        squares = gains**2
        return np.repeat(np.where(squares > 0, squares, 1.0), block_sizes)

    def problem(self, genome: Genome, convention: Convention) -> Problem:
        """Return the problem with the filters that the column records, and all others off."""
        options = Options(
            cis_only=convention.mode == "cis",
            trans_only=convention.mode == "trans",
            ignore_diags=convention.ignore_diags,
            min_nnz=0,
            mad_max=0,
            method=self.method,
            adaptive=bool(self.settings and self.settings.used.adaptive),
        )
        for name in self.attributes.keys() & FILTERS.keys():
            # Another tool may mean something else by the same name.
            with suppress(OptionError):
                options = replace(options, **{name: self.attributes[name]})

        included = None
        blacklist = None
        if self.reasons is not None:
            included = self.reasons != Reason.OUTSIDE.value
            blacklist = self.reasons == Reason.BLACKLISTED.value
        # These cutoffs depend on the extras, which a tool that copies the column leaves behind.
        if self.attributes.get("include_digest") and included is None:
            options = replace(options, mad_max=0, mad_high=0, min_percentile=0)
        if self.has_targets and self.targets is None:
            options = replace(options, mad_max=0, mad_high=0)
        decision = self._decision(genome)
        return Problem(genome, options, blacklist, included, self.targets, decision=decision)

    def _decision(self, genome: Genome) -> Decision:
        if self.settings is None:
            return UNDECIDED
        decision = self.settings.decision
        if decision.enrichment.captured or self.reasons is None:
            return decision
        # Format 3 does not list the captured regions, so they are recovered from the reasons.
        on_target = self.reasons != Reason.OFF_TARGET.value
        if on_target.all():
            return decision
        included = self.reasons != Reason.OUTSIDE.value
        regions = stretches_of(on_target & included, genome)
        return replace(decision, enrichment=Enrichment(tuple(regions)))

    def divides(self, genome: Genome, row_sums: Callable[[Vector], Vector]) -> bool:
        """Tell whether counts are divided by the weights, and not multiplied.

        `row_sums` takes a pass over the map, and is called only if the column does not say.
        """
        if self.divisive is not None:
            return self.divisive
        # The name is a poor guide, because converters have stored both KR and its inverse as KR.
        # But within a chromosome, divisors rise with coverage and multipliers fall.
        coverage = row_sums(self.kept.astype(np.float64))
        covered = self.kept & (coverage > 0)
        owners = genome.chromosome_ids()[covered]
        log_coverage = np.log(coverage[covered])
        chromosome_means = np.bincount(owners, log_coverage) / np.maximum(1, np.bincount(owners))
        log_coverage -= chromosome_means[owners]
        covariance = float(log_coverage @ np.log(self.weights[covered]))
        if abs(covariance) > _MIN_COVARIANCE:
            return covariance > 0
        return self.name in DIVISIVE_NAMES

    def by_chromosome(self, *, divisive: bool) -> bool:
        """Tell whether each chromosome was balanced on its own."""
        if self.cis_only is not None:
            return self.cis_only
        # Divisors that record nothing are Juicer's. Those are cis-only unless their names say so.
        return divisive and not self.name.startswith(("GW_", "INTER_"))


def is_ours(attrs: Mapping[str, Any]) -> bool:
    """Tell whether this or an earlier release wrote a column. Raise if a later one did."""
    number = str(attrs.get("hicbalance_format"))
    if number.isdecimal() and int(number) > CURRENT_FORMAT:
        raise NewerFormat(
            f"a later hicbalance ({attrs.get('hicbalance_version')}) wrote the column, in format "
            f"{number}, and this is {__version__}. Upgrade hicbalance."
        )
    return number in map(str, STORED_FORMATS)


def require_column_name(name: str) -> None:
    """Refuse a name under which weights cannot be stored in a cooler, or would be misread."""
    if name in DIVISIVE_NAMES:
        raise OptionError(
            f"{flag('name', name)} is refused: cooler divides by a column of that name, "
            "and these weights multiply. Choose another name."
        )
    if name in COORDINATES:
        raise OptionError(
            f"{flag('name', name)} would replace the bins' coordinates. Choose another."
        )
    is_text = isinstance(name, str) and name.isprintable()
    if not is_text or name in ("", ".", "..") or "/" in name:
        raise OptionError(f"{flag('name')} must be a plain column name with no slash, not {name!r}")


def _boolean_attribute(attrs: Mapping[str, Any], key: str) -> bool | None:
    value = attrs.get(key)
    return bool(value) if isinstance(value, int) else None


def _parse_history(stored: Any, name: str) -> tuple[Step, ...]:
    """Read the error and the passes after each step. They are JSON, or up to format 3 an array."""
    try:
        if isinstance(stored, str):
            stored = json.loads(stored)
        steps = []
        for number, (step_error, passes) in enumerate(np.reshape(stored, (-1, 2))):
            steps.append(Step(number, float(step_error), int(passes)))
    except (TypeError, ValueError) as error:
        raise InputError(f"bins/{name} has a damaged attribute 'history'") from error
    return tuple(steps)


def _block_offsets(genome: Genome, cis_only: bool | None) -> Indices:
    """Return the bounds of the parts that are balanced on their own."""
    return genome.offsets if cis_only else np.array([0, genome.bins])


def _block_constants(values: Vector, kept: Mask, offsets: Indices) -> Vector | None:
    """Return the one value that the kept bins of each block have, or None if they differ."""
    kept_values = values[kept]
    bounds = np.searchsorted(np.flatnonzero(kept), offsets)
    kept_per_block = np.diff(bounds)
    has_kept = kept_per_block > 0
    firsts = bounds[:-1][has_kept]
    constants = np.zeros(len(kept_per_block))
    constants[has_kept] = kept_values[firsts]
    if np.array_equal(kept_values, np.repeat(constants, kept_per_block)):
        return constants
    return None


def _conventions(
    attrs: Mapping[str, Any], ours: bool, cis_only: bool | None, divisive: bool | None
) -> list[Convention]:
    """List the conventions that agree with what a column records, likeliest first."""
    recorded = attrs.get("ignore_diags")
    ignored_diagonals = list(_LIKELY_IGNORED_DIAGONALS)
    if isinstance(recorded, int | float) and 0 <= recorded < _MAX_IGNORED_DIAGONALS:
        ignored_diagonals = [int(recorded)]

    modes: list[Mode]
    if cis_only is None:
        modes = ["genome", "cis", "trans"]
    elif cis_only:
        modes = ["cis"]
    else:
        modes = ["genome", "trans"]

    if ours:
        mode = "trans" if attrs.get("trans_only") else modes[0]
        return [Convention(mode, ignored_diagonals[0])]

    # Another tool's weights are tried both as multipliers and as divisors, whatever it records.
    divisive_choices = (True, False) if divisive else (False, True)
    conventions = []
    for divides, mode, diagonals in product(divisive_choices, modes, ignored_diagonals):
        conventions.append(Convention(mode, diagonals, divisive=divides))
        # If the main diagonal took part, it may have been counted twice.
        if diagonals == 0 and mode != "trans":
            conventions.append(Convention(mode, diagonals, divisive=divides, doubled=True))
    return conventions

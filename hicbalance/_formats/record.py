"""A column of weights, parsed once: who wrote it, its settings, its sense and its equation.

`Settings` names the attributes that hold options, and this module the rest. docs/safety.md has all.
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

FORMATS = (1, 2, 3, 4)  # Every one that a release has stored, and the one that is written now.
_TERMS = {term for method in METHODS.values() for term in method.terms} | {pooled.ROW_SUMS}
# The arrays that may be kept beside the weights.
EXTRAS = {"reasons": np.uint8} | dict.fromkeys(("targets", "stderr", *_TERMS), np.float64)
COORDINATES = ("chrom", "start", "end")
DIVISIVE_NAMES = ("KR", "VC", "VC_SQRT")  # cooler divides by columns with these names.
_MESSAGES = {"converged": "", "unverified": "the column records no status. `check` tests it."}


class NewerFormat(InputError):
    """A later release wrote the column."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """A column, whoever wrote it. None stands for what it does not say."""

    name: str
    weights: Vector  # As stored: see `divides`.
    ours: bool
    divisive: bool | None
    conventions: list[Convention]  # Those that it leaves open, likeliest first.
    cis_only: bool | None
    scale: Vector  # Raw counts for each balanced count, for each block.
    converged: bool
    in_hic: bool = False  # A .hic file's vectors, which do not say who wrote them.
    # Only ours have the rest.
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
    attributes: Mapping[str, Any]  # These two are for a format to write.
    extras: Mapping[str, NDArray[Any]]

    @classmethod
    def parse(
        cls, name: str, weights: Vector, attrs: Mapping[str, Any], extras: Mapping[str, Any]
    ) -> Self:
        ours, scale = is_ours(attrs), np.ravel(attrs.get("scale", ()))
        cis_only, divisive = (
            bool(value) if isinstance(value := attrs.get(key), int) else None
            for key in ("cis_only", "divisive_weights")
        )
        record = cls(
            name=name,
            weights=weights,
            ours=ours,
            divisive=False if divisive is None and name == "weight" else divisive,
            conventions=_conventions(attrs, ours, cis_only, divisive),
            cis_only=cis_only,
            scale=scale if scale.dtype.kind == "f" else np.zeros(0),
            converged=bool(np.all(attrs.get("converged", True))),
            attributes=attrs,
            extras=extras,
        )
        if not ours:
            return record
        if "reasons" in extras and extras["reasons"].max() > max(Reason):
            raise InputError(f"hicbalance/{name}/reasons holds unknown codes")
        try:
            settings = Settings.read(attrs)
        except OptionError as error:
            raise InputError(f"bins/{name} has an unknown setting: {error}") from error
        return replace(
            record,
            settings=settings,
            method=settings.used.method,
            pooled=settings.used.pooled,
            trust=settings.fitted.shrink_trust,
            membership=Membership.read(attrs),
            status=attrs.get("status"),
            rtol=settings.used.rtol,
            error=attrs.get("error", np.nan),
            history=_history(attrs.get("history", ()), name),
            rescaled=settings.used.scale == "unit",
            has_targets=bool(settings.digests.targets),
            reasons=extras.get("reasons"),
            targets=extras.get("targets"),
            stderr=extras["stderr"].astype(np.float64, copy=False) if "stderr" in extras else None,
        )

    @classmethod
    def of(cls, result: Result, name: str) -> Self:
        if result.details.settings is None:  # It was loaded from another tool's column.
            return cls.parse(name, result.weights, result.stats, {})
        attributes = result.stats | {
            "hicbalance_version": __version__,
            "hicbalance_format": FORMATS[-1],
            "status": result.status,
            "error": result.error,
            # `cooler attrs` fails on an attribute that is an array.
            "history": json.dumps([[step.error, step.passes] for step in result.history]),
        }
        extras = {
            "reasons": result.reasons,
            "targets": result.details.targets,
            "stderr": result.details.stderr,
        }
        present = {key: values for key, values in extras.items() if values is not None}
        cis_only = result.details.settings.used.cis_only
        offsets = (
            result.details.genome.offsets if cis_only else result.details.genome.offsets[[0, -1]]
        )
        kept = has_weight(result.weights)
        for term, values in result.details.terms.items():
            constants = _block_constants(values, kept, offsets)
            if constants is None:
                present[term] = values
            else:
                attributes[term] = constants if cis_only else constants.item()
        return cls.parse(name, result.weights, attributes, present)

    def to_result(self, genome: Genome, multipliers: Vector | None = None) -> Result:
        """Rebuild the result. Another tool's column may divide, so give its `multipliers`."""
        status = self.status or ("converged" if self.converged else "unconverged")
        status = status if self.has_status else "unverified"
        status = status if self.ours or self.kept.any() else "empty"
        blocks = (np.ravel(self.attributes.get(name, np.nan)) for name in BlockStats._fields)
        return Result(
            weights=self.weights if multipliers is None else multipliers,
            reasons=explain(self.kept, self.reasons),
            status=cast(Status, status),
            message=_MESSAGES.get(status, f"the column is recorded as {status}."),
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

    @cached_property
    def kept(self) -> Mask:
        return has_weight(self.weights)

    @property
    def depth(self) -> float:
        """The contacts of a typical bin, or NaN. Other tools and earlier formats have the mean."""
        if self.settings and (depth := self.settings.fitted.median_contacts) is not None:
            return depth
        scales = self.scale[np.isfinite(self.scale)]
        return float(np.median(scales)) if len(scales) else np.nan

    @property
    def is_earlier(self) -> bool:
        """Whether an earlier release of ours stored it."""
        return self.ours and int(self.attributes["hicbalance_format"]) < FORMATS[-1]

    @property
    def warnings(self) -> tuple[str, ...]:
        biased = self.settings and self.settings.biases_pileups and self.kept.any()
        return (bias_warning(),) if biased else ()

    @property
    def has_status(self) -> bool:
        return np.asarray(self.attributes.get("converged")).dtype.kind in "biu"

    @property
    def is_whole(self) -> bool:
        """Whether all is there that its equation needs. Tools that copy a column leave that."""
        terms = all(term in self.extras or term in self.attributes for term in self._equation.terms)
        return terms and self.has_targets == (self.targets is not None)

    @property
    def own_weights(self) -> Vector:
        """The weights, or for pooled ones those that the sample's own row sums point to."""
        sums = self.extras.get(pooled.ROW_SUMS, 1.0)  # Only even ones are stored as constants.
        return self.weights / np.where(self.kept & (sums > 0), sums, np.nan)

    @property
    def _equation(self) -> Method:
        method = METHODS[self.method]
        return (
            method._replace(errors=pooled.errors, terms=(pooled.ROW_SUMS,))
            if self.pooled
            else method
        )

    def _terms(self, genome: Genome) -> dict[str, Vector]:
        """Return each bin's terms. One that is the same for a whole block is an attribute."""
        sizes = np.diff(genome.offsets) if self.cis_only else np.array([genome.bins])
        terms = {}
        for term in self._equation.terms:
            if term in self.extras:
                terms[term] = self.extras[term]
            elif term in self.attributes:
                constants = np.ravel(self.attributes[term])
                if len(constants) != len(sizes) or constants.dtype.kind != "f":
                    raise InputError(f"bins/{self.name} has a damaged attribute {term!r}")
                terms[term] = np.repeat(constants, sizes)
        return terms

    def other_setting(self, asked: Settings, decided: Callable[[], Options]) -> str | None:
        """Name the first option that had another value than it is now `asked` to have."""
        assert self.settings
        if name := self.settings.difference(asked, decided):
            return name
        # cooler's unscaled trans-only weights do not keep the total.
        gain = self.settings.fitted.gain
        unscaled = asked.asked.trans_only and not self.rescaled and gain is None
        return "scale" if unscaled and self.kept.any() else None

    def errors(self, problem: Problem, sums: Vector, coverage: Callable[[Mask], Vector]) -> Vector:
        """Return how far each bin of ours is from its equation, given its balanced row `sums`."""
        sizes, squares = np.diff(problem.block_offsets), np.ones(1)
        if not self.rescaled and len(self.scale) == len(sizes):
            squares = np.ravel(self.attributes.get("gain", np.sqrt(self.scale))) ** 2
            squares = np.repeat(np.where(squares > 0, squares, 1.0), sizes)
        weights = np.where(self.kept, self.weights, 0.0) / np.sqrt(squares)
        if problem.options.trans_only:
            weights /= trans_factors(problem.genome)
        terms = self._terms(problem.genome)
        claim = Claim(weights, sums / squares, problem, self.reasons, terms, coverage)
        return self._equation.errors(claim)

    def problem(self, genome: Genome, convention: Convention) -> Problem:
        """Return the settings on record, with every other filter off."""
        attrs, (mode, diagonals, *_) = self.attributes, convention
        options = Options(
            cis_only=mode == "cis",
            trans_only=mode == "trans",
            ignore_diags=diagonals,
            min_nnz=0,
            mad_max=0,
            method=self.method,
            adaptive=bool(self.settings and self.settings.used.adaptive),
        )
        for name in attrs.keys() & FILTERS.keys():
            with suppress(OptionError):  # Another tool may mean something else by the name.
                options = replace(options, **{name: attrs[name]})
        included = None if self.reasons is None else self.reasons != Reason.OUTSIDE.value
        # These cutoffs depend on the extras, which a tool that copies the column leaves behind.
        if attrs.get("include_digest") and included is None:
            options = replace(options, mad_max=0, mad_high=0, min_percentile=0)
        if self.has_targets and self.targets is None:
            options = replace(options, mad_max=0, mad_high=0)
        blacklist = None if self.reasons is None else self.reasons == Reason.BLACKLISTED.value
        return Problem(
            genome, options, blacklist, included, self.targets, decision=self._decision(genome)
        )

    def _decision(self, genome: Genome) -> Decision:
        if self.settings is None:
            return UNDECIDED
        decision = self.settings.decision
        if decision.enrichment.captured or self.reasons is None:
            return decision
        # Format 3 has no captured regions but in its reasons.
        on_target = self.reasons != Reason.OFF_TARGET.value
        if on_target.all():
            return decision
        regions = stretches_of(on_target & (self.reasons != Reason.OUTSIDE.value), genome)
        return replace(decision, enrichment=Enrichment(tuple(regions)))

    def divides(self, genome: Genome, row_sums: Callable[[Vector], Vector]) -> bool:
        """Tell the sense. Only if none is recorded are the map's `row_sums` asked for."""
        if self.divisive is not None:
            return self.divisive
        # Names settle nothing: converters have stored KR both ways up. Divisors rise with
        # coverage, within a chromosome, and multipliers fall.
        coverage = row_sums(self.kept.astype(np.float64))
        seen = self.kept & (coverage > 0)
        owners, logs = genome.chromosome_ids()[seen], np.log(coverage[seen])
        logs -= (np.bincount(owners, logs) / np.maximum(1, np.bincount(owners)))[owners]
        trend = float(logs @ np.log(self.weights[seen]))
        return trend > 0 if abs(trend) > 1e-9 else self.name in DIVISIVE_NAMES

    def by_chromosome(self, *, divisive: bool) -> bool:
        """Juicer's vectors record nothing, and are per chromosome unless their names say so."""
        if self.cis_only is None:
            return divisive and not self.name.startswith(("GW_", "INTER_"))
        return self.cis_only


def _history(stored: Any, name: str) -> tuple[Step, ...]:
    """Read the error and the passes after each step: JSON, or up to format 3 an array."""
    try:
        pairs = np.reshape(json.loads(stored) if isinstance(stored, str) else stored, (-1, 2))
        return tuple(Step(k, float(error), int(passes)) for k, (error, passes) in enumerate(pairs))
    except (TypeError, ValueError) as error:
        raise InputError(f"bins/{name} has a damaged attribute 'history'") from error


def _block_constants(values: Vector, kept: Mask, offsets: Indices) -> Vector | None:
    """Return the one value that the kept bins of each block have, or None if they differ."""
    bins = np.flatnonzero(kept)
    bounds = np.searchsorted(bins, offsets)
    sizes = np.diff(bounds)
    constants = np.zeros(len(sizes))
    constants[sizes > 0] = values[bins[bounds[:-1][sizes > 0]]]
    return constants if np.array_equal(values[bins], np.repeat(constants, sizes)) else None


def is_ours(attrs: Mapping[str, Any]) -> bool:
    """Tell whether any release wrote a column. Raise if a later one did."""
    number = str(attrs.get("hicbalance_format"))
    if number.isdecimal() and int(number) > FORMATS[-1]:
        raise NewerFormat(
            f"a later hicbalance ({attrs.get('hicbalance_version')}) wrote the column, in format "
            f"{number}, and this is {__version__}. Upgrade hicbalance."
        )
    return number in map(str, FORMATS)


def require_column_name(name: str) -> None:
    if name in DIVISIVE_NAMES:
        raise OptionError(
            f"{flag('name', name)} is refused: cooler divides by a column of that name, "
            "and these weights multiply. Choose another name."
        )
    if name in COORDINATES:
        raise OptionError(
            f"{flag('name', name)} would replace the bins' coordinates. Choose another."
        )
    if not (isinstance(name, str) and name.isprintable()) or name in ("", ".", "..") or "/" in name:
        raise OptionError(f"{flag('name')} must be a plain column name with no slash, not {name!r}")


def _conventions(
    attrs: Mapping[str, Any], ours: bool, cis_only: bool | None, divisive: bool | None
) -> list[Convention]:
    diagonals = attrs.get("ignore_diags")
    recorded = isinstance(diagonals, int | float) and 0 <= diagonals < 1e18
    bands = [int(attrs["ignore_diags"])] if recorded else [2, 0, 1, 3]
    modes: list[Mode] = ["genome", "cis", "trans"]
    if cis_only is not None:
        modes = ["cis"] if cis_only else ["genome", "trans"]
    if ours:
        return [Convention("trans" if attrs.get("trans_only") else modes[0], bands[0])]
    senses = (True, False) if divisive else (False, True)
    return [
        Convention(mode, band, sense, doubled)
        for sense, mode, band, doubled in product(senses, modes, bands, (False, True))
        if not (doubled and (band or mode == "trans"))
    ]

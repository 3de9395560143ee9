"""A column of weights, parsed once: who wrote it, its settings, its sense and its equation.

No other module knows the names of a column's attributes. docs/safety.md lists them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Mask, Vector
from hicbalance._balance.audit import Convention, has_weight
from hicbalance._balance.filters import FILTERS
from hicbalance._balance.genome import Genome
from hicbalance._balance.methods import METHODS, pooled
from hicbalance._balance.methods.base import Claim, Method
from hicbalance._balance.options import Options
from hicbalance._balance.problem import COMPANY, OPTIONAL, Problem, trans_factors
from hicbalance._balance.reasons import Reason, explain
from hicbalance._balance.result import Result, Status
from hicbalance._contacts.layout import Mode
from hicbalance._engine.solver.newton import Step
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._version import __version__

FORMATS = (1, 2)  # Every one that a release has stored.
_TERMS = {term for method in METHODS.values() for term in method.terms} | {pooled.ROW_SUMS}
# The arrays that may be kept beside the weights.
EXTRAS = {"reasons": np.uint8} | dict.fromkeys(("targets", "stderr", *_TERMS), np.float64)
NAMED_MEMBERS = 12  # Listing all would make the columns of an .scool grow with its cells.
COORDINATES = ("chrom", "start", "end")
DIVISIVE_NAMES = ("KR", "VC", "VC_SQRT")  # cooler divides by columns with these names.
_NOT_STATS = ("hicbalance_version", "hicbalance_format", "status", "error", "history")
# The option behind an attribute, where their names differ.
_OPTIONS = {"rescaled": "scale", "shrink_strength_fitted": "shrink_strength"}


class NewerFormat(InputError):
    """A later release wrote the column."""


class Membership(NamedTuple):
    """The group that a column was made with. `cost` is the bins that it alone costs the others."""

    digest: str
    size: int
    cost: int | None

    @classmethod
    def of(cls, stats: Mapping[str, Any]) -> Self | None:
        parts = (stats.get(key) for key in ("group_digest", "group_size", "group_cost"))
        return cls._make(parts) if "group_digest" in stats else None

    def add_to(self, result: Result, names: Sequence[str]) -> Result:
        listed = ", ".join(names[:NAMED_MEMBERS]) + ", ..." * (len(names) > NAMED_MEMBERS)
        stats = {
            f"group_{key}": value for key, value in self._asdict().items() if value is not None
        }
        # A file's name need not be valid Unicode, and HDF5's text must be.
        stats["group_members"] = listed.encode(errors="replace").decode()
        return replace(result, stats=result.stats | stats)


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
        if attrs.get("method", "exact") not in METHODS:
            raise InputError(f"bins/{name} names an unknown method")
        steps = enumerate(np.reshape(attrs.get("history", ()), (-1, 2)))
        return replace(
            record,
            method=attrs.get("method", "exact"),
            pooled=bool(attrs.get("pooled")),
            trust=trust_of(attrs),
            membership=Membership.of(attrs),
            status=attrs.get("status"),
            rtol=attrs.get("rtol", Options.rtol),
            error=attrs.get("error", np.nan),
            history=tuple(Step(k, float(error), int(passes)) for k, (error, passes) in steps),
            rescaled=bool(attrs.get("rescaled")),
            has_targets=bool(attrs.get("targets_digest")),
            reasons=extras.get("reasons"),
            targets=extras.get("targets"),
            stderr=extras.get("stderr"),
        )

    @classmethod
    def of(cls, result: Result, name: str) -> Self:
        if "method" not in result.stats:  # It was loaded from another tool's column.
            return cls.parse(name, result.weights, result.stats, {})
        # Format 1 is kept wherever it says enough, so that release 0.1.0 knows the column too.
        plain = result.stats["method"] == "exact" and result.stats.keys().isdisjoint(
            ("gain", *COMPANY)
        )
        attributes = result.stats | {
            "hicbalance_version": __version__,
            "hicbalance_format": 1 if plain and result.reasons.max() <= Reason.NO_TARGET else 2,
            "status": result.status,
            "error": result.error,
            "history": np.reshape([step[1:] for step in result.history], (-1, 2)).astype(float),
        }
        extras = {"reasons": result.reasons, "targets": result._targets, "stderr": result._stderr}
        present = {key: values for key, values in extras.items() if values is not None}
        return cls.parse(name, result.weights, attributes, present | dict(result._terms))

    def to_result(self, genome: Genome, multipliers: Vector | None = None) -> Result:
        """Rebuild the result. Another tool's column may divide, so give its `multipliers`."""
        status = self.status or ("converged" if self.converged else "unconverged")
        status = status if self.ours or self.kept.any() else "empty"
        return Result(
            weights=self.weights if multipliers is None else multipliers,
            reasons=explain(self.kept, self.reasons),
            status=cast(Status, status),
            message="" if status == "converged" else f"the column is recorded as {status}.",
            error=self.error,
            history=self.history,
            stats=self._stats if self.ours else {**self.attributes, "divisive_weights": False},
            _genome=genome,
            _targets=self.targets,
            _stderr=self.stderr,
            _terms=self._terms,
        )

    @cached_property
    def kept(self) -> Mask:
        return has_weight(self.weights)

    @property
    def is_whole(self) -> bool:
        """Whether all is there that its equation needs. Tools that copy a column leave that."""
        terms = len(self._terms) == len(self._equation.terms)
        return terms and self.has_targets == (self.targets is not None)

    @property
    def own_weights(self) -> Vector:
        """The weights, or for pooled ones those that the sample's own row sums point to."""
        sums = self.extras.get(pooled.ROW_SUMS, 1.0)
        return self.weights / np.where(self.kept & (sums > 0), sums, np.nan)

    @property
    def _equation(self) -> Method:
        method = METHODS[self.method]
        return (
            method._replace(errors=pooled.errors, terms=(pooled.ROW_SUMS,))
            if self.pooled
            else method
        )

    @property
    def _terms(self) -> dict[str, Vector]:
        return {key: self.extras[key] for key in self._equation.terms if key in self.extras}

    @property
    def _stats(self) -> dict[str, Any]:
        stats = {key: value for key, value in self.attributes.items() if key not in _NOT_STATS}
        return stats | {"method": self.method}

    def other_setting(self, problem: Problem) -> str | None:
        """Name the first option that had another value than it has in `problem`."""
        stats, settings = self._stats, problem.settings()
        for key in ("method", *OPTIONAL, *settings):
            if stats.get(key) != settings.get(key):
                return _OPTIONS.get(key, key.removesuffix("_digest"))
        # cooler's unscaled trans-only weights do not keep the total.
        unscaled = problem.options.trans_only and not self.rescaled and "gain" not in stats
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
        claim = Claim(weights, sums / squares, problem, self.reasons, self._terms, coverage)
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
        return Problem(genome, options, blacklist, included, self.targets)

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

    def levels(
        self, convention: Convention, sums: Vector, offsets: Indices, square: bool
    ) -> Iterator[Vector | float]:
        """Yield the row sums that another tool may have aimed at, given those that it has."""
        sizes = np.diff(offsets)
        scaled = np.repeat(self.scale, sizes) if len(self.scale) == len(sizes) else None
        if scaled is not None and not convention.divisive:
            yield from (1.0, scaled)
            if square:  # cooler counts each of its pixels twice.
                yield 0.5
        else:
            parts = (sums[lo:hi] for lo, hi in pairwise(offsets))
            yield np.repeat([np.median(p[p > 0]) if (p > 0).any() else 1 for p in parts], sizes)


def is_ours(attrs: Mapping[str, Any]) -> bool:
    """Tell whether any release wrote a column. Raise if a later one did."""
    number = str(attrs.get("hicbalance_format"))
    if number.isdecimal() and int(number) > FORMATS[-1]:
        raise NewerFormat(
            f"a later hicbalance ({attrs.get('hicbalance_version')}) wrote the column, in format "
            f"{number}, and this is {__version__}. Upgrade hicbalance."
        )
    return number in map(str, FORMATS)


def trust_of(stats: Mapping[str, Any]) -> float | None:
    """Return how far a prior was followed, from 0 to 1."""
    return stats.get("shrink_trust")


def require_valid_name(name: str) -> None:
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

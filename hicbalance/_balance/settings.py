"""What a result remembers of how it was made, and the attributes that it is stored under."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hicbalance._balance.capture import NOTHING_ENRICHED, Enrichment
from hicbalance._balance.options import Options, declared
from hicbalance._balance.problem import Decision, Problem
from hicbalance._balance.stretches import Stretch
from hicbalance._errors import OptionError

NAMED_MEMBERS = 12  # Listing all would make the columns of an .scool grow with its cells.
# These attributes are stored only where they are set.
_OPTIONAL = ("shared_mask", "pooled", "prior_digest", "mad_high", "adaptive", "chosen")
_CHOSEN = ("method", "min_nnz", "mad_max")  # These may be left to the map.


class Digests(NamedTuple):
    """Stand-ins for the options that have a value for each bin. Empty where none was given."""

    prior: str
    blacklist: str
    include: str
    targets: str


class Fitted(NamedTuple):
    """What a method took from the map."""

    shrink_strength: float | None = None
    shrink_width: float | None = None  # Only formats 2 and 3 have these two.
    shrink_pull: float | None = None
    shrink_trust: float | None = None  # How far a prior was followed, from 0 to 1.
    gain: float | None = None  # The factor by which trans-only weights keep the total.
    share_with_1000: float | None = None  # Of the non-empty bins, counting every contact.
    median_contacts: float | None = None  # Of the non-empty bins, in what is balanced.
    whole_counts: bool | None = None  # Whether the pixels are whole numbers of contacts.
    one_contact: float | None = None  # Its value, in a map that has been multiplied by a constant.


@dataclass(frozen=True)
class Membership:
    """The group that a column was made with. `cost` is the bins that it alone costs the others."""

    digest: str
    size: int
    cost: int | None
    members: str = field(compare=False)  # Files may be renamed.

    @classmethod
    def among(cls, names: Sequence[str], digest: str, cost: int | None) -> Self:
        listed = [*names[:NAMED_MEMBERS], "..."] if len(names) > NAMED_MEMBERS else names
        # A file's name need not be valid Unicode, and HDF5's text must be.
        return cls(digest, len(names), cost, ", ".join(listed).encode(errors="replace").decode())

    @classmethod
    def read(cls, attrs: Mapping[str, Any]) -> Self | None:
        values: list[Any] = [attrs.get(f"group_{item.name}") for item in fields(cls)]
        return cls(*values) if "group_digest" in attrs else None

    def attributes(self) -> dict[str, Any]:
        return {f"group_{k}": value for k, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Settings:
    """The options that were `asked` for, and those that were `used` once the map was measured."""

    asked: Options
    used: Options
    digests: Digests
    fitted: Fitted
    enrichment: Enrichment = NOTHING_ENRICHED

    @classmethod
    def of(cls, asked: Problem, used: Problem, fitted: Fitted) -> Self:
        prior = "pooled" if asked.options.prior_is_pool else _digest(asked.reference)
        digests = Digests(prior, *map(_digest, (asked.blacklist, asked.included, asked.targets)))
        fitted = fitted._replace(
            median_contacts=used.decision.depth,
            whole_counts=used.whole_counts,
            one_contact=None if used.one_contact == 1 else used.one_contact,
        )
        enrichment = used.decision.enrichment
        return cls(_stored_part(asked), _stored_part(used), digests, fitted, enrichment)

    @classmethod
    def asked_in(cls, problem: Problem) -> Self:
        return cls.of(problem, problem, Fitted())

    @classmethod
    def read(cls, attrs: Mapping[str, Any]) -> Self:
        """An absent attribute means what was done without the option, so old columns stay valid."""
        named = {name: attrs[name] for name in _stored_options() if name in attrs}
        chosen = set(attrs.get("chosen", "").split())
        if attrs.get("shrink_strength_fitted") or "shrink_strength" in chosen:
            named["shrink_strength"] = None
        named["scale"] = "unit" if attrs.get("rescaled", True) else "counts"
        used = replace(Options(method="exact", min_nnz=10, mad_max=5, adaptive=False), **named)
        if "median_contacts" not in attrs:
            chosen = _earlier_defaults(used)
        asked = replace(used, **{name: getattr(Options, name) for name in chosen & {*_CHOSEN}})
        digests = Digests._make(attrs.get(f"{name}_digest", "") for name in Digests._fields)
        fitted = Fitted._make(map(attrs.get, Fitted._fields))
        enrichment = Enrichment._make(_stretches(attrs.get(name)) for name in Enrichment._fields)
        return cls(asked, used, digests, fitted, enrichment)

    @property
    def decision(self) -> Decision:
        depth, whole = self.fitted.median_contacts, self.fitted.whole_counts
        one_contact = None if whole is False else self.fitted.one_contact or 1.0
        return Decision(np.inf if depth is None else depth, one_contact, self.enrichment)

    @property
    def biases_pileups(self) -> bool:
        """Whether 0.2.0 or 0.3.0 shrank the weights, with a strength that it fitted to the map."""
        return self.fitted.shrink_width is not None and self.used.shrink_strength is None

    def attributes(self) -> dict[str, Any]:
        attrs = {name: getattr(self.used, name) for name in _stored_options()}
        for name in ("min_count", "mad_max"):  # cooler stores these as integers.
            if attrs[name].is_integer():
                attrs[name] = int(attrs[name])
        attrs["rescaled"] = attrs.pop("scale") == "unit"
        chosen = [name for name in _CHOSEN if getattr(self.asked, name) == getattr(Options, name)]
        if self.used.method == "shrink":
            by_default = self.used.shrink_strength is None
            attrs["shrink_strength_fitted"] = self.biases_pileups or (
                by_default and bool(self.fitted.shrink_trust)
            )
            if by_default:
                chosen.append("shrink_strength")
        attrs["chosen"] = " ".join(chosen)
        attrs |= {f"{name}_digest": value for name, value in self.digests._asdict().items()}
        attrs |= {k: value for k, value in self.fitted._asdict().items() if value is not None}
        attrs |= {k: json.dumps(found) for k, found in self.enrichment._asdict().items() if found}
        return {k: v for k, v in attrs.items() if v is not None and (v or k not in _OPTIONAL)}

    def difference(self, other: "Settings", decided: Callable[[], Options]) -> str | None:
        """Name the first setting in which another request would depart from these.

        Where it leaves to the map what was named here, `decided` tells what the map makes of it.
        """
        for name in _stored_options():
            wanted = getattr(other.asked, name)
            if name in _CHOSEN and wanted == getattr(Options, name):
                if getattr(self.asked, name) == wanted:
                    continue
                wanted = getattr(decided(), name)
            if name == "adaptive" and self.fitted.median_contacts is None:
                continue  # Before format 3 there was only one mask.
            if wanted != getattr(self.used, name):
                return "preset" if name == "adaptive" else name
        digests = zip(Digests._fields, self.digests, other.digests, strict=True)
        return next((name for name, ours, theirs in digests if ours != theirs), None)


def _earlier_defaults(used: Options) -> set[str]:
    """Name the options of a column from before format 3 that have the defaults of that time."""
    shrunk = used.method == "shrink"
    defaults = {"method": "exact", "min_nnz": 0 if shrunk else 10, "mad_max": 0 if shrunk else 5}
    return {name for name, value in defaults.items() if getattr(used, name) == value}


def _stretches(text: Any) -> tuple[Stretch, ...]:
    try:
        return tuple(Stretch(str(c), int(lo), int(hi)) for c, lo, hi in json.loads(text or "[]"))
    except (TypeError, ValueError) as error:
        raise OptionError(f"{text!r} is no list of regions") from error


@cache
def _stored_options() -> list[str]:
    """List the numbers, switches and choices. `ignore_diags` takes in `ignore_dist`."""
    specs = {name: item.metadata["spec"] for name, item in declared(Options).items()}
    plain = [name for name, spec in specs.items() if spec.choices or not isinstance(spec.kind, str)]
    return [name for name in (*plain, "adaptive") if name not in ("ignore_dist", "preset")]


def _stored_part(problem: Problem) -> Options:
    options = replace(problem.options, ignore_diags=problem.ignore_diags)
    return Options(**{name: getattr(options, name) for name in _stored_options()})


def _digest(values: NDArray[Any] | None) -> str:
    if values is None:
        return ""
    portable = np.ascontiguousarray(values, dtype=values.dtype.newbyteorder("<"))
    return hashlib.sha256(portable.data).hexdigest()

"""What a result remembers of how it was made, and the attributes that it is stored under."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hicbalance._balance.options import Options, declared
from hicbalance._balance.problem import Problem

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

    @classmethod
    def of(cls, asked: Problem, used: Problem, fitted: Fitted) -> Self:
        prior = "pooled" if asked.options.prior_is_pool else _digest(asked.reference)
        digests = Digests(prior, *map(_digest, (asked.blacklist, asked.included, asked.targets)))
        fitted = fitted._replace(
            share_with_1000=used.deep_share,
            median_contacts=used.depth,
            whole_counts=used.whole_counts,
            one_contact=None if used.one_contact == 1 else used.one_contact,
        )
        return cls(_stored_part(asked), _stored_part(used), digests, fitted)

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
        asked = replace(used, **{name: getattr(Options, name) for name in chosen & {*_CHOSEN}})
        digests = Digests._make(attrs.get(f"{name}_digest", "") for name in Digests._fields)
        return cls(asked, used, digests, Fitted._make(map(attrs.get, Fitted._fields)))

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
        return {k: v for k, v in attrs.items() if v is not None and (v or k not in _OPTIONAL)}

    def difference(self, other: "Settings", *outcomes: Options) -> str | None:
        """Name an option that `other` asks otherwise for, unless it has one of these `outcomes`."""
        pairs = [(self.asked, other.asked), *((self.used, outcome) for outcome in outcomes)]
        unequal = [
            [n for n in _stored_options() if getattr(a, n) != getattr(b, n)] for a, b in pairs
        ]
        if all(unequal):
            return min(unequal, key=len)[0].replace("adaptive", "preset")
        digests = zip(Digests._fields, self.digests, other.digests, strict=True)
        return next((name for name, ours, theirs in digests if ours != theirs), None)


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

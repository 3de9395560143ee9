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

# A column names this many members of its group. Naming all would make the columns of an .scool
# grow with the number of its cells.
NAMED_MEMBERS = 12
# These attributes are stored only where they are set.
_STORED_IF_SET = ("shared_mask", "pooled", "prior_digest", "mad_high", "adaptive", "chosen")
# Unless the user gives these options, they are chosen to suit the map. The attribute `chosen`
# lists those that were.
_CHOOSABLE = ("method", "min_nnz", "mad_max")


class Digests(NamedTuple):
    """Checksums of the options that have a value per bin. One is empty if it was not given."""

    prior: str
    blacklist: str
    include: str
    targets: str


class Fitted(NamedTuple):
    """The figures that a method has measured or fitted on the map."""

    shrink_strength: float | None = None
    shrink_width: float | None = None  # Only formats 2 and 3 have this and the next.
    shrink_pull: float | None = None
    shrink_trust: float | None = None  # How far a prior was followed, from 0 to 1.
    gain: float | None = None  # The factor by which trans-only weights keep the total.
    share_with_1000: float | None = None  # The share of non-empty bins with 1,000 of any contacts.
    median_contacts: float | None = None  # The balanced contacts of the median non-empty bin.
    whole_counts: bool | None = None  # Whether the pixels are whole numbers of contacts.
    one_contact: float | None = None  # The value of one contact, if that is not 1.


@dataclass(frozen=True)
class Membership:
    """The group of samples that a column was made with."""

    digest: str
    size: int
    cost: int | None  # The number of bins that the others lose because of this sample alone.
    members: str = field(compare=False)  # A group stays the same if its files are renamed.

    @classmethod
    def among(cls, names: Sequence[str], digest: str, cost: int | None) -> Self:
        members = ", ".join(names[:NAMED_MEMBERS])
        if len(names) > NAMED_MEMBERS:
            members += ", ..."
        # A file's name need not be valid Unicode, and HDF5's text must be.
        members = members.encode(errors="replace").decode()
        return cls(digest, len(names), cost, members)

    @classmethod
    def read(cls, attrs: Mapping[str, Any]) -> Self | None:
        if "group_digest" not in attrs:
            return None
        values: list[Any] = [attrs.get(f"group_{item.name}") for item in fields(cls)]
        return cls(*values)

    def attributes(self) -> dict[str, Any]:
        return {f"group_{name}": value for name, value in vars(self).items() if value is not None}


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
        digests = Digests(
            prior="pooled" if asked.options.prior_is_pool else _digest(asked.reference),
            blacklist=_digest(asked.blacklist),
            include=_digest(asked.included),
            targets=_digest(asked.targets),
        )
        fitted = fitted._replace(
            median_contacts=used.decision.depth,
            whole_counts=used.whole_counts,
            one_contact=None if used.one_contact == 1 else used.one_contact,
        )
        enrichment = used.decision.enrichment
        return cls(_stored_part(asked), _stored_part(used), digests, fitted, enrichment)

    @classmethod
    def asked_in(cls, problem: Problem) -> Self:
        """Return the settings of a problem that has not been solved yet."""
        return cls.of(problem, problem, Fitted())

    @classmethod
    def read(cls, attrs: Mapping[str, Any]) -> Self:
        """Parse the attributes of a weight column.

        A missing attribute stands for what was done before its option existed, so old columns
        stay valid.
        """
        given = {name: attrs[name] for name in _stored_options() if name in attrs}
        chosen = set(attrs.get("chosen", "").split())
        if attrs.get("shrink_strength_fitted") or "shrink_strength" in chosen:
            given["shrink_strength"] = None
        given["scale"] = "unit" if attrs.get("rescaled", True) else "counts"
        first_defaults = Options(method="exact", min_nnz=10, mad_max=5, adaptive=False)
        used = replace(first_defaults, **given)

        if "median_contacts" not in attrs:  # The column is from before format 3.
            chosen = _earlier_defaults(used)
        left_open = {name: getattr(Options, name) for name in _CHOOSABLE if name in chosen}
        asked = replace(used, **left_open)

        digests = Digests._make(attrs.get(f"{name}_digest", "") for name in Digests._fields)
        fitted = Fitted._make(attrs.get(name) for name in Fitted._fields)
        enrichment = Enrichment(
            captured=_parse_stretches(attrs.get("captured")),
            enriched=_parse_stretches(attrs.get("enriched")),
        )
        return cls(asked, used, digests, fitted, enrichment)

    @property
    def decision(self) -> Decision:
        """What was found in the map when the weights were made."""
        depth = self.fitted.median_contacts
        if depth is None:
            depth = np.inf
        if self.fitted.whole_counts is False:
            return Decision(depth, None, self.enrichment)
        return Decision(depth, self.fitted.one_contact or 1.0, self.enrichment)

    @property
    def biases_pileups(self) -> bool:
        """Whether 0.2.0 or 0.3.0 shrank the weights, with a strength that it fitted to the map."""
        return self.fitted.shrink_width is not None and self.used.shrink_strength is None

    def attributes(self) -> dict[str, Any]:
        """Return the attributes to store on a weight column. `read` is the inverse."""
        attrs = self._option_attributes()
        for name, digest in self.digests._asdict().items():
            attrs[f"{name}_digest"] = digest
        for name, figure in self.fitted._asdict().items():
            if figure is not None:
                attrs[name] = figure
        for name, stretches in self.enrichment._asdict().items():
            if stretches:
                attrs[name] = json.dumps(stretches)
        for name in _STORED_IF_SET:
            if not attrs[name]:
                del attrs[name]
        return {name: value for name, value in attrs.items() if value is not None}

    def _option_attributes(self) -> dict[str, Any]:
        attrs = {name: getattr(self.used, name) for name in _stored_options()}
        for name in ("min_count", "mad_max"):  # cooler stores these as integers.
            if attrs[name].is_integer():
                attrs[name] = int(attrs[name])
        attrs["rescaled"] = attrs.pop("scale") == "unit"

        chosen = [name for name in _CHOOSABLE if _is_left_open(self.asked, name)]
        if self.used.method == "shrink":
            is_default_strength = self.used.shrink_strength is None
            fitted_to_prior = is_default_strength and bool(self.fitted.shrink_trust)
            attrs["shrink_strength_fitted"] = self.biases_pileups or fitted_to_prior
            if is_default_strength:
                chosen.append("shrink_strength")
        attrs["chosen"] = " ".join(chosen)
        return attrs

    def difference(self, other: "Settings", decided: Callable[[], Options]) -> str | None:
        """Name the first option for which the `other` request would use another value, if any.

        That request may leave open an option that was given here. Then `decided` is called to
        learn which value the map would get.
        """
        for name in _stored_options():
            wanted = getattr(other.asked, name)
            if _is_left_open(other.asked, name):
                if _is_left_open(self.asked, name):
                    continue
                wanted = getattr(decided(), name)
            if name == "adaptive" and self.fitted.median_contacts is None:
                continue  # Before format 3 there was only one mask.
            if wanted != getattr(self.used, name):
                return "preset" if name == "adaptive" else name
        for name in Digests._fields:
            if getattr(self.digests, name) != getattr(other.digests, name):
                return name
        return None


def _is_left_open(options: Options, name: str) -> bool:
    """Tell whether the option is to be chosen to suit the map."""
    return name in _CHOOSABLE and getattr(options, name) == getattr(Options, name)


def _earlier_defaults(used: Options) -> set[str]:
    """Name the options of a column from before format 3 that have the defaults of that time."""
    if used.method == "shrink":
        defaults = {"method": "exact", "min_nnz": 0, "mad_max": 0}
    else:
        defaults = {"method": "exact", "min_nnz": 10, "mad_max": 5}
    return {name for name, value in defaults.items() if getattr(used, name) == value}


def _parse_stretches(text: Any) -> tuple[Stretch, ...]:
    try:
        rows = json.loads(text or "[]")
        return tuple(Stretch(str(name), int(start), int(end)) for name, start, end in rows)
    except (TypeError, ValueError) as error:
        raise OptionError(f"{text!r} is not a list of regions") from error


@cache
def _stored_options() -> list[str]:
    """Name the options that a column stores as they are: the numbers, switches and choices."""
    names = []
    for name, item in declared(Options).items():
        spec = item.metadata["spec"]
        is_free_text = isinstance(spec.kind, str) and not spec.choices
        # `ignore_dist` is stored as part of `ignore_diags`, and a preset as the options it sets.
        if not is_free_text and name not in ("ignore_dist", "preset"):
            names.append(name)
    return [*names, "adaptive"]


def _stored_part(problem: Problem) -> Options:
    """Return the problem's options, with those that are not stored set back to their defaults."""
    options = replace(problem.options, ignore_diags=problem.ignore_diags)
    return Options(**{name: getattr(options, name) for name in _stored_options()})


def _digest(values: NDArray[Any] | None) -> str:
    if values is None:
        return ""
    little_endian = np.ascontiguousarray(values, dtype=values.dtype.newbyteorder("<"))
    return hashlib.sha256(little_endian.data).hexdigest()

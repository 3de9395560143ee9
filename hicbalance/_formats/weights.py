"""The weight column and the record that we keep beside it. docs/safety.md lists the format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from hicbalance._arrays import Bytes, Vector
from hicbalance._contacts.pixels import MAX_BINS
from hicbalance._engine.solver.newton import Step
from hicbalance._errors import InputError, OptionError
from hicbalance._formats.cooler.tables import column, count_bins, text
from hicbalance._formats.safe import Column, Stamp
from hicbalance._hic.genome import Genome
from hicbalance._hic.reasons import Reason
from hicbalance._hic.result import Result
from hicbalance._version import __version__

FORMAT = 1
DIVISIVE_NAMES = ("KR", "VC", "VC_SQRT")  # cooler divides by columns with these names.
_RECORD = ("hicbalance_version", "hicbalance_format", "status", "error", "history", "rescaled")


@dataclass(frozen=True, eq=False)
class Stored:
    """A weight column, whoever wrote it. Only ours have reasons, and perhaps targets."""

    name: str
    weights: Vector
    attrs: Mapping[str, Any]
    reasons: Bytes | None = None
    targets: Vector | None = None

    @property
    def ours(self) -> bool:
        return is_ours(self.attrs)

    @property
    def history(self) -> tuple[Step, ...]:
        rows = np.reshape(self.attrs.get("history", ()) if self.ours else (), (-1, 2))
        return tuple(Step(k, float(error), int(passes)) for k, (error, passes) in enumerate(rows))


def is_ours(attrs: Mapping[str, Any]) -> bool:
    return str(attrs.get("hicbalance_format")) == str(FORMAT)


def require_valid_name(name: str) -> None:
    if name in DIVISIVE_NAMES:
        raise OptionError(
            f"--name {name} is refused: cooler divides by a column of that name, "
            "and these weights multiply. Choose another name."
        )
    if name in ("chrom", "start", "end"):
        raise OptionError(f"--name {name} would replace the bins' coordinates. Choose another.")
    if (
        not isinstance(name, str)
        or name in ("", ".", "..")
        or "/" in name
        or not name.isprintable()
    ):
        raise OptionError(f"--name must be a plain column name with no slash, not {name!r}")


def read_attrs(group: h5py.Group, name: str) -> dict[str, Any] | None:
    """Return a column's attributes, or None if there is no such column."""
    bins = group["bins"]
    if name not in set(bins):
        return None
    attrs = dict(getattr(bins.get(name), "attrs", {}))  # A link can lead nowhere.
    return {key: _plain(value) for key, value in attrs.items()}


def read_stored(group: h5py.Group, name: str) -> Stored | None:
    attrs = read_attrs(group, name)
    if attrs is None:
        return None
    bins = count_bins(group)

    def per_bin(path: str, dtype: type) -> Any:
        data = column(group, path, "iuf", MAX_BINS)
        if len(data) != bins:
            raise InputError(f"{path} has {len(data):,} values for {bins:,} bins")
        return data[:].astype(dtype, copy=False)

    weights = per_bin(f"bins/{name}", np.float64)
    # Tools that copy a bin table keep the column and its attributes, and leave our record.
    record = set(group.get(f"hicbalance/{name}", ())) if is_ours(attrs) else set()
    reasons, targets = (
        per_bin(f"hicbalance/{name}/{key}", dtype) if key in record else None
        for key, dtype in (("reasons", np.uint8), ("targets", np.float64))
    )
    if reasons is not None and reasons.max() > max(Reason):
        raise InputError(f"hicbalance/{name}/reasons holds unknown codes")
    return Stored(name, weights, attrs, reasons, targets)


def to_column(
    result: Result,
    group: str,
    name: str,
    stamp: Stamp,
    verify: Callable[[h5py.File], None],
    *,
    rescaled: bool = True,
) -> Column:
    attrs = result.stats | {
        "hicbalance_version": __version__,
        "hicbalance_format": FORMAT,
        "status": result.status,
        "error": result.error,
        "history": np.reshape([step[1:] for step in result.history], (-1, 2)).astype(np.float64),
        "rescaled": rescaled,
    }
    extras: dict[str, np.ndarray] = {"reasons": result.reasons}
    if result._targets is not None:
        extras["targets"] = result._targets
    return Column(group, name, result.weights, attrs, extras, stamp, verify)


def to_result(stored: Stored, genome: Genome) -> Result:
    """Rebuild the result from a converged column of ours."""
    assert stored.reasons is not None
    return Result(
        weights=stored.weights,
        reasons=stored.reasons,
        status="converged",
        error=stored.attrs["error"],
        history=stored.history,
        stats={key: value for key, value in stored.attrs.items() if key not in _RECORD},
        _genome=genome,
        _targets=stored.targets,
    )


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return text(value)
    return value.item() if isinstance(value, np.generic) else value

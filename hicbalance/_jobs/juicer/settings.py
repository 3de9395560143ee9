"""The options that only a .hic file gives a meaning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hicbalance._balance.options import Options
from hicbalance._errors import OptionError, flag
from hicbalance._formats.juicer.names import FILLABLE, OURS, UNNAMED, require_valid_name
from hicbalance._jobs.policy import Storing

PRESETS = {"juicer": {"cis_only": True, "ignore_diags": 0, "min_nnz": 0, "mad_max": 0}}


@dataclass(frozen=True, kw_only=True)
class HicStoring(Storing):
    """For weights that stay in a .hic file, where names follow Juicer's rules."""

    fill: bool = False

    def __post_init__(self) -> None:
        Storing(convergence_policy=self.convergence_policy)
        require_valid_name(self.name)
        if self.fill and self.name.upper() not in FILLABLE:
            raise OptionError(
                f"{flag('fill', True)} needs {' or '.join(flag('name', n) for n in FILLABLE)}"
            )
        if self.fill and self.force and not self.output:
            raise OptionError(
                f"{flag('fill', True)} keeps the usable vectors and {flag('force', True)} "
                "replaces them. Give one."
            )


def storing_for(*, from_hic: bool, fill: bool, **given: Any) -> Storing:
    """Make the options for a .hic file or its copy, or else those for a cooler."""
    output = given.get("output")
    if from_hic and (output is None or output.suffix.lower() == ".hic"):
        return HicStoring(fill=fill, **given)
    if fill:
        raise OptionError(
            f"{flag('fill', True)} completes the vectors of a .hic file, and these go to a cooler"
        )
    return Storing(**given)


def options_for(storing: Storing, given: Mapping[str, Any], preset: str | None) -> dict[str, Any]:
    """Add the preset's options to those that the user has `given`. --fill implies Juicer's."""
    in_hic = isinstance(storing, HicStoring)
    fill = isinstance(storing, HicStoring) and storing.fill
    if in_hic and given.get("scale") == "unit":
        raise OptionError(
            f"{flag('scale', 'unit')} is refused: a .hic file's vectors keep the total count"
        )
    if preset is not None and str(preset).lower() not in PRESETS:
        raise OptionError(f"{flag('preset')} must be {' or '.join(PRESETS)}, not {preset!r}")
    if not (preset or fill):
        return dict(given)
    options = PRESETS["juicer"] | {"cis_only": not given.get("trans_only")} | dict(given)
    if fill and not options["cis_only"]:
        raise OptionError(
            f"{flag('fill', True)} makes cis-only vectors, as KR and SCALE are. Drop "
            f"{flag('trans_only', True)}."
        )
    return options


def stored_name(storing: Storing, options: Options) -> str:
    if not isinstance(storing, HicStoring):
        return storing.name
    return OURS[options.mode] if storing.name == UNNAMED else storing.name.upper()

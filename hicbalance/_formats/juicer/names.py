"""The names of normalisation vectors, which are all that a .hic file records about them."""

import re
from collections.abc import Iterable, Sequence

from hicbalance._contacts.layout import Mode
from hicbalance._errors import OptionError, flag, some

OURS: dict[Mode, str] = {"cis": "NEWTON", "genome": "GW_NEWTON", "trans": "INTER_NEWTON"}
FILLABLE = ("KR", "SCALE")
VANILLA = {"VC": "vc", "VC_SQRT": "vc-sqrt"}  # With the methods that give them.
JUICERS = (*FILLABLE, *VANILLA)
# Java matches a name against these titles too. Its other titles have a space in them.
TITLES = {"BALANCED": "KR", "COVERAGE": "VC", "BALANCED++": "SCALE"}
UNNAMED = "weight"  # The default of --name, which stands for ours.
LISTED = 30  # Chromosomes in a message.


def mode_of(name: str) -> Mode:
    """Return the mode that Juicer would mean by a name."""
    return "genome" if name.startswith("GW_") else "trans" if name.startswith("INTER_") else "cis"


def stem(name: str) -> str:
    return name.removeprefix("GW_").removeprefix("INTER_")


def name_chromosomes(chromosomes: Sequence[str], places: Iterable[int]) -> str:
    return some(sorted(places), LISTED, chromosomes.__getitem__)


def require_vector_name(name: str) -> None:
    # straw and juicebox.js fetch only so many bytes for each entry of the index.
    if not (isinstance(name, str) and re.fullmatch(r"[!-~]{1,32}", name)):
        raise OptionError(
            f"{flag('name')} must be one word of up to 32 ASCII characters, not {name!r}"
        )
    if meant := TITLES.get(name.upper()):
        raise OptionError(
            f"{flag('name', name)} is refused: Juicer takes it for {meant}. Choose another."
        )
    if "NONE" in name.upper():
        raise OptionError(
            f"{flag('name', name)} is refused: Juicer takes NONE in a name for raw counts. "
            "Choose another."
        )

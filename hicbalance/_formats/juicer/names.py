"""The names of normalisation vectors. A .hic file records nothing else about how they were made."""

import re
from collections.abc import Iterable, Sequence

from hicbalance._contacts.layout import Mode
from hicbalance._errors import OptionError, flag, some

# Juicer marks genome-wide and trans-only vectors with these prefixes.
GENOME_WIDE_PREFIX = "GW_"
TRANS_ONLY_PREFIX = "INTER_"

# Our vectors get these names unless the user gives another.
OURS: dict[Mode, str] = {"cis": "NEWTON", "genome": "GW_NEWTON", "trans": "INTER_NEWTON"}
# This is the default of --name. In a .hic file it stands for one of `OURS`.
UNNAMED = "weight"
# These vectors of Juicer's balance a matrix, so --fill can supply those that a file lacks.
FILLABLE = ("KR", "SCALE")
# These are Juicer's "vanilla coverage" vectors, each with our method that gives it.
VANILLA = {"VC": "vc", "VC_SQRT": "vc-sqrt"}
JUICERS = (*FILLABLE, *VANILLA)

# Juicer also finds its vectors by the titles in its menu. The other titles have a space in them,
# so no name of ours can match those.
_MENU_TITLES = {"BALANCED": "KR", "COVERAGE": "VC", "BALANCED++": "SCALE"}
# straw and juicebox.js fetch only so many bytes for each entry of the index of vectors.
_MAX_NAME_CHARACTERS = 32
_ASCII_WORD = re.compile(r"[!-~]+")
_MAX_CHROMOSOMES_IN_MESSAGE = 30


def mode_of(name: str) -> Mode:
    """Return the mode that Juicer would mean by a name."""
    if name.startswith(GENOME_WIDE_PREFIX):
        return "genome"
    if name.startswith(TRANS_ONLY_PREFIX):
        return "trans"
    return "cis"


def stem(name: str) -> str:
    """Return a name without the prefix that tells its mode."""
    return name.removeprefix(GENOME_WIDE_PREFIX).removeprefix(TRANS_ONLY_PREFIX)


def name_chromosomes(chromosomes: Sequence[str], places: Iterable[int]) -> str:
    """List the names at these places in `chromosomes`, for a message."""
    names = [chromosomes[place] for place in sorted(places)]
    return some(names, _MAX_CHROMOSOMES_IN_MESSAGE)


def require_vector_name(name: str) -> None:
    """Refuse a name that other readers would miss, or would take for another."""
    is_word = isinstance(name, str) and _ASCII_WORD.fullmatch(name)
    if not is_word or len(name) > _MAX_NAME_CHARACTERS:
        raise OptionError(
            f"{flag('name')} must be one word of up to {_MAX_NAME_CHARACTERS} ASCII characters, "
            f"not {name!r}"
        )
    mistaken_for = _MENU_TITLES.get(name.upper())
    if mistaken_for:
        raise OptionError(
            f"{flag('name', name)} is refused: Juicer takes it for {mistaken_for}. Choose another."
        )
    if "NONE" in name.upper():
        raise OptionError(
            f"{flag('name', name)} is refused: Juicer takes NONE in a name for raw counts. "
            "Choose another."
        )

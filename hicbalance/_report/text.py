"""Names and numbers as the report writes them. This module needs no Matplotlib."""

import math
import re
from collections.abc import Sequence

# A longer name is shortened. One in a plot must fit between its neighbours, and one in a table is
# never broken over lines.
MAX_PLOT_NAME_CHARACTERS = 24
MAX_TABLE_NAME_CHARACTERS = 40


def valid_unicode(text: str) -> str:
    """Escape the bytes of a name that are not UTF-8, as the terminal's messages do.

    Python holds such a byte as half a surrogate pair, which Matplotlib cannot draw and no UTF-8
    file can hold. An escape, unlike a question mark, keeps two such names apart.
    """
    return text.encode(errors="backslashreplace").decode()


def shorten(text: str, max_characters: int = MAX_PLOT_NAME_CHARACTERS) -> str:
    """Cut the middle out of a long name, since either end may tell it from the next."""
    if len(text) <= max_characters:
        return text
    half = max_characters // 2
    return f"{text[: half - 1]}…{text[-half:]}"


def shorten_apart(names: list[str], max_characters: int = MAX_PLOT_NAME_CHARACTERS) -> list[str]:
    """Shorten names that stand side by side, first by the words that all start or end with."""
    if max(map(len, names)) <= max_characters:
        return names
    if len(names) == 1:
        return [shorten(names[0], max_characters)]
    # A word is a run of letters and digits, or any other single character.
    split_names = [re.findall(r"[^\W_]+|.", name, re.DOTALL) for name in names]
    for end in (0, -1):
        while _share_word_at(split_names, end):
            for words in split_names:
                del words[end]
    return [shorten("".join(words), max_characters) for words in split_names]


def _share_word_at(split_names: list[list[str]], end: int) -> bool:
    """Tell whether all names have the same word at one end, and another word besides."""
    if min(map(len, split_names)) < 2:
        return False
    return len({words[end] for words in split_names}) == 1


def labels_of(names: Sequence[str]) -> dict[str, str]:
    """Return the label to show for each sample: shortened, unless two would then look alike."""
    whole = [valid_unicode(name) for name in names]
    shortened = shorten_apart(whole, MAX_TABLE_NAME_CHARACTERS)
    labels = shortened if len(set(shortened)) == len(whole) else whole
    return dict(zip(names, labels, strict=True))


def show_number(value: float) -> str:
    """Write a positive number briefly, as for a tick: 0.002, 25,000 or 1e-8."""
    if 100 <= value < 1e6:
        return f"{value:,.0f}"
    if 1e-4 <= value < 100:
        return f"{value:.3g}"
    scientific = f"{value:.0e}"
    return scientific.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def show_if_known(value: float | None, format_spec: str) -> str:
    if value is None or math.isnan(value):
        return ""
    return format(value, format_spec)


def show_percent(part: float, whole: float) -> str:
    """Round a share to a whole percentage, but neither to nothing nor to all."""
    percentage = 100 * part / whole
    if 0 < percentage < 1:
        return "<1%"
    if 99 < percentage < 100:
        return ">99%"
    return f"{percentage:.0f}%"


def all_of(count: int) -> str:
    """Begin a sentence about every one of two or more things."""
    return "Both" if count == 2 else f"All {count:,}"

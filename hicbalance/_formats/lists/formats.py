"""Telling a contact list's format by its content, and reading its header."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.lists.parser import ABSENT, Rules
from hicbalance._formats.text.columns import plain
from hicbalance._formats.text.lines import is_remark, separator_of, split

SAMPLE = 1000  # The rows that a format is told by.
_NUMBER = re.compile(r"\d[\d.,\xa0\u202f]*([eE][+-]?\d+)?")
_PAIRS = Rules(1, 2, 3, 4, kind=7)
# Each format's first fields: n is a number, s a strand, and w any other word.
_FORMATS = (
    (".[nw]n[nw]nss.*", _PAIRS),
    (".[nw]ns[nw]ns...nn.*", Rules(1, 2, 4, 5, mapq1=10, mapq2=11)),  # HiC-Pro's.
    (".[nw]ns[nw]ns..nn", Rules(1, 2, 4, 5, mapq1=9, mapq2=10)),
    (".[nw]ns[nw]ns.*", Rules(1, 2, 4, 5)),
    ("(n[nw]nn){2}n..n.{2,}", Rules(1, 2, 5, 6, ABSENT, ABSENT, 8, 11, 3, 7)),  # Juicer's.
    (".(n[nw]nn){2}nn", Rules(2, 3, 6, 7, ABSENT, ABSENT, 9, 10, 4, 8)),
    ("(n[nw]nn){2}n", Rules(1, 2, 5, 6, 8, fragment1=3, fragment2=7)),
    ("(n[nw]nn){2}", Rules(1, 2, 5, 6, fragment1=3, fragment2=7)),
    ("[nw]n[nw]n", Rules(0, 1, 2, 3)),
    ("wnwnn", Rules(0, 1, 2, 3, 4)),
    (".wnwn", Rules(1, 2, 3, 4)),
)
_TITLES = {
    "chrom1": "chr(om(osome)?)?1", "pos1": "pos(ition)?1",
    "chrom2": "chr(om(osome)?)?2", "pos2": "pos(ition)?2",
    "kind": "pairtype", "mapq1": "mapq1?", "mapq2": "mapq2?", "score": "counts?|score",
}  # fmt: skip
_PLACES = set(Rules._fields[:4])
_SIZE = re.compile(r'(?i)"?#\s*chrom(?:size|osome):[\s,;"]*([^\s"]+?)[\s,;"]+(\d{1,15})[\s,;"]*')


class Top(NamedTuple):
    """What the first lines of a list tell."""

    rules: Rules
    lengths: dict[str, int]
    assembly: str
    titles: set[str]  # Lines that are no rows, although they are no remarks either.
    width: int  # The fewest fields that two rows have had. One alone may be cut short.
    named: dict[str, int]  # The titled columns that every row must have.


def fields_of(line: str) -> list[str]:
    """Split a line as people write it. Between tabs, a quote is only the start of a quality."""
    separator = separator_of(line, 4)
    if separator != "\t":
        return split(line, separator)
    cells = [cell.strip() for cell in line.rstrip().split("\t")]
    return [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in cells]


def declared_size(line: str) -> tuple[str, int] | None:
    return (found := _SIZE.fullmatch(line)) and (found[1], int(found[2]))


def read_top(lines: Sequence[str], columns: str | None, min_mapq: int | None) -> Top:
    """Take the first whole lines of a list, and the options that bear on its columns."""
    lengths, assembly, named, rows = dict[str, int](), "", dict[str, int](), list[str]()
    for number, line in enumerate(lines, 1):
        key, _, value = line.strip(' "').partition(":")
        if not is_remark(line):
            rows.append(line)
        elif size := declared_size(line):
            if lengths.setdefault(*size) != size[1] or not size[1]:
                raise InputError(f"line {number} gives {size[0]!r} no size, or a second one.")
        elif key.startswith("#") and plain(key) == "genomeassembly":
            assembly = value.strip(' \t,;"')
        elif not rows:
            named = named_columns(line) or named
    if lengths and not rows:
        raise InputError("has a header and no rows.")
    shapes = [_shape(row) for row in rows[:SAMPLE]]
    usual = max(reversed(shapes), key=Counter(shapes).__getitem__, default="")
    if usual.count("n") < 2:
        raise InputError("holds no row with two positions, so it is no contact list or map.")
    typical = rows[first := shapes.index(usual)]
    named = next(filter(None, map(named_columns, rows[:first])), named)
    rules = _rules(typical, named, columns)
    # Lines above the first that has a position are titles. Any other is a row, perhaps damaged.
    first = next(
        (k for k in range(first) if "n" in {shapes[k][at : at + 1] for at in rules[1:4:2]}), first
    )
    sample = [fields_of(row) for row in rows[first : first + SAMPLE]]
    if rules.fragment1 >= 0:
        places = rules.fragment1, rules.fragment2
        numbers = {row[k] for row in sample for k in places if k < len(row)}
        rules = rules._replace(least_fragment=2 if numbers <= {"0", "1"} else 0)
    if min_mapq is not None and rules.mapq1 < 0:
        raise OptionError(f"has no mapping qualities, so {flag('min_mapq')} cannot apply.")
    cutoff = int(rules.fragment1 >= 0 and rules.mapq1 >= 0) if min_mapq is None else min_mapq
    rules = rules._replace(min_mapq=cutoff, separator=ord(separator_of(rows[len(shapes) // 2], 4)))
    rules = rules if cutoff else rules._replace(mapq1=ABSENT, mapq2=ABSENT)
    width = max(sorted(map(len, sample))[:2])
    rules = rules._replace(width=min(width, max(rules.pos1, rules.pos2) + 2))
    named = {role: k for role, k in named.items() if getattr(rules, role) == k and role != "kind"}
    return Top(rules, lengths, assembly, set(rows[:first]), width, named)


def _shape(row: str) -> str:
    cells = fields_of(row)
    return "".join(
        "s" if c in ("+", "-", ".") else "n" if _NUMBER.fullmatch(c) else "w" for c in cells
    )


def named_columns(line: str) -> dict[str, int]:
    """Find the columns that a line of titles names, if it names all four coordinates."""
    if "pos" not in line.lower():  # A header may have a line for each of a million contigs.
        return {}
    line = re.sub(r'(?i)^[\s"]*#(\s*columns\s*:)?[\s,;]*', "", line)
    for titles in (fields_of(line), re.split(r'[\s,;"]+', line.strip(' \t"'))):
        found = {
            role: k
            for k, title in enumerate(titles)
            for role, pattern in _TITLES.items()
            if re.fullmatch(pattern, plain(title))
        }
        if found.keys() >= _PLACES:
            return found
    return {}


def _rules(row: str, titled: dict[str, int], columns: str | None) -> Rules:
    shape = _shape(row)
    rules = next((rules for pattern, rules in _FORMATS if re.fullmatch(pattern, shape)), None)
    # Real headers name columns that their rows lack.
    named = {role: k for role, k in titled.items() if k < len(shape)}
    numeric = {role for role, k in named.items() if shape[k] == "n"}
    if not {"mapq1", "mapq2"} <= numeric:
        named = {role: k for role, k in named.items() if not role.startswith("mapq")}
    if named.keys() >= _PLACES and {"pos1", "pos2"} <= numeric:
        same = rules and rules[:4] == Rules(**named)[:4]
        rules = rules._replace(**named) if rules and same else Rules(**named)
    if columns is None:
        # Numbers under a title that is not known may be scores, or distances.
        if rules is None or (titled and rules.score != named.get("score", ABSENT)):
            raise InputError(
                f"its rows, such as {row[:80]!r}, have no known layout. Number the columns of both "
                f"contigs and positions, and any score, as in {flag('columns', '1,2,4,5')}."
            )
        return rules
    numbers = [int(n) - 1 if n.isdecimal() else -1 for n in re.split(r"[\s,]+", columns.strip())]
    if (
        len({*numbers}) != len(numbers)
        or len(numbers) not in (4, 5)
        or not 0 <= min(numbers) <= max(numbers) < 1000
    ):
        raise OptionError(
            f"{flag('columns')} takes the numbers, from 1, of the columns chrom1, pos1, chrom2 and "
            f"pos2, and of any score, as in 2,3,4,5. It is {columns!r}."
        )
    # A list of a known format keeps its filters, whichever positions are taken.
    chosen = dict(zip(Rules._fields[:5], [*numbers, ABSENT], strict=False))
    known = rules and {rules.chrom1, rules.chrom2} == {numbers[0], numbers[2]}
    return rules._replace(**chosen) if rules and known else Rules(**chosen)

"""A pandas data frame of read pairs, presented as the text of a pairs file.

The one reader of pairs files then takes it, so a frame and a file follow the same rules for
unmapped reads, duplicates, unknown chromosomes and positions that lie outside their chromosome.
The text is made a batch of rows at a time, and is never whole in memory.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NoReturn

import numpy as np

from hicbalance._arrays import Bytes, Mask
from hicbalance._errors import InputError, NoContacts
from hicbalance._formats.address import Address
from hicbalance._formats.pairs.header import read_titles

REQUIRED_COLUMNS = ("chrom1", "pos1", "chrom2", "pos2")
# The arrays for so many rows stay in the processor's cache.
ROWS_PER_BATCH = 1 << 15
# The text has two lines of header, and its lines count from 1.
FIRST_ROW_LINE = 3
# This is past the end of any chromosome. Larger numbers are cut to it, so that they fit int64.
MAX_WRITTEN_NUMBER = 10**15
UNMAPPED_CHROMOSOMES = ("!", ".")


class PairsFrame:
    """A frame with pairtools' column names. `address` is what messages and samples call it."""

    def __init__(self, frame: Any, address: Address) -> None:
        self.address = address
        self._frame = frame
        self._places = self._find_columns()

    def open(self, *, with_mapq: bool) -> BinaryIO:
        """Return the text as a stream. As in a file, mapping qualities matter only if asked for."""
        roles = [role for role in self._places if with_mapq or not role.startswith("mapq")]
        return io.BufferedReader(_BatchStream(self._text(roles)))

    def row_at(self, line: int) -> str:
        """Name the row that a line of the text shows, by its label in the frame's index."""
        return f"{self.address}, row {self._frame.index[line - FIRST_ROW_LINE]}"

    def _find_columns(self) -> dict[str, int]:
        """Return the number of each column that is read, under its title in a pairs file."""
        names = [str(name) for name in self._frame.columns]
        missing = [name for name in REQUIRED_COLUMNS if name not in names]
        if missing:
            raise InputError(
                f"has no column {', '.join(missing)}. A frame of pairs needs the columns "
                f"{', '.join(REQUIRED_COLUMNS)}.",
                self.address,
            )
        for name in REQUIRED_COLUMNS:
            if names.count(name) > 1:
                raise InputError(f"has two columns named {name}. Drop one.", self.address)
        places = {name: names.index(name) for name in REQUIRED_COLUMNS}

        # The optional columns are recognised as they are in the header of a file.
        words = [re.sub(r"\W|^$", "_", name) for name in names]
        titles = read_titles("\t".join(words))
        assert titles is not None
        for role in ("pair_type", "mapq1", "mapq2", "score"):
            if role in titles.named:
                places[role] = titles.named[role]
        return places

    def _text(self, roles: Sequence[str]) -> Iterator[bytes]:
        if not len(self._frame):
            raise NoContacts("has no rows, so it holds no contacts.", self.address)
        optional = [role for role in roles if role not in (*REQUIRED_COLUMNS, "pair_type")]
        titles = ["readID", *REQUIRED_COLUMNS, "strand1", "strand2", "pair_type", *optional]
        yield f"## pairs format v1.0\n#columns: {' '.join(titles)}\n".encode()

        for start in range(0, len(self._frame), ROWS_PER_BATCH):
            rows = self._frame.iloc[start : start + ROWS_PER_BATCH]
            columns = {role: rows.iloc[:, self._places[role]] for role in roles}
            batch = _Batch(columns, self.address, FIRST_ROW_LINE + start)
            yield batch.lines(titles)


@contextmanager
def naming_rows(frames: Sequence[PairsFrame]) -> Iterator[None]:
    """Make an error about a frame name its row, since the user never sees the lines of text."""
    try:
        yield
    except InputError as error:
        for frame in frames:
            if error.line is not None and error.subjects[-1] == frame.address:
                error.subjects[-1] = frame.row_at(error.line)
                error.line = None
        raise


class _Batch:
    """Turns some rows into text with array operations, which is far quicker than `to_csv`.

    A field is a matrix of bytes with one row per pair. Zero bytes pad it, and are dropped last.
    """

    def __init__(self, columns: dict[str, Any], address: Address, first_line: int) -> None:
        self._columns = columns
        self._address = address
        self._first_line = first_line
        self._size = len(columns["chrom1"])

    def lines(self, titles: Sequence[str]) -> bytes:
        chrom1, is_unmapped1 = self._chromosomes("chrom1")
        chrom2, is_unmapped2 = self._chromosomes("chrom2")
        is_unmapped = is_unmapped1 | is_unmapped2

        fields = {"chrom1": chrom1, "chrom2": chrom2}
        for role in self._columns:
            if role == "pair_type":
                fields[role] = self._pair_types()
            elif role == "score":
                fields[role] = self._counts(is_unmapped)
            elif role not in fields:
                fields[role] = self._whole_numbers(role, is_unmapped)

        parts = []
        for title in titles:
            parts.append(fields.get(title, self._repeated(".")))
            parts.append(self._repeated("\t"))
        parts[-1] = self._repeated("\n")
        return np.hstack(parts).tobytes().replace(b"\0", b"")

    def _repeated(self, character: str) -> Bytes:
        return np.full((self._size, 1), ord(character), np.uint8)

    def _chromosomes(self, role: str) -> tuple[Bytes, Mask]:
        """Return the field, and which of its reads are unmapped."""
        codes, names = self._words(role)
        if (codes < 0).any():
            self._refuse(codes < 0, role, "is missing. Drop such rows.")
        is_unmapped = np.isin(names, UNMAPPED_CHROMOSOMES)
        return _looked_up(names, codes), is_unmapped[codes]

    def _pair_types(self) -> Bytes:
        codes, types = self._words("pair_type")
        # A missing value has the code -1, so it takes the entry that is added at the end.
        return _looked_up([*types, "."], codes)

    def _words(self, role: str) -> tuple[Any, list[str]]:
        """Return a code for each row, and the distinct words that the codes stand for."""
        try:
            codes, values = self._columns[role].factorize()
        except TypeError:
            raise InputError(f"the column {role} must hold names.", self._address) from None
        words = [str(value) for value in values]
        for code, word in enumerate(words):
            if not word.strip() or not word.isprintable():
                self._refuse(codes == code, role, f"is {word!r}, which is not a name.")
        return codes, words

    def _whole_numbers(self, role: str, is_unmapped: Mask) -> Bytes:
        numbers = self._numbers(role, is_unmapped)
        is_fraction = numbers != np.floor(numbers)
        if is_fraction.any():
            value = numbers[is_fraction][0]
            self._refuse(is_fraction, role, f"is {value}, which is not a whole number.")
        return _digits(np.minimum(numbers, MAX_WRITTEN_NUMBER).astype(np.int64))

    def _counts(self, is_unmapped: Mask) -> Bytes:
        counts, codes = np.unique(self._numbers("score", is_unmapped), return_inverse=True)
        # A negative zero would be written with its sign.
        return _looked_up([str(abs(count)) for count in counts.tolist()], codes)

    def _numbers(self, role: str, is_unmapped: Mask) -> Any:
        """Return a column of finite numbers from 0 up. An unmapped pair may hold anything there."""
        column = self._columns[role]
        if column.dtype.kind not in "iuf":
            raise InputError(
                f"the column {column.name} must hold numbers, and has the type {column.dtype}. "
                "Convert it with pandas.to_numeric.",
                self._address,
            )
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        numbers = np.where(is_unmapped, 0, numbers)
        if np.isnan(numbers).any():
            self._refuse(np.isnan(numbers), role, "is missing. Drop such rows.")
        is_invalid = np.isinf(numbers) | (numbers < 0)
        if is_invalid.any():
            value = numbers[is_invalid][0]
            self._refuse(is_invalid, role, f"is {value:g}, and must be finite and not negative.")
        return numbers

    def _refuse(self, is_bad: Mask, role: str, complaint: str) -> NoReturn:
        line = self._first_line + int(is_bad.argmax())
        raise InputError(f"{self._columns[role].name} {complaint}", self._address, line)


def _looked_up(words: Sequence[str], codes: Any) -> Bytes:
    """Return the field that has `words[code]` in each row."""
    table = np.array([word.encode() for word in words])
    field: Bytes = table[codes].view(np.uint8).reshape(len(codes), -1)
    return field


def _digits(numbers: Any) -> Bytes:
    """Return the field of these whole numbers, all of one width by means of leading zeros."""
    width = len(str(numbers.max()))
    field = np.empty((len(numbers), width), np.uint8)
    for place in reversed(range(width)):
        tens = numbers // 10
        field[:, place] = numbers - 10 * tens + ord("0")
        numbers = tens
    return field


class _BatchStream(io.RawIOBase):
    """A readable stream of the bytes that an iterator yields."""

    def __init__(self, batches: Iterator[bytes]) -> None:
        self._batches = batches
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._current.readinto(buffer)
        if size:
            return size
        self._current = io.BytesIO(next(self._batches, b""))
        return self._current.readinto(buffer)

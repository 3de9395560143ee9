"""Add vectors to a .hic file so that every reader can use the file after every single write.

1. If the file ends before the footer's last two parts, append them, empty.
2. Append a new footer and the new vectors. The old vectors stay where they are.
3. Point the header to the new footer, with one small write.

Each stage is synced before the next begins. So there is no journal and no recovery. The old footer
stays in the file as unused bytes. If the last write would cross the boundary of a disk sector, a
power cut could tear it, and so the update is made in a copy of the file.
"""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hicbalance._contacts.layout import Mode
from hicbalance._errors import StorageError, cause, flag
from hicbalance._formats.address import naming
from hicbalance._formats.base import CHANGED, Checksums, Origin
from hicbalance._formats.juicer.block_table import BlockTable
from hicbalance._formats.juicer.cursor import read_at
from hicbalance._formats.juicer.expected import Expected
from hicbalance._formats.juicer.footer import Footer, Norm, Span, read_footer
from hicbalance._formats.juicer.footer_bytes import (
    pack_count,
    pack_expected,
    pack_index_entry,
    pack_list,
    pack_pointers,
    pack_vector,
    padding,
)
from hicbalance._formats.juicer.header import FOOTER_POINTER_OFFSET, Header, parse_header
from hicbalance._formats.juicer.matrix import HicMatrix, Vectors
from hicbalance._formats.safe.access import (
    can_tear,
    exclusive,
    full_disk_advice,
    require_unchanged,
    stamp,
    write_synced,
)
from hicbalance._formats.safe.staging import change_through_copy
from hicbalance._signals import deferred_signals

WRITTEN_VERSIONS = (8, 9)
# The old parts of a footer are copied this much at a time, which bounds the memory.
COPY_BYTES = 1 << 22

# What is appended is either new bytes, or a span of the file's old bytes that is to be copied.
Addition = bytes | Span


class Revision(NamedTuple):
    """New vectors for one normalisation. Those of the other chromosomes stay as they are."""

    norm: Norm
    vectors: Vectors
    # These go with both the new vectors and those that stay.
    expected: Expected
    # This is what `HicMatrix.basis` gave when the old vectors were read.
    basis: Hashable
    mode: Mode
    # This is None if only the expected values are new.
    origin: Origin | None


class _UpdatePlan(NamedTuple):
    """The three stages of an update."""

    old_size: int
    # Stage 1 appends so many zeros.
    missing_bytes: int
    # Stage 2 appends these.
    additions: list[Addition]
    # Stage 3 writes these into the header.
    pointers: bytes

    @property
    def footer_position(self) -> int:
        return self.old_size + self.missing_bytes


def require_updatable(header: Header, footer: Footer) -> None:
    if header.version not in WRITTEN_VERSIONS:
        raise StorageError(
            f"is a version {header.version} file, and vectors are stored only in versions 8 and "
            f"9. Convert it with {flag('output', 'OUT.mcool')}."
        )
    if not header.index_position:
        return
    if not footer.raw_parts.end <= header.index_position <= footer.index_position:
        raise StorageError(
            "its header and its footer lead to different lists of vectors, and storing could "
            f"lose one. Rebuild the file, or convert it with {flag('output', 'OUT.mcool')}."
        )


def update(path: Path, revisions: Sequence[Revision]) -> bool:
    """Store all the revisions or none.

    Return False, with nothing stored, if the vectors that they were based on have changed since.
    """
    with exclusive(path) as descriptor, naming(path):
        now = stamp(path)
        header = parse_header(descriptor)
        footer = read_footer(descriptor, header)
        require_updatable(header, footer)
        for revision in revisions:
            matrix = HicMatrix(descriptor, header, revision.norm.resolution)
            matrix.footer = footer
            if revision.origin and revision.origin.stamp != now:
                table = matrix.pixels(cis_only=revision.mode == "cis")
                _require_same_pixels(table, revision.origin.checksums)
            if matrix.basis(revision.norm.name) != revision.basis:
                return False

        plan = _plan(header, footer, revisions, now.size)
        require_unchanged(path, now)
        # The pointers can cross a sector only if the assembly's name between them is very long.
        if can_tear(FOOTER_POINTER_OFFSET, plan.pointers):
            _update_through_copy(path, descriptor, plan)
        else:
            with deferred_signals():
                _update_in_place(descriptor, plan)
    return True


def _require_same_pixels(table: BlockTable, checksums: Checksums) -> None:
    old_size = max((hi for (_, hi), _ in checksums), default=0)
    if table.size != old_size:
        raise StorageError(CHANGED)
    for (lo, hi), checksum in checksums:
        if table.checksum(lo, hi) != checksum:
            raise StorageError(CHANGED)


def _plan(
    header: Header, footer: Footer, revisions: Sequence[Revision], old_size: int
) -> _UpdatePlan:
    footer_position = old_size + footer.missing_bytes
    revised = {revision.norm for revision in revisions}
    expected: list[Addition] = [span for norm, span in footer.expected if norm not in revised]
    new_vectors = {}
    for revision in revisions:
        expected.append(pack_expected(header, revision.norm, revision.expected))
        for chromosome, vector in revision.vectors.items():
            number = header.first_number + chromosome
            new_vectors[revision.norm, number] = pack_vector(header, vector)
    before_index = [footer.raw_parts, pack_count(len(expected)), *expected]
    index_position = footer_position + _total_size(before_index)

    # The new vectors follow the index, so their positions depend on its size. That size does not
    # depend on the positions, so it is measured with placeholders.
    spans = footer.vectors | dict.fromkeys(new_vectors, Span(0, 0))
    index = Span(index_position, len(_pack_index(header, spans)))
    position = index.end
    for key, packed in new_vectors.items():
        spans[key] = Span(position, len(packed))
        position += len(packed)

    additions = [*before_index, _pack_index(header, spans), *new_vectors.values(), padding(header)]
    pointers = pack_pointers(header, footer_position, index)
    return _UpdatePlan(old_size, footer.missing_bytes, additions, pointers)


def _pack_index(header: Header, spans: dict[tuple[Norm, int], Span]) -> bytes:
    entries = []
    for (norm, chromosome), span in spans.items():
        entries.append(pack_index_entry(header, norm, chromosome, span))
    return pack_list(entries)


def _update_through_copy(path: Path, descriptor: int, plan: _UpdatePlan) -> None:
    writes = chain(_appending_writes(descriptor, plan), [(FOOTER_POINTER_OFFSET, plan.pointers)])
    new_size = plan.footer_position + _total_size(plan.additions)
    change_through_copy(path, writes, new_size)


def _update_in_place(descriptor: int, plan: _UpdatePlan) -> None:
    old_pointers = read_at(descriptor, FOOTER_POINTER_OFFSET, len(plan.pointers))
    pointers_touched = False
    try:
        # Without this stage, readers would take the start of a half-written new footer for the
        # missing parts of the old one. Unlike a write, extending the file cannot be torn.
        if plan.missing_bytes:
            os.ftruncate(descriptor, plan.footer_position)
            os.fsync(descriptor)
        write_synced(descriptor, _appending_writes(descriptor, plan))
        pointers_touched = True
        write_synced(descriptor, [(FOOTER_POINTER_OFFSET, plan.pointers)])
    except BaseException as error:
        try:
            if pointers_touched:
                write_synced(descriptor, [(FOOTER_POINTER_OFFSET, old_pointers)])
            os.ftruncate(descriptor, plan.old_size)
        except OSError:
            state = "is sound, and has its old vectors or all the new ones"
        else:
            state = "is as it was"
        if not isinstance(error, OSError):
            raise
        advice = full_disk_advice(_total_size(plan.additions))
        raise StorageError(
            f"storing failed ({cause(error)}); the file {state}. {advice}"
        ) from error


def _appending_writes(descriptor: int, plan: _UpdatePlan) -> Iterator[tuple[int, bytes]]:
    """Yield the position and the bytes of each write of stage 2."""
    position = plan.footer_position
    for addition in plan.additions:
        if isinstance(addition, Span):
            for done in range(0, addition.size, COPY_BYTES):
                size = min(COPY_BYTES, addition.size - done)
                yield position + done, read_at(descriptor, addition.position + done, size)
        else:
            yield position, addition
        position += _size(addition)


def _size(addition: Addition) -> int:
    return addition.size if isinstance(addition, Span) else len(addition)


def _total_size(additions: Iterable[Addition]) -> int:
    return sum(map(_size, additions))

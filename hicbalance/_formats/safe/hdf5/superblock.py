"""HDF5's superblock: where a file's data begin and end, and how wide its numbers are."""

from dataclasses import dataclass

from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.hdf5.checksum import with_checksum
from hicbalance._formats.safe.hdf5.overlay import Source, Write

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# By version, where the run of addresses starts. These are its first three.
_ADDRESSES = {0: 24, 1: 28, 2: 12, 3: 12}
_BASE, _EXTENSION, _END = range(3)


@dataclass(frozen=True)
class Superblock:
    """A superblock's bytes. Addresses in the file count from `base`, past any user block."""

    base: int
    raw: bytes
    address_size: int
    length_size: int

    @classmethod
    def read(cls, source: Source) -> "Superblock":
        base = 0
        while not (raw := source(256, base)).startswith(_SIGNATURE):
            if not raw:
                raise UnsafeError("it is not an HDF5 file")
            base = max(512, 2 * base)
        version = raw[8]
        if version not in _ADDRESSES:
            raise UnsafeError(f"its HDF5 superblock has the unknown version {version}")
        address, length = raw[13:15] if version < 2 else raw[9:11]
        # Old versions end with the root's symbol table entry, new ones with a checksum.
        rest = length + address + 24 if version < 2 else 4
        return cls(base, raw[: _ADDRESSES[version] + 4 * address + rest], address, length)

    @property
    def end(self) -> int:
        """The offset at which the data end. HDF5 ignores any bytes after it."""
        return self._get(_END) - self._get(_BASE) + self.base

    @property
    def extension(self) -> int | None:
        """The address of the object header that holds further settings."""
        absent = self.raw[8] < 2 or self.raw[self._field(_EXTENSION)] == self.address(None)
        return None if absent else self._get(_EXTENSION)

    def address(self, value: int | None) -> bytes:
        """Encode an address, or the lack of one."""
        size = self.address_size
        return b"\xff" * size if value is None else value.to_bytes(size, "little")

    def changed(self, end: int, extension: int | None) -> Write:
        """Return the write that gives the file another end and extension."""
        raw = bytearray(self.raw)
        raw[self._field(_END)] = self.address(end - self.base + self._get(_BASE))
        if raw[8] < 2:
            return Write(self.base, bytes(raw))
        raw[self._field(_EXTENSION)] = self.address(extension)
        return Write(self.base, with_checksum(bytes(raw[:-4])))

    def _field(self, index: int) -> slice:
        start = _ADDRESSES[self.raw[8]] + index * self.address_size
        return slice(start, start + self.address_size)

    def _get(self, index: int) -> int:
        return int.from_bytes(self.raw[self._field(index)], "little")

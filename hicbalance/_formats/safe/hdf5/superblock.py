"""Read and change the superblock, which begins an HDF5 file and says where the file ends."""

from dataclasses import dataclass

from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.hdf5.checksum import CHECKSUM_BYTES, with_checksum
from hicbalance._formats.safe.hdf5.overlay import Reader, Write

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MAX_SUPERBLOCK_BYTES = 256
# A user block may come before the superblock. Its size is a power of two, and at least this.
_MIN_USER_BLOCK_BYTES = 512

_VERSION_OFFSET = 8
# From this version on, a superblock may have an extension, and it ends with a checksum.
_FIRST_NEW_VERSION = 2
# For each version, this is the offset of two bytes: the size of an address, and that of a length.
_SIZES_OFFSET = {0: 13, 1: 13, 2: 9, 3: 9}
# For each version, this is the offset of four addresses in a row.
_ADDRESSES_OFFSET = {0: 24, 1: 28, 2: 12, 3: 12}
_ADDRESS_FIELDS = 4
_BASE_FIELD = 0
_EXTENSION_FIELD = 1
_END_FIELD = 2

# An entry of a symbol table has a length and an address, and then so many more bytes.
_SYMBOL_ENTRY_TAIL_BYTES = 24


@dataclass(frozen=True)
class Superblock:
    """A superblock, which lies at the offset `base`.

    An offset counts from the start of the file. An address counts from `base`, past any user block.
    """

    base: int
    raw: bytes
    address_size: int
    length_size: int

    @classmethod
    def read(cls, source: Reader) -> "Superblock":
        base, raw = _find_signature(source)
        version = raw[_VERSION_OFFSET]
        if version not in _ADDRESSES_OFFSET:
            raise UnsafeError(f"its HDF5 superblock has the unknown version {version}")
        address_size = raw[_SIZES_OFFSET[version]]
        length_size = raw[_SIZES_OFFSET[version] + 1]
        size = _ADDRESSES_OFFSET[version] + _ADDRESS_FIELDS * address_size
        if version >= _FIRST_NEW_VERSION:
            size += CHECKSUM_BYTES
        else:
            # An old superblock ends with the symbol table entry of the root group.
            size += symbol_entry_bytes(address_size, length_size)
        return cls(base, raw[:size], address_size, length_size)

    @property
    def end(self) -> int:
        """The offset at which the data end. HDF5 ignores any bytes after it."""
        return self._read_field(_END_FIELD) + self._shift

    @property
    def extension(self) -> int | None:
        """The address of the object header that holds further settings, if there is one."""
        if self._is_old or self.raw[self._field(_EXTENSION_FIELD)] == self.pack_address(None):
            return None
        return self._read_field(_EXTENSION_FIELD)

    def pack_address(self, address: int | None) -> bytes:
        """Encode an address, or the lack of one."""
        if address is None:
            return b"\xff" * self.address_size
        return address.to_bytes(self.address_size, "little")

    def changed(self, end: int, extension: int | None) -> Write:
        """Return the write that gives the file another end and another extension."""
        raw = bytearray(self.raw)
        raw[self._field(_END_FIELD)] = self.pack_address(end - self._shift)
        if self._is_old:
            return Write(self.base, bytes(raw))
        raw[self._field(_EXTENSION_FIELD)] = self.pack_address(extension)
        return Write(self.base, with_checksum(bytes(raw[:-CHECKSUM_BYTES])))

    @property
    def _version(self) -> int:
        return self.raw[_VERSION_OFFSET]

    @property
    def _is_old(self) -> bool:
        return self._version < _FIRST_NEW_VERSION

    @property
    def _shift(self) -> int:
        """How far the superblock lies from where it says it is, as when a user block was added."""
        return self.base - self._read_field(_BASE_FIELD)

    def _field(self, index: int) -> slice:
        start = _ADDRESSES_OFFSET[self._version] + index * self.address_size
        return slice(start, start + self.address_size)

    def _read_field(self, index: int) -> int:
        return int.from_bytes(self.raw[self._field(index)], "little")


def symbol_entry_bytes(address_size: int, length_size: int) -> int:
    return length_size + address_size + _SYMBOL_ENTRY_TAIL_BYTES


def _find_signature(source: Reader) -> tuple[int, bytes]:
    """Return the offset of the superblock, and the bytes from there on."""
    offset = 0
    while True:
        raw = source(_MAX_SUPERBLOCK_BYTES, offset)
        if raw.startswith(_SIGNATURE):
            return offset, raw
        if not raw:
            raise UnsafeError("it is not an HDF5 file")
        offset = max(_MIN_USER_BLOCK_BYTES, 2 * offset)

"""Find the groups that a store changes, and tell what else leads to them."""

import h5py
from h5py import h5g, h5l

from hicbalance._errors import UnsafeError

EXTRAS = "hicbalance"
_MAX_SOFT_LINKS = 16  # As in HDF5.


def matrix_group(file: h5py.File, path: str) -> h5py.Group:
    """Return a matrix's group, after checking that we may change its subgroups."""
    group = _follow(file, path)
    if not has_link(group, "bins"):
        raise UnsafeError(f"{path} has no bin table")
    for name in ("bins", EXTRAS):
        if has_link(group, name) and not isinstance(sole(group, name), h5py.Group):
            raise UnsafeError(
                f"{path.rstrip('/')}/{name} is not a group of that matrix alone, so the weights "
                "would land in another. Give the matrix a file of its own with `cooler cp`"
            )
    return group


def has_link(group: h5py.Group, name: str) -> bool:
    """Is there such a link, even a dangling one?"""
    return bool(group.id.links.exists(name.encode()))


def sole(group: h5py.Group, name: str) -> h5py.HLObject | None:
    """Return the object under `name`, if that is the only hard link to it."""
    member = hard(group, name)
    return member if member is not None and link_count(member) == 1 else None


def hard(group: h5py.Group, name: str) -> h5py.HLObject | None:
    """Return the object under `name`, if that is a hard link."""
    if has_link(group, name) and group.id.links.get_info(name.encode()).type == h5l.TYPE_HARD:
        return group[name]
    return None


def link_count(member: h5py.HLObject) -> int:
    return int(h5g.get_objinfo(member.id).nlink)


def address(member: h5py.HLObject) -> int:
    # Not h5o.get_info, which walks the whole chunk index to add up its size.
    return int(h5g.get_objinfo(member.id).objno[0])


def _follow(file: h5py.File, path: str) -> h5py.Group:
    """Walk the path by hand, because h5py would look for an external link's target in `file`."""
    group, names, hops = file["/"], path.split("/"), 0
    while names:
        name = names.pop(0)
        if name in ("", "."):
            continue
        link = group.get(name, getlink=True) if isinstance(group, h5py.Group) else None
        if link is None or hops > _MAX_SOFT_LINKS:
            raise UnsafeError(f"it has no group {path}")
        if isinstance(link, h5py.ExternalLink):
            raise UnsafeError(f"{path} is a link into {link.filename}. Balance that file instead")
        if isinstance(link, h5py.SoftLink):
            group = file["/"] if link.path.startswith("/") else group
            names, hops = link.path.split("/") + names, hops + 1
        else:
            group = group[name]
    return group

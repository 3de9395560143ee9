"""Look up the members of HDF5 groups, and tell hard links from soft and external ones."""

import h5py
from h5py import h5g, h5l

from hicbalance._errors import UnsafeError

# HDF5 has the same limit, which ends a walk along links that lead in a circle.
_MAX_SOFT_LINKS = 16


def has_link(group: h5py.Group, name: str) -> bool:
    """Tell whether a group has a link of this name, even one that leads nowhere."""
    return bool(group.id.links.exists(name.encode()))


def hard_member(group: h5py.Group, name: str) -> h5py.HLObject | None:
    """Return the object under `name`, if that is a hard link."""
    if not has_link(group, name):
        return None
    link = group.id.links.get_info(name.encode())
    return group[name] if link.type == h5l.TYPE_HARD else None


def unshared_member(group: h5py.Group, name: str) -> h5py.HLObject | None:
    """Return the object under `name`, if that is the only hard link to it."""
    member = hard_member(group, name)
    if member is None or link_count(member) != 1:
        return None
    return member


def link_count(member: h5py.HLObject) -> int:
    return int(h5g.get_objinfo(member.id).nlink)


def header_address(member: h5py.HLObject) -> int:
    """Return the address of an object's header, which identifies the object within its file."""
    # h5o.get_info would tell too, but it walks the whole index of chunks to add up their size.
    return int(h5g.get_objinfo(member.id).objno[0])


def follow_path(file: h5py.File, path: str) -> h5py.Group:
    """Return the group at a path, or refuse a path that leaves the file.

    The links are followed one by one. If h5py did it on an overlay, it would look for the target
    of an external link in that same overlay.
    """
    group = file["/"]
    names = path.split("/")
    soft_links = 0
    while names:
        name = names.pop(0)
        if name in ("", "."):
            continue
        link = group.get(name, getlink=True) if isinstance(group, h5py.Group) else None
        if link is None or soft_links > _MAX_SOFT_LINKS:
            raise UnsafeError(f"it has no group {path}")
        if isinstance(link, h5py.ExternalLink):
            raise UnsafeError(f"{path} is a link into {link.filename}. Balance that file instead")
        if isinstance(link, h5py.SoftLink):
            if link.path.startswith("/"):
                group = file["/"]
            names = link.path.split("/") + names
            soft_links += 1
        else:
            group = group[name]
    return group

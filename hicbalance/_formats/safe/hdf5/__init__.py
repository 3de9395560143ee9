"""Change an HDF5 file in place so that it is sound after every write. Start at `storing`."""

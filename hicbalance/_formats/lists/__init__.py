"""Contact lists, such as .pairs files. Start at `source`."""

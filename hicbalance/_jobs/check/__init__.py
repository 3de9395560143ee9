"""Whether stored weights still balance their matrix. Start at `files`."""

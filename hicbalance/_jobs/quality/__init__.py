"""Whether an experiment worked: its libraries, and how their replicates agree."""

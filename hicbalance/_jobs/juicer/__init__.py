"""The jobs that are particular to .hic files, which keep vectors and no settings."""

"""Juicer's .hic files."""

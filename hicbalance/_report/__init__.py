"""Summaries, plots and the HTML report."""

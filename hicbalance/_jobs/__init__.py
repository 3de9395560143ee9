"""Whole jobs on sources and files, shared by the Python functions and the commands."""

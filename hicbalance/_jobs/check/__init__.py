"""Checking that stored weights still balance their matrix. Start reading at `files.py`."""

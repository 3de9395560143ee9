"""Reading text tables, BED files and HiC-Pro's matrices, and writing weights as text."""

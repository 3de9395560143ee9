"""Text: tables, BED and HiC-Pro files to read, and exports to write."""

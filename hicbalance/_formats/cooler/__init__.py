"""Cooler files: find, read and create their matrices, and store columns in them."""

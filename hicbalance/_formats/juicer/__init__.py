"""Read, create and update Juicer's .hic files.

A file has a header, a matrix for each pair of chromosomes, and a footer. A matrix has a record,
which lists its compressed blocks of pixels at every resolution. The footer says where the records
and the normalisation vectors are. Numbers are little-endian, and a string ends in a zero byte.
"""

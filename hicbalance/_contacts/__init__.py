"""The compact symmetric matrix and its passes: in memory, spilled, or on Dask workers."""

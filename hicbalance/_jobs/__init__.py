"""The jobs that the commands and the Python functions share, from inputs to stored weights."""

"""The public functions: each takes arguments as a notebook has them, and calls a job."""

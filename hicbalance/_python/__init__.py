"""The public functions. Each turns Python objects into a request, and runs a job with it."""

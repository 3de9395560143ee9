import warnings

# iced warns when it is imported, which would fail the collection of every test that uses it.
with warnings.catch_warnings(action="ignore", category=UserWarning):
    import iced  # noqa: F401

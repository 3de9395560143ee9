"""The places that weights go to. `base.py` has the interface, and `choice.py` picks a store."""

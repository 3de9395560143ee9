"""Where weights go. `base` has the interface, and `choice` picks a store for each file."""

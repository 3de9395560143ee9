"""The signatures of cooler and iced, as thin adapters."""

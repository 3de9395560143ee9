"""Whether a symmetric matrix can be balanced: flows and connected parts."""

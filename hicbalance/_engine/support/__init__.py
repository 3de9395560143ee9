"""Whether a symmetric matrix can be balanced, and which indices to drop if it cannot.

`symmetric.py` states the rule, and is the place to start. It uses the maximum flow of
`transport.py` and the components of `sinks.py`. `forest.py` is a shortcut for deep maps: it proves
from nearly balanced weights that nothing has to be dropped.
"""

"""The groups in which the help lists options.

They have a module of their own so that a command that needs no Numba can show its help at once.
"""

from enum import Enum


class HelpGroup(Enum):
    """The titles under which a command's help lists its options, in the order of the help."""

    EVERYDAY = "Everyday options"
    INPUT = "Reading the input"
    OUTPUT = "Writing the output"
    CONTACTS = "Which contacts count"
    MASK = "Which bins are masked"
    METHOD = "How weights are found"
    SAMPLES = "Several samples or cells"
    CONVERGENCE = "Convergence"
    RESOURCES = "Memory, disk and Dask"
    COOLER = "For scripts that were written for cooler"
    MESSAGES = "Messages"

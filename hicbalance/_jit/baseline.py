"""The instructions that precompiled kernels may use: those that nearly every processor has."""

from pathlib import Path
from typing import NamedTuple

# The precompiled kernels are stored here, inside the installation.
FOLDER = Path(__file__).parent / "precompiled"


class Baseline(NamedTuple):
    """A processor and its features, under LLVM's names."""

    processor: str
    features: tuple[str, ...]

    @property
    def feature_list(self) -> str:
        return ",".join(f"+{feature}" for feature in self.features)

    def is_met_by(self, feature_list: str) -> bool:
        """Tell whether a processor with features like ``+avx2,-avx512f`` runs this code."""
        present = set(feature_list.split(","))
        return all(f"+{feature}" in present for feature in self.features)


_X86_64_V2 = ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3")
_X86_64_V3 = (*_X86_64_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")


def baseline_of(triple: str) -> Baseline:
    """Return the baseline for a kind of system, such as ``x86_64-unknown-linux-gnu``."""
    if triple.startswith("x86_64"):
        # Intel's processors have met this since 2013, and AMD's since 2015.
        return Baseline("x86-64-v3", _X86_64_V3)
    return Baseline("generic", ())

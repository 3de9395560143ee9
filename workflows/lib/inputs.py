"""The file that each rule reads, which is the user's own or what an earlier rule made of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The Snakefile includes both files in one namespace.
    from samples import Sample, any_of, submittable

_UNBALANCED = "results/hicbalance/unbalanced"


def of_kind(samples: Mapping[str, "Sample"], *kinds: str) -> str:
    return any_of(name for name, sample in samples.items() if sample.kind in kinds)


def cooler_of(samples: Mapping[str, "Sample"], name: str) -> str:
    sample = samples[name]
    return f"{_UNBALANCED}/{name}.cool" if sample.kind == "hicpro" else sample.files[0]


def levels_of(samples: Mapping[str, "Sample"], name: str) -> str:
    return samples[name].files[0] if samples[name].is_ready else f"{_UNBALANCED}/{name}.mcool"


def accounts_of(samples: Mapping[str, "Sample"], *names: str) -> list[str]:
    """Return the summaries that `convert` writes, which count the rows of contact lists."""
    return [f"{_UNBALANCED}/{name}.json" for name in names if samples[name].kind == "other"]


def group_inputs(
    samples: Mapping[str, "Sample"], names: Sequence[str], workflow: Any
) -> Callable[[Any], dict[str, Any]]:
    def inputs(wildcards: Any) -> dict[str, Any]:
        # The executor is not known until Snakemake calls this.
        members = [submittable(samples, name, workflow.non_local_exec) for name in names]
        maps = [levels_of(samples, name) for name in names]
        return {"maps": maps, "accounts": accounts_of(samples, *names), **members[0].regions}

    return inputs


def group_file_flags(sample: "Sample") -> Callable[[Any, Any], list[str]]:
    return lambda wildcards, input: sample.file_flags(input)

"""The file that each rule reads, which is the user's own or what an earlier rule made of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The Snakefile includes both files in one namespace.
    from samples import Sample, any_of, submittable

_UNBALANCED = "results/hicbalance/unbalanced"


def of_kind(samples: Mapping[str, "Sample"], *kinds: str) -> str:
    return any_of(name for name, sample in samples.items() if sample.kind in kinds)


def cooler_of(samples: Mapping[str, "Sample"], name: str) -> str:
    return f"{_UNBALANCED}/{name}.cool" if samples[name].kind == "hicpro" else samples[name].file


def levels_of(samples: Mapping[str, "Sample"], name: str) -> str:
    return samples[name].file if samples[name].is_ready else f"{_UNBALANCED}/{name}.mcool"


def group_inputs(
    samples: Mapping[str, "Sample"], names: Sequence[str], workflow: Any
) -> Callable[[Any], dict[str, Any]]:
    def inputs(wildcards: Any) -> dict[str, Any]:
        # The executor is not known until Snakemake calls this.
        members = [submittable(samples, name, workflow.non_local_exec) for name in names]
        return {"maps": [levels_of(samples, name) for name in names], **members[0].regions}

    return inputs


def group_file_flags(sample: "Sample") -> Callable[[Any, Any], list[str]]:
    return lambda wildcards, input: sample.file_flags(input)

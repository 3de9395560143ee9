"""The files that each rule reads, and the samples that it is for."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from snakemake.exceptions import WorkflowError

if TYPE_CHECKING:  # The Snakefile includes these files in one namespace.
    from sample import Sample

Samples = Mapping[str, "Sample"]

_UNBALANCED = "results/hicbalance/unbalanced"


def any_of(names: Iterable[str]) -> str:
    """Return a wildcard constraint that matches these names. With no names it matches nothing."""
    return "|".join(map(re.escape, names)) or "(?!)"


def starting_with(samples: Samples, *rules: str) -> str:
    """Return a wildcard constraint for the samples whose own files one of these rules reads."""
    return any_of(name for name, sample in samples.items() if sample.first_step in rules)


def balanced_alone(samples: Samples) -> str:
    """Return a wildcard constraint for the samples whose weights depend on no group."""
    return any_of(name for name, sample in samples.items() if not sample.group_setting)


def cooler_to_zoomify(samples: Samples, name: str) -> str:
    sample = samples[name]
    if sample.first_step == "convert_hicpro":
        return f"{_UNBALANCED}/{name}.cool"
    return sample.files[0]


def unbalanced_map(samples: Samples, name: str) -> str:
    sample = samples[name]
    if sample.is_ready:
        return sample.files[0]
    return f"{_UNBALANCED}/{name}.mcool"


def conversion_summaries(samples: Samples, names: Iterable[str]) -> list[str]:
    """Return the summaries that the rule `convert` writes, which count the rows of pairs files."""
    converted = [name for name in names if samples[name].first_step == "convert"]
    return [f"{_UNBALANCED}/{name}.json" for name in converted]


def sample_inputs(samples: Samples, workflow: Any) -> Callable[[Any], dict[str, Any]]:
    """Return the input function of the rule that balances one sample."""

    def inputs(wildcards: Any) -> dict[str, Any]:
        name = wildcards.sample
        # The executor is not known until Snakemake calls this function.
        if workflow.non_local_exec:
            require_submittable(name, samples[name])
        return {
            "map": unbalanced_map(samples, name),
            "conversions": conversion_summaries(samples, [name]),
            **samples[name].option_files,
        }

    return inputs


def group_inputs(
    samples: Samples, names: Sequence[str], workflow: Any
) -> Callable[[Any], dict[str, Any]]:
    """Return the input function of the rule that balances these samples together."""

    def inputs(wildcards: Any) -> dict[str, Any]:
        if workflow.non_local_exec:
            for name in names:
                require_submittable(name, samples[name])
        return {
            "maps": [unbalanced_map(samples, name) for name in names],
            "conversions": conversion_summaries(samples, names),
            **samples[names[0]].option_files,
        }

    return inputs


def option_file_flags_of(sample: "Sample") -> Callable[[Any, Any], list[str]]:
    """Return a function for `params`. A lambda in the Snakefile's loop would see the last group."""
    return lambda wildcards, input: sample.option_file_flags(input)


def require_submittable(name: str, sample: "Sample") -> None:
    """Refuse a sample that Snakemake would misquote in a job script, and so run as shell code."""
    paths = [
        *sample.files,
        sample.base.file,
        *sample.convert_files.values(),
        *sample.option_files.values(),
    ]
    has_unsafe_name = any(character in name for character in "'\",")
    has_unsafe_path = any("'" in path for path in paths)
    if has_unsafe_name or has_unsafe_path:
        raise WorkflowError(
            f"Snakemake cannot submit the sample {name!r}. "
            "Take quotes and commas out of its name, and apostrophes out of its paths."
        )

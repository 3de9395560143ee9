"""Give each sample its own JSON summary, from that of the run which balanced it.

The rules run this file as a script. The Snakefile does not include it.
"""

import argparse
import json
from pathlib import Path
from typing import Any

Summary = dict[str, Any]


def read(path: Path) -> Summary:
    return json.loads(path.read_text(encoding="utf-8"))


def entries_of(name: str, entries: list[Summary]) -> list[Summary]:
    return [entry for entry in entries if Path(entry["path"]).stem == name]


def replicates_of(name: str, groups: list[Summary]) -> list[Summary]:
    """Return the groups that a sample is in, each with only the pairs that it is in."""
    own = []
    for group in groups:
        if name in group["samples"]:
            pairs = [pair for pair in group["pairs"] if name in (pair["sample1"], pair["sample2"])]
            own.append(group | {"pairs": pairs})
    return own


def summary_of(name: str, whole: Summary, conversion: Summary) -> Summary:
    """Cut the run's summary down to one sample, and add the rows that `convert` counted."""
    summary = dict(whole)
    summary["samples"] = entries_of(name, whole["samples"])
    summary["replicates"] = replicates_of(name, whole["replicates"])
    if conversion.get("inputs"):
        summary["inputs"] = conversion["inputs"]
    depths = [row for row in whole.get("depths", ()) if row["sample"] == name]
    if depths:
        summary["depths"] = depths
    matrices = entries_of(name, whole["matrices"])
    if matrices:
        summary["matrices"] = matrices
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whole", type=Path, help="The summary of the run.")
    parser.add_argument("outputs", type=Path, nargs="+", help="SAMPLE.json, for each sample.")
    parser.add_argument(
        "--conversions", type=Path, nargs="*", default=[], help="The summaries of `convert`."
    )
    arguments = parser.parse_args()

    whole = read(arguments.whole)
    conversions = {path.stem: read(path) for path in arguments.conversions}
    for output in arguments.outputs:
        summary = summary_of(output.stem, whole, conversions.get(output.stem, {}))
        output.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

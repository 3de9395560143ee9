"""Give each sample its own JSON summary, from that of the run which balanced it."""

import argparse
import json
from pathlib import Path
from typing import Any


def read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write(path: Path, summary: dict[str, Any]) -> None:
    path.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def with_pairs_of(name: str, group: dict[str, Any]) -> dict[str, Any]:
    pairs = [pair for pair in group["pairs"] if name in (pair["sample1"], pair["sample2"])]
    return group | {"pairs": pairs}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("whole", type=Path, help="The run's summary.")
parser.add_argument("parts", type=Path, nargs="+", help="SAMPLE.json, for each sample.")
parser.add_argument("--accounts", type=Path, nargs="*", default=[], help="Those of `convert`.")
given = parser.parse_args()

summary = read(given.whole)
accounts = {path.stem: read(path).get("inputs") for path in given.accounts}

for part in given.parts:
    own = {
        "inputs": accounts.get(part.stem),
        "depths": [row for row in summary.get("depths", ()) if row["sample"] == part.stem],
        "matrices": [each for each in summary["matrices"] if Path(each["path"]).stem == part.stem],
    }
    quality = {
        "samples": [each for each in summary["samples"] if Path(each["path"]).stem == part.stem],
        "replicates": [
            with_pairs_of(part.stem, group)
            for group in summary["replicates"]
            if part.stem in group["samples"]
        ],
    }
    write(part, summary | {key: rows for key, rows in own.items() if rows} | quality)

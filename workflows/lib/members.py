"""Split a group's JSON summary into one for each sample: members.py GROUP.json SAMPLE.json..."""

import json
import sys
from pathlib import Path

whole, *parts = map(Path, sys.argv[1:])
summary = json.loads(whole.read_text(encoding="utf-8"))
for part in parts:
    own = [entry for entry in summary["matrices"] if Path(entry["path"]).stem == part.stem]
    part.write_text(json.dumps(summary | {"matrices": own}, indent=2) + "\n", encoding="utf-8")

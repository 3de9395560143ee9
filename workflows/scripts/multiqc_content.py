"""Turn the samples' JSON summaries into MultiQC custom content."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hicbalance._report.multiqc import write_multiqc

if TYPE_CHECKING:
    snakemake: Any = None

summaries = {path.stem: path for path in map(Path, snakemake.input.summaries)}
write_multiqc(summaries, Path(snakemake.output.folder))
Path(snakemake.log[0]).write_text(f"Read {len(summaries)} summaries.\n", encoding="utf-8")

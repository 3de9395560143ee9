"""The options as keywords, for type checkers. Written by scripts/type_options.py."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from hicbalance._balance.options import PerBin


class Keywords(TypedDict, total=False):
    preset: Literal["cooler", "juicer", "hicpro"]
    method: Literal["auto", "exact", "shrink", "vc", "vc-sqrt"]
    shrink_strength: float | None
    scale: Literal["unit", "counts"]
    shared_mask: bool
    pooled: bool
    prior: str | os.PathLike[str] | None
    cis_only: bool
    trans_only: bool
    ignore_diags: int
    ignore_dist: int | None
    min_nnz: int | None
    min_count: float
    min_percentile: float
    mad_max: float | None
    mad_high: float
    blacklist: PerBin | None
    include: PerBin | None
    chroms: str | Sequence[str] | None
    targets: PerBin | None
    targets_column: str | int | None
    rtol: float
    tol: float
    max_iters: int
    nproc: int | None
    chunksize: int | None
    memory: int | str | None
    tmpdir: str | os.PathLike[str] | None
    scheduler: str | None
    client: Any

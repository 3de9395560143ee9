"""The options that decide how a job runs, and not what it finds."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hicbalance._balance.options import Spec, normalise, option
from hicbalance._contacts.budget import parse_size
from hicbalance._errors import OptionError, flag


@dataclass(frozen=True, kw_only=True, eq=False)
class Resources:
    nproc: int | None = option(
        None, Spec(int, "Threads.  [default: the cores this process may use]", 1, 4096)
    )
    chunksize: int | None = option(None, Spec(int, "The most pixels a thread reads at a time.", 1))
    memory: int | str | None = option(
        None, Spec("SIZE", "Bound on peak memory, such as 4G.  [default: what is available]")
    )
    tmpdir: str | os.PathLike[str] | None = option(
        None, Spec("DIR", "Where pixels go that do not fit in memory.  [default: $TMPDIR]")
    )
    scheduler: str | None = option(
        None, Spec("ADDRESS", "Hold the pixels on the workers of this Dask scheduler.")
    )
    client: Any = option(None, Spec("", "A Dask client to use instead."))

    def __post_init__(self) -> None:
        normalise(self)
        self.memory_bytes  # noqa: B018  (refuses a bad size now)
        if self.scheduler and self.client is not None:
            raise OptionError("give a scheduler or a client, not both")
        on_workers = self.scheduler or self.client is not None
        if self.spill_dir and not on_workers and not self.spill_dir.is_dir():
            raise OptionError(f"{flag('tmpdir', str(self.tmpdir))} is not a directory")

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else parse_size(self.memory)

    @property
    def spill_dir(self) -> Path | None:
        return None if self.tmpdir is None else Path(self.tmpdir)

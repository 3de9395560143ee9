"""The JSON summary and the report that a balancing command can write beside its weights."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import click

from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._formats.files import staged_text
from hicbalance._jobs.outcome import Outcome
from hicbalance._jobs.runner import Runner


class Companions:
    """Takes --json and --report from the arguments, and refuses bad targets on entry.

    The summary is written on exit, also after an error that ends the run.
    """

    def __init__(
        self, arguments: dict[str, Any], maps: Sequence[Path], written: Sequence[Path] = ()
    ) -> None:
        self._json: Path | None = arguments.pop("json")
        self.report: Path | None = arguments.pop("report")
        regions = (arguments[name] for name in ("blacklist", "include", "targets"))
        self.inputs = [*maps, *map(Path, filter(None, regions))]
        self.inputs += [Address.parse(arguments["prior"]).path] if arguments.get("prior") else []
        self._targets = list(filter(None, (self._json, self.report)))
        outputs = [
            path.resolve() for path in (*self._targets, *written, arguments["output"]) if path
        ]
        if len(set(outputs)) < len(outputs):
            raise click.UsageError("the outputs need different files")
        self._matrices: list[dict[str, Any]] = []
        self.errors: list[str] = []

    def __enter__(self) -> Self:
        for target in self._targets:
            with suppress(_Rehearsal), staged_text(target, self.inputs):
                raise _Rehearsal
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        fatal = [str(error)] if isinstance(error, HicBalanceError) else []
        if self._json and (fatal or error is None or isinstance(error, click.exceptions.Exit)):
            from hicbalance._report.summary import write_summary

            with staged_text(self._json, self.inputs) as temporary:
                write_summary(self._matrices, temporary, self.errors + fatal)

    def observe(self, outcome: Outcome) -> None:
        if self._json:
            from hicbalance._report.summary import describe

            self._matrices.append(describe(outcome))

    def retract(self) -> None:
        """Note that the file which was to hold the columns was not written."""
        for matrix in self._matrices:
            if matrix["action"] in ("stored", "stored NaN"):
                matrix["action"] = "discarded"

    def draw(
        self, addresses: list[Address], resolutions: list[int] | None, name: str, runner: Runner
    ) -> None:
        if self.report:
            from hicbalance._report.page import write_report

            with staged_text(self.report, self.inputs) as page:
                write_report(
                    addresses,
                    page,
                    name=name,
                    threads=runner.threads,
                    progress=runner.progress,
                    resolutions=resolutions,
                )


class _Rehearsal(Exception):
    """Leaves a staging without publishing anything."""

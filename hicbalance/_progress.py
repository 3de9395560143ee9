"""How long jobs tell a front end where they are."""


class Progress:
    """Receives news of a job, and ignores it. The command line overrides these methods."""

    def matrix(self, label: str) -> None:
        """Work on a matrix begins."""

    def stage(self, name: str, total: int | None = None) -> None:
        """A stage begins, with `total` pixels to go through if that is known."""

    def advance(self, pixels: int) -> None:
        """Some pixels are done. May be called from any thread."""

    def step(self, number: int, error: float) -> None:
        """A Newton step is done."""

    def warn(self, message: str) -> None:
        """Something deserves a look, and the job goes on."""


SILENT = Progress()

"""`hicbalance workflow`."""

import json
from importlib.metadata import distribution
from pathlib import Path

import click

from hicbalance._errors import InputError
from hicbalance._progress import printable

_PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy of these parts of the repository. An editable install has the originals.
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent
_USERS_OWN = ("config.yaml", "samples.tsv", "sample.mcool")


@click.command("workflow", short_help="Write a Snakemake workflow for many samples.")
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@click.option(
    "-f",
    "--force",
    is_flag=True,
    help="Replace the workflow's files, but keep the config, the sheet and the map.",
)
@click.option("--debug", is_flag=True, expose_value=False, help="Show the traceback of an error.")
def command(folder: Path, force: bool) -> None:
    """Write a Snakefile, config, sample sheet and sample map, ready for Snakemake."""
    files = {folder / name: content for name, content in _files().items()}
    differing = [path for path in files if _differs(path, files[path])]
    if differing and not force:
        raise InputError(
            "exists and differs. Choose another folder, or give --force, which "
            "replaces the workflow's files but keeps the config, the sheet and the map.",
            differing[0],
        )
    for path, content in files.items():
        if path in differing and path.name in _USERS_OWN:
            click.echo(printable(f"Kept your {path}."))
        elif path in differing or not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # Or a link's target would be written.
            path.write_bytes(content)
            if path in differing:
                click.echo(printable(f"Replaced {path}."))
    click.echo(printable(f"The workflow is in {folder}. Run `snakemake --cores 2` there."))


def _differs(path: Path, content: bytes) -> bool:
    return path.read_bytes() != content if path.exists() else path.is_symlink()


def _files() -> dict[str, bytes]:
    source = _ROOT / "workflows"
    files = {
        path.relative_to(source).as_posix(): path.read_bytes()
        for pattern in ("lib/*.py", "envs/hicbalance.*", "schemas/*.yaml")
        for path in sorted(source.glob(pattern))
    }
    for name in ("Snakefile", "config/config.yaml", "config/samples.tsv"):
        text = (source / name).read_bytes()
        files[Path(name).name] = text.replace(b"workflows/config/", b"").replace(b"test_data/", b"")
    files["sample.mcool"] = (_ROOT / "test_data" / "sample.mcool").read_bytes()
    files["envs/source.txt"] = f"{_origin()}\n".encode()
    return files


def _origin() -> str:
    """Return the URL that this package was installed from (PEP 610), for --sdm conda."""
    record = json.loads(distribution("hicbalance").read_text("direct_url.json") or "{}")
    url: str = record.get("url", "")
    if vcs := record.get("vcs_info"):
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return url

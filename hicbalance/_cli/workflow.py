"""The command `hicbalance workflow`."""

import json
from importlib.metadata import distribution
from pathlib import Path

import click

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli.command import Example, add_flag, debug_flag, subcommand
from hicbalance._errors import InputError
from hicbalance._progress import printable

_PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy of the workflow and the sample map. An editable install has the originals.
_SHIPPED = _PACKAGE / "_shipped"
_ROOT = _SHIPPED if _SHIPPED.is_dir() else _PACKAGE.parent
# Users edit or replace these files, so not even --force overwrites them.
_USERS_FILES = ("config.yaml", "samples.tsv", "sample.mcool")


@subcommand(
    "workflow",
    Example(
        "Write the workflow. Then list your samples in my-study/samples.tsv, and run Snakemake.",
        "hicbalance workflow my-study",
    ),
)
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@add_flag(
    "-f",
    "--force",
    group=HelpGroup.EVERYDAY,
    is_flag=True,
    help="Replace the workflow's own files, as after an upgrade. Your config, your sample sheet "
    "and the example map are kept.",
)
@debug_flag
def command(folder: Path, force: bool, **_: object) -> None:
    """Write a Snakemake workflow to a folder, with a config, a sample sheet and an example map."""
    contents = {folder / name: content for name, content in _workflow_files().items()}
    differing = [path for path, content in contents.items() if _differs(path, content)]
    if differing and not force:
        raise InputError(
            "exists and differs. Choose another folder, or give --force, which "
            "replaces the workflow's files but keeps the config, the sheet and the map.",
            differing[0],
        )
    for path, content in contents.items():
        if path not in differing:
            if not path.exists():
                _write_file(path, content)
        elif path.name in _USERS_FILES:
            click.echo(printable(f"Kept your {path}."))
        else:
            _write_file(path, content)
            click.echo(printable(f"Replaced {path}."))
    click.echo(printable(f"The workflow is in {folder}. Run `snakemake --cores 2` there."))


def _differs(path: Path, content: bytes) -> bool:
    """Tell whether something else is at this path already. A broken link counts too."""
    if path.exists():
        return path.read_bytes() != content
    return path.is_symlink()


def _write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # If the path is a link, the link is replaced and its target is left alone.
    path.unlink(missing_ok=True)
    path.write_bytes(content)


def _workflow_files() -> dict[str, bytes]:
    """Return the content of each file to write, by its path within the user's folder."""
    source = _ROOT / "workflows"
    files = {}
    for pattern in ("lib/*.py", "envs/hicbalance.*", "schemas/*.yaml"):
        for path in sorted(source.glob(pattern)):
            name = path.relative_to(source).as_posix()
            files[name] = path.read_bytes()
    # These files and the sample map go to the top of the folder, so the paths in them change.
    for name in ("Snakefile", "config/config.yaml", "config/samples.tsv"):
        text = (source / name).read_bytes()
        text = text.replace(b"workflows/config/", b"")
        text = text.replace(b"test_data/", b"")
        files[Path(name).name] = text
    files["sample.mcool"] = (_ROOT / "test_data" / "sample.mcool").read_bytes()
    files["envs/source.txt"] = f"{_install_url()}\n".encode()
    return files


def _install_url() -> str:
    """Return the URL that this package was installed from (PEP 610), or "" if there is none.

    `snakemake --sdm conda` installs the same package from it.
    """
    text = distribution("hicbalance").read_text("direct_url.json")
    if not text:
        return ""
    record = json.loads(text)
    url: str = record.get("url", "")
    repository = record.get("vcs_info")
    if repository:
        return f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return url

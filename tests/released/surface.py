"""List what the manual shows, one promise a line.

    python tests/released/surface.py

cuts the snapshot in surface.txt, which is done once for each release.
"""

import enum
import inspect
import json
import re
import shutil
import tempfile
from pathlib import Path

import click
import numpy as np
import yaml

import hicbalance
from hicbalance._balance.options import Options, declared
from hicbalance._cli import main
from hicbalance._jobs.request import Resources

ROOT = Path(__file__).parents[2]
RECORD = Path(__file__).with_name("surface.txt")
# These are for the package's own layers, and the manual does not show them.
INTERNAL = {"Result.details", "Result.home"}


def signature(name, function):
    for place, parameter in enumerate(
        inspect.signature(inspect.unwrap(function)).parameters.values()
    ):
        if parameter.kind is parameter.VAR_KEYWORD:
            yield f"python {name} takes the options"
            yield f"python {name} takes preset"
            yield f"python {name} has the default preset=None"
        elif parameter.kind is parameter.VAR_POSITIONAL:
            yield f"python {name} takes *{parameter.name}"
        elif parameter.name != "self":
            yield f"python {name} takes {parameter.name}"
            if parameter.kind is not parameter.KEYWORD_ONLY:
                yield f"python {name} takes {parameter.name} in place {place}"
            if parameter.default is not parameter.empty:
                yield f"python {name} has the default {parameter.name}={parameter.default!r}"


def members(name, thing):
    yield f"python {name}"
    if isinstance(thing, enum.EnumMeta):
        yield from (f"python {name}.{member.name} is {member.value}" for member in thing)
    elif inspect.isclass(thing) and issubclass(thing, BaseException):
        bases = (base for base in thing.__mro__[1:] if not issubclass(Exception, base))
        yield from (f"python {name} is a {base.__name__}" for base in bases)
    elif inspect.isclass(thing):
        ours = [base for base in thing.__mro__ if base.__module__.startswith("hicbalance")]
        names = {key for base in ours for key in (*vars(base), *inspect.get_annotations(base))}
        for key in names:
            if not key.startswith("_") and f"{name}.{key}" not in INTERNAL:
                yield from members(f"{name}.{key}", getattr(thing, key, None))
    elif inspect.isfunction(thing):
        yield from signature(name, thing)


def python():
    for name in hicbalance.__all__:
        yield from members(name, getattr(hicbalance, name))
    for module in (hicbalance.plot, hicbalance.poset):
        for name in module.__all__:
            yield from members(f"{module.__name__.split('.')[1]}.{name}", getattr(module, name))
    for function in (hicbalance.balance_matrix, hicbalance.balance_tensor):
        yield from members(f"{function.__name__}()", type(function(np.ones((2, 2)))))
    for option in declared(Options, Resources).values():
        yield f"python option {option.name}={option.default!r}"


def commands():
    yield from (f"command hicbalance {flag}" for p in main.cli.params for flag in p.opts)
    for name in main.COMMANDS:
        command = main.cli.get_command(None, name)
        context = click.Context(command, resilient_parsing=True)
        command.parse_args(context, [])
        yield f"command {name}"
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                long = max(option.opts, key=len)
                yield from (
                    f"command {name} {flag}" for flag in option.opts + option.secondary_opts
                )
                for choice in getattr(option.type, "choices", ()):
                    yield f"command {name} {long} {choice}"
                default = context.params.get(option.name)
                if isinstance(default, str | int | float):
                    yield f"command {name} {long} has the default {default!r}"


def keys(prefix, value):
    if isinstance(value, list):
        yield from (line for item in value for line in keys(f"{prefix}[]", item))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"json {prefix}.{key}"
            yield from keys(f"{prefix}.{key}", item)


def runs():
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copy(ROOT / "test_data" / "sample.mcool", folder)
        summary = Path(folder, "summary.json")
        cases = {
            "success": ["cool", path, "-q", "-r", "500000", "--json", str(summary)],
            "a missing column": ["check", path, "-q", "-r", "100000"],
            "a missing file": ["cool", f"{folder}/absent.cool"],
            "no convergence": ["cool", path, "-q", "-r", "100000", "--max-iters", "0"],
            "wrong usage": ["cool", path, "--cis-only", "--trans-only"],
        }
        yield from (f"exit {main.run(words)} for {case}" for case, words in cases.items())
        yield from keys("summary", json.loads(summary.read_text()))


def workflow():
    for name in ("config", "samples"):
        schema = yaml.safe_load((ROOT / f"workflows/schemas/{name}.schema.yaml").read_text())
        for key, spec in schema["properties"].items():
            yield f"workflow {name} {key}"
            if "default" in spec:
                yield f"workflow {name} {key} has the default {spec['default']}"
    text = (ROOT / "workflows" / "Snakefile").read_text()
    shown = set(re.findall(r"`(.+?)`", (ROOT / "docs" / "workflow.md").read_text()))
    rules = {"all", *shown}.intersection(re.findall(r"^rule (\w+):", text, re.M))
    yield from (f"workflow rule {name}" for name in rules)
    for path in re.findall(r'"results/hicbalance/(.+?)"', text):
        if {path.replace("{sample}", "SAMPLE"), f"{path}/"} & shown:
            yield f"workflow writes results/hicbalance/{path}"


def current():
    return {*python(), *commands(), *runs(), *workflow()}


def recorded():
    return set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(current())))

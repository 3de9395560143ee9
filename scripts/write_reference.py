"""Write the manual's pages of commands and functions from their declarations.

python scripts/write_reference.py
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import hicbalance
from hicbalance._cli.main import cli
from hicbalance._python.front import OPTIONS

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by scripts/write_reference.py. Edit the declarations, and run it again. -->"
FLAG_COLUMNS = ("Flag", "Default", "Meaning")
LISTS = ("Parameters", "Attributes", "Returns", "Raises", "Warns")  # The other parts are prose.


def prose(text: str) -> str:
    """Return a help text or docstring as one line of Markdown."""
    parts = " ".join(text.replace("``", "`").split()).split("`")
    for k in range(0, len(parts), 2):  # Those outside code.
        escaped = re.sub(r"[*|]|(?<!\w)_", r"\\\g<0>", parts[k].replace("<", "&lt;"))
        parts[k] = re.sub(r"(?<![\w-])--?[a-z]+(-[a-z]+)*", r"`\g<0>`", escaped)
    return "`".join(parts)


def paragraphs(text: str) -> list[str]:
    return [prose(part) for part in text.split("\n\n") if part.strip()]


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def flag_row(option: click.Option) -> tuple[str, str, str]:
    """Read the declaration, since click's own help varies with its release and the terminal."""
    meaning, _, default = (option.help or "").partition("[default: ")
    meaning = prose(meaning)
    default = prose(default.removesuffix("]"))
    if option.required:
        default = "required"
    elif option.show_default and option.default is not None:
        default = codes([str(option.default)])
    spellings = [*option.opts, *option.secondary_opts]
    if isinstance(option.type, click.Choice):
        meaning += f" Choices: {codes(option.type.choices)}."
    elif not option.is_flag:
        # The site and GitHub have no common way to escape a bar in a table's code.
        value = (option.metavar or option.type.name.upper()).replace("|", " or ")
        spellings[-1] += f" {value}"
    return codes(spellings), default, meaning


def commands_page() -> Iterator[str]:
    context = click.Context(cli)
    commands = {name: cli.get_command(context, name) for name in cli.list_commands(context)}
    takers = defaultdict(list)
    for name, command in commands.items():
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                takers[flag_row(option)].append(name)
    balancers = next(names for row, names in takers.items() if row[0] == "`--method`")
    common = {row: names for row, names in takers.items() if names[1:] and names != balancers}

    yield "# Commands and flags"
    yield (
        "`python -m hicbalance` is the same program, `--version` prints its version, and every "
        "command has `--help`. See also the [rules and exit codes](rules.md)."
    )
    for name, command in commands.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        yield f"## {name}"
        yield f"```text\nhicbalance {name} {usage}\n```"
        yield from paragraphs(inspect.cleandoc(command.help))
        if own := [row for row, names in takers.items() if names == [name]]:
            yield table(FLAG_COLUMNS, own)
        more = ["the [balancing flags](#balancing-flags)"] * (name in balancers)
        if any(name in names for names in common.values()):
            more.append("its [common flags](#common-flags)")
        if more:
            yield f"It also takes {' and '.join(more)}."
    yield "## Balancing flags"
    yield f"These belong to {codes(balancers)}."
    yield table(FLAG_COLUMNS, [row for row, names in takers.items() if names == balancers])
    yield "## Common flags"
    rows = [(*row, ", ".join(names)) for row, names in common.items()]
    yield table((*FLAG_COLUMNS, "Commands"), rows)


def call(name: str, function: Any) -> str:
    """Return the signature without its types, which differ between releases of NumPy."""
    words = []
    # Unwrapped, it lacks the options, which stand once.
    for parameter in inspect.signature(inspect.unwrap(function)).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(w[0] == "*" for w in words):
            words.append("*")
        word = str(parameter.replace(annotation=parameter.empty))
        words.append(re.sub(r"<class '(\w+)'>", r"\1", word))
    return f"`{name}({', '.join(words[words[:1] == ['self'] :])})`"


def docstring(thing: Any) -> tuple[str, list[str]]:
    """Return the prose of a docstring in NumPy's style, and the entries of its lists."""
    whole = inspect.getdoc(inspect.unwrap(thing)) or ""
    text, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", whole, flags=re.M)
    items = []
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title not in LISTS:
            text += f" {body}"
            continue
        for head, meaning in re.findall(r"^(\S.*)((?:\n +.*)+)", body, flags=re.M):
            names, _, kind = head.partition(" : ")
            if title not in LISTS[:2]:
                items.append(f"{title} `{names}`: {prose(meaning)}")
                continue
            choices = re.findall(r'"([\w-]+)"', kind)
            listed = f" Choices: {codes(choices)}." * bool(choices)
            items.append(f"{codes(names.split(', '))}: {prose(meaning)}{listed}")
    return prose(text), items


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def brief(functions: dict[str, Any]) -> str:
    """Give small functions a row each."""
    rows = []
    for name, function in functions.items():
        text, items = docstring(function)
        rows.append((call(name, function), "<br>".join([text, *items])))
    return table(("Call", "Does"), rows)


def entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    text, items = docstring(thing)
    if not inspect.isclass(thing):
        yield from (call(name, thing), text, bullets(items))
        return
    members = {key: value for key, value in vars(thing).items() if not key.startswith("_")}
    items += [f"`{k}`: {docstring(v)[0]}" for k, v in members.items() if isinstance(v, property)]
    yield from (text, bullets(items))
    if methods := {key: value for key, value in members.items() if inspect.isfunction(value)}:
        yield brief(methods)


def functions_page() -> Iterator[str]:
    public = {name: getattr(hicbalance, name) for name in hicbalance.__all__ if name[0] != "_"}
    classes = {name: thing for name, thing in public.items() if inspect.isclass(thing)}
    errors = {name: thing for name, thing in classes.items() if issubclass(thing, Exception)}

    yield "# Functions"
    yield "[In Python](python.md) shows them at work. Names that begin with `_` are private."
    yield "## Options"
    yield (
        "`**options` stands for these keywords. They mean what the "
        "[flags](commands.md#balancing-flags) do, and `client` is a Dask client to use in place "
        "of `scheduler`."
    )
    yield codes(f"{name}={item.default!r}" for name, item in OPTIONS.items())
    yield "## hicbalance"
    for name in sorted(public.keys() - classes.keys(), key=str.lower):
        yield from entry(name, public[name])
    yield "## Results"
    for name in sorted(classes.keys() - errors.keys(), reverse=True):
        yield from entry(name, public[name])
    yield "## Errors and warnings"
    rows = [
        (codes([name]), codes(base.__name__ for base in error.__bases__), prose(error.__doc__))
        for name, error in errors.items()
    ]
    yield table(("Class", "Is a", "Meaning"), rows)
    for module in (hicbalance.plot, hicbalance.poset):
        yield f"## {module.__name__}"
        things = {name: getattr(module, name) for name in module.__all__}
        yield brief({name: thing for name, thing in things.items() if not inspect.isclass(thing)})
        for name in filter(lambda name: inspect.isclass(things[name]), things):
            yield from entry(name, things[name])


def pages() -> dict[Path, str]:
    parts = {"commands.md": commands_page(), "functions.md": functions_page()}
    return {
        DOCS / name: "\n\n".join([NOTICE, *filter(None, page)]) + "\n"
        for name, page in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")

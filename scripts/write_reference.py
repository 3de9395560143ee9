"""Write the manual's pages of commands and functions from their declarations.

python scripts/write_reference.py
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import click

import hicbalance
from hicbalance._balance.help_groups import HelpGroup
from hicbalance._balance.options import Options, declared
from hicbalance._cli.command import GroupedFlag, Subcommand
from hicbalance._cli.main import ALIASES, COMMAND_GROUPS, COMMANDS, cli
from hicbalance._jobs.request import Resources

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by scripts/write_reference.py. Edit the declarations, and run it again. -->"
FLAG_COLUMNS = ("Flag", "Default", "Meaning")

# These sections of a docstring become lists. All others are prose.
SECTIONS_OF_NAMES = ("Parameters", "Attributes")
SECTIONS_OF_TYPES = ("Returns", "Raises", "Warns")
# In NumPy's style, a section's title is underlined, and an entry's text is indented below its head.
SECTION_TITLE = re.compile(r"^(\w[\w ]*)\n-{3,}\n", flags=re.M)
SECTION_ENTRY = re.compile(r"^(\S.*)((?:\n +.*)+)", flags=re.M)
# Markdown would take these characters for emphasis, or for the border of a table's cell.
MARKUP = re.compile(r"[*|]|(?<!\w)_")
FLAG = re.compile(r"(?<![\w-])--?[a-z]+(-[a-z]+)*")


def prose(text: str) -> str:
    """Return a help text or docstring as one line of Markdown, with its flags set as code."""
    line = " ".join(text.replace("``", "`").split())
    parts = line.split("`")
    # Every second part stands between backticks, and stays as it is.
    for index in range(0, len(parts), 2):
        part = parts[index].replace("<", "&lt;")
        part = MARKUP.sub(r"\\\g<0>", part)
        parts[index] = FLAG.sub(r"`\g<0>`", part)
    return "`".join(parts)


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---" for _ in titles]
    lines = [f"| {' | '.join(row)} |" for row in (titles, rule, *rows)]
    return "\n".join(lines)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def as_code(*names: str) -> str:
    return ", ".join(f"`{name}`" for name in names)


def link_to(heading: str) -> str:
    anchor = heading.lower().replace(",", "").replace(" ", "-")
    return f"[{heading}](#{anchor})"


class FlagEntry(NamedTuple):
    """A flag as the page shows it. Commands whose entries are equal share the flag."""

    group: HelpGroup
    spellings: str
    default: str
    meaning: str

    @property
    def row(self) -> list[str]:
        return [self.spellings, self.default, self.meaning]


def flag_entry(flag: GroupedFlag) -> FlagEntry:
    """Describe a flag from its declaration, since click's help varies with click's release."""
    meaning, _, default_in_words = flag.help.partition("[default: ")
    if flag.required:
        default = "required"
    elif flag.show_default and flag.default is not None:
        default = as_code(flag.default)
    else:
        default = prose(default_in_words.removesuffix("]"))
    spellings = [*flag.opts, *flag.secondary_opts]
    if not flag.is_flag:
        value = flag.metavar if flag.metavar else flag.type.name.upper()
        # The site and GitHub have no common way to escape a bar in code within a table.
        spellings[-1] += " " + value.replace("|", " or ")
    return FlagEntry(flag.group, as_code(*spellings), default, prose(meaning))


def flag_entries(command: Subcommand) -> list[FlagEntry]:
    """Return a command's flags in the order of its help."""
    entries = []
    for group in HelpGroup:
        entries += [flag_entry(flag) for flag in command.flags_in(group)]
    return entries


def commands_page() -> Iterator[str]:
    context = click.Context(cli)
    commands = {name: cli.get_command(context, name) for name in COMMANDS if name not in ALIASES}
    commands_by_flag = defaultdict(list)
    for name, command in commands.items():
        for entry in flag_entries(command):
            commands_by_flag[entry].append(name)
    shared = {entry: names for entry, names in commands_by_flag.items() if len(names) > 1}

    yield "# Commands and flags"
    yield (
        "`python -m hicbalance` is the same program, `--version` prints its version, and every "
        "command has `--help`. See also the [rules and exit codes](rules.md)."
    )
    for title, summaries in COMMAND_GROUPS.items():
        rows = [(link_to(name), prose(summary)) for name, summary in summaries.items()]
        yield table((title, "What for"), rows)
    for name in COMMANDS:
        yield f"## {name}"
        if name in ALIASES:
            yield f"This is another name for {link_to(ALIASES[name])}."
        else:
            yield from command_section(commands[name], shared)
    yield from shared_flags_section(shared)


def command_section(command: Subcommand, shared: Mapping[FlagEntry, list[str]]) -> Iterator[str]:
    usage = " ".join(command.collect_usage_pieces(click.Context(command)))
    yield f"```text\nhicbalance {command.name} {usage}\n```"
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        yield prose(paragraph)
    examples = "\n".join(f"# {purpose}\n{line}" for purpose, line in command.examples)
    yield f"```sh\n{examples}\n```"

    entries = flag_entries(command)
    own_rows = [entry.row for entry in entries if entry not in shared]
    if own_rows:
        yield table(FLAG_COLUMNS, own_rows)
    titles = dict.fromkeys(entry.group.value for entry in entries if entry in shared)
    yield f"Its [shared flags](#shared-flags) are under {'; '.join(map(link_to, titles))}."


def shared_flags_section(shared: Mapping[FlagEntry, list[str]]) -> Iterator[str]:
    (method,) = [entry for entry in shared if entry.spellings.startswith("`--method ")]
    balancers = shared[method]
    yield "## Shared flags"
    yield f'"All that balance" stands for {as_code(*balancers)}.'
    for group in HelpGroup:
        rows = []
        for entry, names in shared.items():
            if entry.group is group:
                rows.append([*entry.row, name_commands(names, balancers)])
        if rows:
            yield f"### {group.value}"
            yield table((*FLAG_COLUMNS, "Commands"), rows)


def name_commands(names: Sequence[str], balancers: Sequence[str]) -> str:
    if not set(balancers) <= set(names):
        return ", ".join(names)
    others = [name for name in names if name not in balancers]
    return ", ".join(["All that balance", *others])


def signature(name: str, function: Any) -> str:
    """Return the signature without its types, which differ between releases of NumPy."""
    # The unwrapped function has `**options` in place of each option. The page lists them once.
    parameters = inspect.signature(inspect.unwrap(function)).parameters.values()
    words = []
    for parameter in parameters:
        if parameter.name == "self":
            continue
        has_star = any(word.startswith("*") for word in words)
        if parameter.kind is parameter.KEYWORD_ONLY and not has_star:
            words.append("*")
        untyped = str(parameter.replace(annotation=parameter.empty))
        # A default that is a class, such as float, is shown by its name.
        words.append(re.sub(r"<class '(\w+)'>", r"\1", untyped))
    return as_code(f"{name}({', '.join(words)})")


class Docstring(NamedTuple):
    """A docstring as Markdown: its prose, and the entries of its lists."""

    text: str
    items: list[str]


def read_docstring(thing: Any) -> Docstring:
    whole = inspect.getdoc(inspect.unwrap(thing))
    if not whole:
        return Docstring("", [])
    text, *sections = SECTION_TITLE.split(whole)
    titles = sections[::2]
    bodies = sections[1::2]
    items = []
    for title, body in zip(titles, bodies, strict=True):
        if title in SECTIONS_OF_NAMES:
            items += [parameter_item(*entry) for entry in SECTION_ENTRY.findall(body)]
        elif title in SECTIONS_OF_TYPES:
            items += [type_item(title, *entry) for entry in SECTION_ENTRY.findall(body)]
        else:
            text += f" {body}"
    return Docstring(prose(text), items)


def parameter_item(head: str, meaning: str) -> str:
    names, _, kind = head.partition(" : ")
    item = f"{as_code(*names.split(', '))}: {prose(meaning)}"
    choices = re.findall(r'"([\w-]+)"', kind)
    if choices:
        item += f" Choices: {as_code(*choices)}."
    return item


def type_item(title: str, head: str, meaning: str) -> str:
    name, _, _ = head.partition(" : ")
    return f"{title} {as_code(name)}: {prose(meaning)}"


def function_table(functions: Mapping[str, Any]) -> str:
    """Describe small functions in one row each."""
    rows = []
    for name, function in functions.items():
        text, items = read_docstring(function)
        rows.append((signature(name, function), "<br>".join([text, *items])))
    return table(("Call", "Does"), rows)


def function_section(name: str, function: Any) -> Iterator[str]:
    text, items = read_docstring(function)
    yield f"### {name}"
    yield signature(name, function)
    yield text
    yield bullets(items)


def class_section(name: str, cls: type) -> Iterator[str]:
    text, items = read_docstring(cls)
    methods = {}
    for member_name, member in vars(cls).items():
        if member_name.startswith("_"):
            continue
        if isinstance(member, property):
            items.append(f"{as_code(member_name)}: {read_docstring(member).text}")
        elif inspect.isfunction(member):
            methods[member_name] = member
    yield f"### {name}"
    yield text
    yield bullets(items)
    if methods:
        yield function_table(methods)


class PublicNames(NamedTuple):
    functions: dict[str, Any]
    classes: dict[str, type]
    errors: dict[str, type]


def public_names(module: ModuleType) -> PublicNames:
    public = PublicNames({}, {}, {})
    for name in module.__all__:
        if name.startswith("_"):
            continue
        thing = getattr(module, name)
        if not inspect.isclass(thing):
            public.functions[name] = thing
        elif issubclass(thing, Exception):
            public.errors[name] = thing
        else:
            public.classes[name] = thing
    return public


def error_table(errors: Mapping[str, type]) -> str:
    rows = []
    for name, error in errors.items():
        bases = [base.__name__ for base in error.__bases__]
        rows.append((as_code(name), as_code(*bases), prose(error.__doc__)))
    return table(("Class", "Is a", "Meaning"), rows)


def functions_page() -> Iterator[str]:
    yield "# Functions"
    yield "[In Python](python.md) shows them at work. Names that begin with `_` are private."
    yield "## Options"
    yield (
        "`**options` stands for these keywords. They mean what the "
        "[flags](commands.md#shared-flags) do, and `client` is a Dask client to use in place "
        "of `scheduler`."
    )
    options = declared(Options, Resources)
    yield as_code(*(f"{name}={item.default!r}" for name, item in options.items()))

    public = public_names(hicbalance)
    yield "## hicbalance"
    for name in sorted(public.functions, key=str.lower):
        yield from function_section(name, public.functions[name])
    yield "## Results"
    # In reverse order, Result comes before Reason.
    for name in sorted(public.classes, reverse=True):
        yield from class_section(name, public.classes[name])
    yield "## Errors and warnings"
    yield error_table(public.errors)

    for module in (hicbalance.plot, hicbalance.poset):
        public = public_names(module)
        yield f"## {module.__name__}"
        yield function_table(public.functions)
        for name, cls in public.classes.items():
            yield from class_section(name, cls)


def page_text(blocks: Iterable[str]) -> str:
    filled = [block for block in blocks if block]
    return "\n\n".join([NOTICE, *filled]) + "\n"


def pages() -> dict[Path, str]:
    return {
        DOCS / "commands.md": page_text(commands_page()),
        DOCS / "functions.md": page_text(functions_page()),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")

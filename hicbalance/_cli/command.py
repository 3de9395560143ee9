"""A command whose help has examples, and lists its flags in titled groups."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli.help_text import write_definitions, write_description, write_wrapped

# All groups of flags have a first column of this width, so that they line up.
FLAG_COLUMN_CHARACTERS = 24

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Example(NamedTuple):
    purpose: str
    command_line: str


class GroupedFlag(click.Option):
    """An option that knows under which title the help lists it."""

    def __init__(self, *arguments: Any, group: HelpGroup, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.group = group


def add_flag(*spellings: str, group: HelpGroup, **settings: Any) -> Decorator:
    """Declare a flag as `click.option` does, and the group in which the help lists it."""
    return click.option(*spellings, cls=GroupedFlag, group=group, **settings)


# Every command takes this flag. `main.run` looks for it, wherever an error has arisen.
debug_flag = add_flag(
    "--debug", group=HelpGroup.MESSAGES, is_flag=True, help="Show the traceback of an error."
)


class Subcommand(click.Command):
    """One of the program's commands."""

    def __init__(self, *arguments: Any, examples: Sequence[Example], **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.examples = examples

    def flags_in(self, group: HelpGroup) -> list[GroupedFlag]:
        """Return the flags that the help lists in this group, in the order of their decorators."""
        flags = [flag for flag in self.params if isinstance(flag, GroupedFlag)]
        return [flag for flag in flags if flag.group is group and not flag.hidden]

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_usage(ctx, formatter)
        write_description(formatter, str(self.help))
        self._format_examples(formatter)
        self.format_options(ctx, formatter)

    def _format_examples(self, formatter: click.HelpFormatter) -> None:
        formatter.write("\nExamples:\n")
        for example in self.examples:
            write_wrapped(formatter, example.purpose, "  # ", "  # ")
            # The command is never wrapped, so that it can be copied.
            formatter.write(f"  {example.command_line}\n")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for group in HelpGroup:
            records = [flag.get_help_record(ctx) for flag in self.flags_in(group)]
            entries = [record for record in records if record]
            if group is HelpGroup.MESSAGES:
                entries.append(("-h, --help", "Show this help and exit."))
            if entries:
                write_definitions(formatter, group.value, entries, FLAG_COLUMN_CHARACTERS)


def subcommand(name: str, *examples: Example) -> Callable[[Callable[..., Any]], Subcommand]:
    """Make a function a command. Its docstring is the description in the help."""
    return click.command(name, cls=Subcommand, examples=examples)

"""The program that holds the commands, and what they share.

`--plugin`, which every command that reads a scenario has.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Annotated, Any, Protocol, TypeVar

import typer
from typer import Option
from typer.core import TyperGroup

import simmodel

_HELP = "Load the workloads of a Python file or module."


def _load(context: typer.Context, plugins: list[str] | None) -> None:
    if plugins and not context.resilient_parsing:  # as it is while the shell completes a word
        from ..spec.plugins import load_plugin

        for plugin in plugins:
            load_plugin(plugin)


def _declaring(
    plugin: Annotated[
        list[str] | None,
        typer.Option("--plugin", metavar="FILE|MODULE", callback=_load, help=_HELP),
    ] = None,
) -> None:
    """Typer's one stable way to make an option is from a function's signature."""


class WithPlugins(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        holder = typer.Typer(add_completion=False)
        holder.command()(_declaring)
        (option,) = typer.main.get_command(holder).params
        option.expose_value = False
        for command in self.commands.values():
            if any(each.name in ("scenario", "scenarios", "study") for each in command.params):
                command.params.append(option)


app = typer.Typer(
    cls=WithPlugins,
    help="Predict the time, traffic, memory and cost of parallel training, and run it to check.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _Record(Protocol):
    def to_json(self) -> str: ...


R = TypeVar("R", bound=_Record)


def terminal() -> ModuleType:
    from ..views import results

    return results


def emit(record: R, as_json: bool, show: Callable[[R], None]) -> None:
    from ..spec.host import speaks

    if not speaks():
        return
    if as_json:
        print(record.to_json())
    else:
        show(record)


def call(name: str, *scenarios: str | None, settings: list[str] | None, **given: Any) -> Any:
    """The function of that name, with `--set` parsed and a progress bar."""
    from ..spec.studies import parse_overrides
    from ..views.console import progress_bar

    overrides = parse_overrides(settings or ())
    with progress_bar() as progress:
        return getattr(simmodel, name)(*scenarios, overrides=overrides, progress=progress, **given)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"simmodel {metadata.version('simmodel')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass

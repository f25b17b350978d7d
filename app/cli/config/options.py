"""The options of every command that runs an agent, and the agent that they describe."""

import json
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from turnlog.cli.common import database, warn, warn_of_repeat
from turnlog.cli.config import layers
from turnlog.cli.config.layers import Settings
from turnlog.events.errors import InputError

if TYPE_CHECKING:
    from turnlog.agent import Agent
    from turnlog.core.tools.tool import Tool

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _option(names: str, metavar: str, text: str, kind: Any = str, **more: Any) -> Any:
    return click.option(*names.split(), metavar=metavar, help=text, type=kind, **more)


def _repeated(names: str, metavar: str, text: str, **more: Any) -> Any:
    return _option(names, metavar, f"{text} Repeatable.", multiple=True, **more)


def _params(context: object, option: object, pairs: Sequence[str]) -> dict[str, Any] | None:
    params = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise InputError("--param takes KEY=JSON, as in top_p=0.9")
        if key in params:
            warn_of_repeat(f"--param {key}")
        try:
            params[key] = json.loads(value)
        except (ValueError, RecursionError):
            # A shell has usually eaten the quotes around a word.
            if not re.fullmatch(r"[A-Za-z][\w .:/-]*", value) or value in ("True", "False", "None"):
                raise InputError(f"the value of --param {key} is not JSON") from None
            params[key] = value
    return params or None


def _headers(context: object, option: object, lines: Sequence[str]) -> dict[str, str] | None:
    pairs = [line.partition(":") for line in lines]
    if not all(name.strip() and colon for name, colon, _ in pairs):
        raise InputError("--header takes 'NAME: VALUE'")
    headers = {}
    for name, _, value in pairs:
        if name.strip() in headers:
            warn_of_repeat(f"--header {name.strip()}")
        headers[name.strip()] = value.strip()
    return headers or None


_TRANSPORTS = click.Choice(["auto", "litellm", "direct"], case_sensitive=False)
_OPTIONS = (
    _option("--model -m", "NAME", "As litellm names it, such as anthropic/claude-sonnet-4-5."),
    _repeated("--fallback fallbacks", "NAME", "A model to try when the one before fails."),
    _option("--api-base", "URL", "The server, also for fallbacks of the same provider."),
    _repeated("--key-env", "NAME", "A variable that holds a key; several are rotated."),
    _repeated("--header headers", "'NAME: VALUE'", "Sent, and never logged.", callback=_headers),
    _option("--transport", "NAME", "auto, litellm or direct. Default: auto.", _TRANSPORTS),
    _option("--context-window", "TOKENS", "Default: the model's own.", int),
    _option("--system", "TEXT", "Begins the system prompt."),
    _option("--thinking", "LEVEL", "The reasoning effort, such as low, high or off."),
    _option("--temperature", "NUMBER", "The sampling temperature.", float),
    _option("--max-tokens", "N", "The longest reply.", int),
    _repeated("--param params", "KEY=JSON", "Another model parameter.", callback=_params),
    _option("--output-schema", "FILE", "A JSON Schema that the answer must fit."),
    _option("--workspace", "DIR", "Where the tools work. Default: the current folder."),
    _repeated("--tools", "FILE.py", "Its @tool functions; or builtin (the default), or none."),
    click.option("--yes", "-y", is_flag=True, default=None, help="Approve every tool call."),
    _repeated("--tag tags", "TAG", "Labels the run."),
    _option("--max-turns", "N", "Replies in one run. Default: 200.", int),
    _option("--max-cost", "USD", "Make no call once a run has spent this much.", float),
    _option("--max-retries", "N", "For each model call. Default: 3.", int),
    _option("--retry-delay", "SECONDS", "Before the first retry; it doubles. Default: 1.", float),
    _option("--max-repeats", "N", "Of one tool call with one result. Default: 20.", int),
    _option("--timeout", "SECONDS", "For a whole run.", float),
    _option("--idle-timeout", "SECONDS", "For a model's silence. Default: 300.", float),
    _option("--tool-timeout", "SECONDS", "For a tool that has no limit of its own.", float),
    click.option(
        "--verbose",
        "-v",
        count=True,
        expose_value=False,
        callback=lambda context, option, count: _log_to_stderr(count),
        help="Print diagnostics; -vv prints more.",
    ),
)


def agent_options(function: _Function) -> _Function:
    """The function takes them as `**options`, to pass on to `settings_for`."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def has_model(options: Mapping[str, Any]) -> bool:
    chosen = given(options)
    return bool(chosen.get("model") or layers.load(chosen).settings.get("model"))


def given(options: Mapping[str, Any]) -> Settings:
    return {key: value for key, value in options.items() if value is not None and value != ()}


def settings_for(
    db: str | None, options: Mapping[str, Any], logged: Settings | None = None
) -> Settings:
    """The command line's options, over those of a run that goes on, over turnlog.toml's."""
    chosen = given(options)
    files = layers.load({**(logged or {}), **chosen})
    settings = layers.overlay(layers.overlay(files.settings, logged or {}), chosen)
    if not settings.get("model"):
        advice = "give --model, such as anthropic/claude-sonnet-4-5, or set model in turnlog.toml"
        raise InputError(f"no model: {files.warning if 'model' in files.withheld else advice}")
    if files.withheld:
        warn(files.warning)
    return {"workspace": ".", **settings, "db": database(db, files)}


def agent_from(settings: Settings, **keywords: Any) -> "Agent":
    """`keywords` go to Agent as they are, such as `channel` and `approver`."""
    from turnlog.agent import Agent

    ready = dict(settings)
    if "tools" not in keywords:
        ready["tools"] = tools_for(settings)
    if file := settings.get("output_schema"):
        ready["output_schema"] = _schema(Path(file))
    ready["headers"] = {name: _expanded(text) for name, text in ready.get("headers", {}).items()}
    return Agent(**{**ready, **keywords})


def tools_for(settings: Settings) -> "list[Tool]":
    from turnlog.core.tools.builtin.toolset import builtin_tools
    from turnlog.core.tools.functions.loading import load_tools

    tools = []
    for name in dict.fromkeys(settings.get("tools", ["builtin"])):
        if name == "builtin":
            tools += builtin_tools(settings["workspace"] or ".")
        elif name != "none":
            with redirect_stdout(sys.stderr):
                tools += load_tools(Path(name))
    return tools


def _schema(file: Path) -> dict[str, Any]:
    from turnlog.cli.config.settings_file import read_text

    text = read_text(file)
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the output schema {file} is not JSON: {error}") from None
    if not isinstance(schema, dict):
        raise InputError(f"the output schema {file} must be a JSON object")
    return schema


def _expanded(text: str) -> str:
    try:
        return re.sub(r"\$\{(\w+)\}", lambda found: os.environ[found[1]], text)
    except KeyError as error:
        raise InputError(f"a header needs the variable {error.args[0]}, which is not set") from None


def _log_to_stderr(verbosity: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("turnlog")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel((logging.WARNING, logging.INFO, logging.DEBUG)[min(verbosity, 2)])

"""The tools that the command line offers unless it is given others."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from turnlog.core.tools.bash import bash
from turnlog.core.tools.edit import edit, write
from turnlog.core.tools.function import as_tool
from turnlog.core.tools.read import read
from turnlog.core.tools.seam import Tool
from turnlog.core.tools.search import find, grep, ls
from turnlog.events.errors import InputError


def builtin_tools(workspace: Path, *, read_also: Sequence[Path] = ()) -> list[Tool]:
    """`read_also` names folders outside the workspace that `read` alone may reach."""
    if not workspace.is_dir():
        raise InputError(f"the workspace {workspace} is not a folder")
    root = workspace.resolve()
    return [
        as_tool(partial(read, root, tuple(folder.resolve() for folder in read_also))),
        *(as_tool(partial(each, root)) for each in (ls, grep, find, write, edit, bash)),
    ]

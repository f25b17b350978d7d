"""The tools in a user's Python file."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from turnlog.core.tools.functions.function import as_tool, is_tool
from turnlog.core.tools.functions.parameters import underlying
from turnlog.core.tools.functions.results import describe
from turnlog.core.tools.tool import Tool
from turnlog.events.errors import InputError


def load_tools(path: Path) -> list[Tool]:
    """Runs the file and returns the `@tool` functions that it defines or imports, in order."""
    marked = {id(each): each for each in vars(_run(path)).values() if is_tool(each)}
    if not marked:
        raise InputError(f"tools file {path} has no @tool function")
    tools: dict[str, Tool] = {}
    for each in marked.values():
        code = getattr(underlying(each), "__code__", None)
        place = f"{code.co_filename}, line {code.co_firstlineno}" if code else path
        try:
            tool = as_tool(each)
        except InputError as error:
            raise InputError(f"tools file {place}: {error}") from error
        if tools.setdefault(tool.spec.name, tool) is not tool:
            raise InputError(f"tools file {place}: a second tool is named {tool.spec.name!r}")
    return list(tools.values())


def _run(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"tools file {path}: {error.strerror}") from error
    file = path.resolve()
    # Not the file's own name, which could displace a real module, as email.py would.
    module = ModuleType(f"turnlog_tools_{hashlib.sha256(bytes(file)).hexdigest()[:8]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # last, so that no sibling shadows turnlog's own imports
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        sys.modules.pop(module.__name__, None)
        problem = " ".join(describe(error).split())
        lines = [
            line
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == str(file)
        ]
        if isinstance(error, SyntaxError) and not lines:
            problem, lines = f"{type(error).__name__}: {error.msg}", [error.lineno or 1]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"tools file {place}: {problem}") from error
    return module

import pytest

from support.tool_calls import call
from turnlog.core.tools.builtin.toolset import builtin_tools


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def use(workspace):
    tools = builtin_tools(workspace)
    by_name = {tool.spec.name: tool for tool in tools}

    def use(name, progress=lambda text: None, **arguments):
        return call(by_name[name], arguments, progress)

    return use

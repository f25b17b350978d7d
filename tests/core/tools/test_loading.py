import sys

import pytest

from support.tool_calls import call
from turnlog.core.tools.functions.loading import load_tools
from turnlog.events.errors import InputError

IMPORT = "from turnlog.core.tools.functions.function import tool\n"


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
async def test_marked_functions_load_with_their_siblings(tmp_path, encoding, newline):
    (tmp_path / "sibling_prices.py").write_text("PRICE = 3")
    source = f"""from __future__ import annotations
{IMPORT}
import dataclasses, sibling_prices
@dataclasses.dataclass
class Order:
    count: int
def helper(): ...
@tool
def cost(order: Order): return order.count * sibling_prices.PRICE
alias = cost
"""
    (tmp_path / "email.py").write_text(source, encoding, newline=newline)
    [cost] = load_tools(tmp_path / "email.py")
    assert (await call(cost, {"order": {"count": 2}})).text == "6"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "No such file"),
        ("x = 1", "no @tool"),
        ("\ndef (", "line 2: SyntaxError"),
        ("\n\nimport not_installed", "line 3: ModuleNotFoundError"),
        ("raise SystemExit('a\\nb')", "line 1: SystemExit: a b"),
        (IMPORT + "@tool\ndef f(x: 'Nope'): ...", "line 2: tool 'f': parameter 'x'"),
        (IMPORT + "@tool\ndef f(): ...\n@tool(name='f')\ndef g(): ...", "line 4: a second"),
    ],
)
def test_a_bad_file_is_one_line(tmp_path, source, message):
    if source:
        (tmp_path / "t.py").write_text(source)
    with pytest.raises(InputError, match=message) as caught:
        load_tools(tmp_path / "t.py")
    assert "\n" not in str(caught.value)

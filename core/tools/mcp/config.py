"""How to reach an MCP server."""

from typing import Annotated

import msgspec

from turnlog.events.errors import InputError

_Seconds = Annotated[float, msgspec.Meta(gt=0)]


class McpServer(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """An `[mcp.NAME]` table. In its texts, `${VAR}` stands for an environment variable."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    approval: bool = True
    idempotent: bool | tuple[str, ...] = False  # all of its tools, or those named
    timeout: _Seconds = 300
    start_timeout: _Seconds = 60

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise InputError("an MCP server needs either `command` or `url`")
        if self.url and (self.args or self.env or self.cwd):
            raise InputError("`args`, `env` and `cwd` go with `command`, not with `url`")
        if self.command and self.headers:
            raise InputError("`headers` goes with `url`, not with `command`")

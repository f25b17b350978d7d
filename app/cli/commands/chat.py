"""chat: runs in a loop at the terminal."""

from typing import Any

from turnlog.cli.commands.base import command
from turnlog.cli.config.options import agent_options, new_session, session_option, settings_for
from turnlog.cli.hints import Hints
from turnlog.events.errors import InputError


@command("chat")
@session_option
@agent_options
def chat_(session: str | None, db: str | None, as_json: bool, **options: Any) -> int:
    """Talk with an agent at the terminal.

    Ctrl-C aborts the run under way, and Ctrl-D leaves. /help lists the rest.
    """
    from turnlog.cli.terminal.conversation import Conversation

    if as_json:
        raise InputError("chat prints no JSON; use `turnlog run --json` or `turnlog log --json`")
    name = new_session() if session is None else session
    settings = settings_for(db, options)
    return Conversation(settings, name, Hints.of(db, options, settings)).hold()

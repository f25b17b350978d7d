import io

from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from support.cli import turnlog
from support.server import Call, Error, Hold, Reply, Usage
from support.terminal import Terminal
from turnlog.cli.terminal import markdown


def test_a_conversation(provider, workspace, logged):
    (workspace / "turnlog.toml").write_text(
        '[models."openai/test"]\ninput = 10\noutput = 10\ncontext_window = 100000'
    )
    text = "Some **bold** List<int> \x1b]0;title\x07 &#x202e; words."
    server = provider(
        Reply(text, usage=Usage(24_990, 10)),
        Reply("Never finished", hold=Hold()),
        Error(400, {"error": {"message": "no such thing"}}),
        Call("bash", {"command": r"printf '\033]0;tool\007'"}),
        "All done.",
    )
    with Terminal("chat", "-s", "s", *server.model) as terminal:

        def say(keys):
            terminal.expect("\n>")
            terminal.type(keys)

        say("one\x1b\rline more\r")
        terminal.expect("Some bold List<int> ␛]0;title␇ \\u202e words.")
        terminal.expect("session $0.2500 · context 25% of 100,000")
        say("two\r")
        terminal.expect("Never finished")
        terminal.type("\x03")
        terminal.expect("Aborted.")
        say("three\r")
        terminal.expect("The run failed: bad_request")
        say("four\r")
        terminal.expect("[y/N]")
        assert terminal.echoes
        terminal.type("y\r")
        terminal.expect("└ ␛]0;tool␇")
        terminal.expect("All done.")
        terminal.expect("context")
        say("\x04")
        terminal.expect("turnlog chat --session s")
        assert terminal.exit_code() == 0
        assert terminal.echoes
    assert b"\x1b[1mbold" in terminal.raw
    assert b"\x1b]" not in terminal.raw
    assert [event.text for event in logged("input.added")][:2] == ["one\nline more", "two"]
    assert len(logged("run.aborted")) == 1


def test_without_a_terminal_each_line_is_a_prompt(provider, logged):
    server = provider("One.", "Two.", "They counted.", "Three.")
    done = turnlog("chat", "-s", "s", *server.model, stdin="1\n\n2\n/compact\n/new\n3\n/exit\n4\n")
    assert done.stdout == "One.\nTwo.\nThree.\n"
    assert [event.text for event in logged("input.added")] == ["1", "2"]
    assert logged("compaction.finished")


BLOCKS = [
    "# Title",
    "Two\nlines.",
    "```py\na\n\nb\n```",
    "1. one\n\n2. two\n   - inner",
    "| a | b |\n|---|---|\n| 1 | 2 |",
    "Under\n---",
    "> quoted",
]


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=4), st.integers(1, 12))
def test_streamed_markdown_reads_as_if_it_came_whole(blocks, step):
    def shown(parts):
        console = Console(file=io.StringIO(), width=40)
        for part in parts:
            console.print(markdown._markdown(part))
        return [line.strip() for line in console.file.getvalue().splitlines() if line.strip()]

    text, parts, rest = "\n\n".join(blocks), [], ""
    for at in range(0, len(text), step):
        finished, rest = markdown._split(rest + text[at : at + step])
        parts += [finished] if finished else []
    assert shown([*parts, rest]) == shown([text])

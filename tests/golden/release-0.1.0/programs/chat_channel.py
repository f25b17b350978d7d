"""An agent behind a chat channel. Here the channel is standard input, with a message a line.

    echo '{"room": "support", "id": "1", "text": "Hello"}' |
        python examples/chat_channel.py MODEL [API_BASE]

For a real service, call `agent.send` from its webhook, and post to its API in `replies_to`.
"""

import asyncio
import json
import sys

from turnlog import Agent, Callbacks, RunResult


def replies_to(room: str) -> Callbacks:
    def post(text: str) -> None:
        print(json.dumps({"room": room, "text": text}), flush=True)

    def own_up(result: RunResult) -> None:
        if result.error:
            post(f"Sorry, I could not answer ({result.error.cause}).")

    return {"on_block_reply": post, "on_result": own_up}


async def main(model: str, api_base: str | None = None) -> None:
    async with Agent(model, api_base=api_base, channel=replies_to) as agent:
        await agent.recover()  # whatever a crash left unanswered
        while line := await asyncio.to_thread(sys.stdin.readline):
            message = json.loads(line)
            # Once this returns, the message is on disk. One that comes twice is answered once.
            await agent.send(message["room"], message["text"], id=message["id"])


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))

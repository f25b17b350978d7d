from functools import cache, partial

from script import record_key, words
from wires import fragments, named

ANY_KEY = record_key(0, 0)  # stands in the cached events for a key, which is as long
LAST_KEY = record_key(99_999, 0)
PART = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}
RESPONSE = {"object": "response", "created_at": 1, "model": "bench", "tools": []}
RESPONSE |= {"parallel_tool_calls": True, "tool_choice": "auto"}

event = partial(named, sequence_number=1)


def message(count: int, key: str) -> dict:
    content = [PART | {"text": "".join(words(count))}]
    done = {"type": "message", "role": "assistant", "status": "completed", "content": content}
    return {"id": f"msg_{key}", **done}


def call(key: str) -> dict:
    done = {"type": "function_call", "status": "completed", "arguments": "".join(fragments(key))}
    return {"id": f"fc_{key}", "call_id": f"call_{key}", "name": "lookup", **done}


def bracketed(events: list[bytes], index: int, done: dict, **begun: object) -> list[bytes]:
    item = done | {"status": "in_progress", **begun}
    events[0] = event("response.output_item.added", output_index=index, item=item) + events[0]
    events[-1] += event("response.output_item.done", output_index=index, item=done)
    return events


@cache
def text(count: int) -> list[bytes]:
    done = message(count, ANY_KEY)
    [part] = done["content"]
    at = partial(event, item_id=done["id"], output_index=0, content_index=0)
    events = [at("response.output_text.delta", delta=word, logprobs=[]) for word in words(count)]
    events[0] = at("response.content_part.added", part=PART) + events[0]
    events[-1] += at("response.output_text.done", text=part["text"], logprobs=[])
    events[-1] += at("response.content_part.done", part=part)
    return bracketed(events, 0, done, content=[])


def deltas(count: int, key: str | None) -> list[bytes]:
    own = key or LAST_KEY
    events = [each.replace(ANY_KEY.encode(), own.encode()) for each in text(count)]
    begun = RESPONSE | {"id": f"resp_{own}", "status": "in_progress", "output": []}
    events[0] = event("response.created", response=begun) + events[0]
    if key:
        done = call(key)
        at = partial(event, item_id=done["id"], output_index=1)
        pieces = [at("response.function_call_arguments.delta", delta=p) for p in fragments(key)]
        pieces[-1] += at("response.function_call_arguments.done", arguments=done["arguments"])
        events += bracketed(pieces, 1, done, arguments="")
    return events


def ending(count: int, key: str | None) -> bytes:
    own = key or LAST_KEY
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": count,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 100 + count,
    }
    output = [message(count, own), *([call(key)] if key else [])]
    done = {"id": f"resp_{own}", "status": "completed", "output": output, "usage": usage}
    return event("response.completed", response=RESPONSE | done)

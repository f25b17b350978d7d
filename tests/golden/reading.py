"""All that a user can read in a log, as plain JSON values."""

import json

import msgspec

import turnlog

VIEWS = {
    "runs": "session, seq",
    "model_calls": "session, seq",
    "tool_calls": "session, seq, position",
    "imports": "session",
}


def read_all(db):
    with turnlog.open(db) as log:
        found = {"head": log.verify().head, "usage": log.usage().total}
        for view, key in VIEWS.items():
            found[view] = log.sql(f"SELECT * FROM {view} ORDER BY {key}")
        for name, status in sorted((row.session, row.status) for row in log.sessions()):
            events = [record.as_dict() for record in log.events(name)]
            calls = sum(event["type"] == "model.requested" for event in events)
            found |= {
                f"{name}: status": status,
                f"{name}: events": events,
                f"{name}: messages": log.messages(name),
                f"{name}: requests": [log.request(name, call) for call in range(1, calls + 1)],
            }
    return json.loads(msgspec.json.encode(found))

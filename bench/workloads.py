"""The workloads, by name."""

from typing import NamedTuple

from script import Script


class Workload(NamedTuple):
    about: str
    script: Script
    sessions: int = 1
    # "runs": the runs, after a warm-up. "start": from the process's start to the first delta.
    # "read": from the process's start to having the messages that W2 stored.
    timed: str = "runs"
    slow: bool = False


W2 = Script(turns=300, deltas=20)
W3 = Script(turns=4, deltas=100)

WORKLOADS = {
    "W1": Workload("50 tool turns of 200 deltas", Script(turns=50, deltas=200)),
    "W2": Workload("300 tool turns of 20 deltas", W2),
    "W3": Workload("100 sessions at once, 5 calls of 100 deltas", W3, sessions=100),
    "W4": Workload("process start to the first delta", Script(turns=0, deltas=20), timed="start"),
    "W5": Workload("process start to having W2's messages", W2, timed="read"),
    "W6": Workload(
        "200 sessions at 50 deltas a second", Script(turns=1, deltas=125, paced=True), sessions=200
    ),
    "W2x10": Workload("3,000 tool turns of 20 deltas", W2._replace(turns=3000), slow=True),
    "W3x10": Workload("1,000 sessions at once, as in W3", W3, sessions=1000, slow=True),
}

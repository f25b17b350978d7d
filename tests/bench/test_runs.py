"""The benchmark counts only runs that did the script's work. Nothing here depends on speed."""

import json
import subprocess
import sys

import pytest

from support.needs import ROOT

BENCH = ROOT / "bench"


@pytest.fixture(autouse=True)
def bench_modules(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)


def test_a_run_is_reported_and_drawn(tmp_path):
    results, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    options = ["--workloads", "W1", "--contenders", "floor", "turnlog", "--repeats", "1"]
    subprocess.run([sys.executable, BENCH / "run.py", *options, "--json", results], check=True)
    subprocess.run([sys.executable, BENCH / "chart.py", results, chart], check=True)

    protocols = json.loads(results.read_text())["protocols"]
    assert list(protocols) == ["chat", "anthropic", "responses", "gemini"]
    for measured in protocols.values():
        assert f">{measured['medians']['W1']['floor']['cpu']:.2f} s<" in chart.read_text()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"answer": "w00000 "}, "answer"),
        ({"deltas": 19}, "deltas seen"),
        ({"calls": 2}, "model calls"),
        ({"problems": ["call 1 has a wrong message"]}, "history"),
    ],
)
def test_a_run_that_strays_from_the_script_fails(fault, cause):
    from measure import FailedRun, check_runs
    from workloads import WORKLOADS

    workload = WORKLOADS["W4"]
    seen = {"answer": workload.script.answer, "deltas": 20, "calls": 1, "problems": []}
    check_runs(workload, [seen], {"1": seen})
    with pytest.raises(FailedRun, match=cause):
        check_runs(workload, [seen | fault], {"1": seen | fault})


def test_a_shortened_history_is_noticed():
    from history import problem_in
    from script import TOOL, Script, lookup

    script, key = Script(turns=1, deltas=5), "00001-00000"
    function = {"name": "lookup", "arguments": json.dumps({"key": key})}
    call = {"id": f"call_{key}", "function": function}
    prompt = {"role": "user", "content": script.prompt(1)}
    reply = {"role": "assistant", "content": script.remark, "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": call["id"], "content": lookup(key)}

    def problem(*messages):
        body = json.dumps({"messages": messages, "tools": [TOOL]}).encode()
        return problem_in(body, script, session=1, turn=1)

    assert problem(prompt, reply, result) is None
    assert "2 messages" in problem(prompt, reply)
    assert "wrong message" in problem(prompt, reply, result | {"content": lookup(key)[:100]})
    assert "wrong message" in problem(prompt, reply | {"content": "w00000 "}, result)
    assert "wrong message" in problem(prompt, reply | {"tool_calls": []}, result)


def test_a_target_is_met_missed_or_not_run():
    from targets import judge

    first, second, *_ = judge({"W1": {"turnlog": {"ratio": 2.4}}}, {})
    assert (first["target"]["met"], first["aim"]["met"]) == (True, False)
    assert (second["value"], second["target"]["met"]) == (None, None)

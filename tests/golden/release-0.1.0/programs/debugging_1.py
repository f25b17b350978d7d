import turnlog

with turnlog.open() as log:
    for failure in log.explain("demo").failures:
        print(failure.seq, failure.cause, failure.action)
        print(log.show("demo", at=failure.seq).partial)
        print(log.request("demo", failure.call)["messages"][-1])
    assert log.check_replay("demo").identical

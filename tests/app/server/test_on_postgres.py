from contextlib import ExitStack

import pytest

import turnlog
from support.postgres import Cluster, administer
from support.server import ScriptedServer, until_sync
from support.serving import Served, path, take_until

CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
VIEWS = ("", "/page", "/events/5", "/outline", "/context", "/explain", "/verify", "/requests/1")


@pytest.mark.needs("cluster")
def test_it_rides_out_a_restart_on_a_few_connections(tmp_path):
    with (
        Cluster() as cluster,
        ScriptedServer(lambda body: "An answer.") as provider,
        Served(cluster.url, "--tools", "none", provider=provider, cwd=tmp_path) as served,
        ExitStack() as stack,
    ):
        streams = [stack.enter_context(served.follow(f"s{n}")) for n in range(30)]
        for n in range(30):
            assert served.send(f"s{n}", "hello").status == 202
        seen, *_ = [take_until(stream, "run.completed") for stream in streams]
        for rest in VIEWS:
            served.get(path("s0", rest))
        assert administer(CONNECTIONS, cluster.url)[0][0] <= 13

        cluster.crash()
        for _ in range(3):
            assert served.ask("GET", "/api/sessions").status == 503
            assert served.ask("GET", path("s0", "/events")).status == 503
            assert served.send("s0", "again", id="again").status == 503
        cluster.start()
        until_sync(lambda: served.send("s0", "again", id="again").status == 202)
        seen += take_until(streams[0], "run.completed")
        with turnlog.open(cluster.url) as log:
            assert seen == [record.as_dict() for record in log.events("s0")]
        until_sync(lambda: served.ask("GET", path("s0", "/verify")).status == 200)
        assert served.get("/api/usage?by=model")["total"]["calls"] == 31

import json

from support.needs import shared_file
from turnlog.core.models.classify import classify


def test_every_reply_of_the_sample_gets_its_cause():
    sample = json.loads(shared_file("data/provider-errors.json").read_text(encoding="utf-8"))
    causes = {}
    for reply in sample:
        body = reply["body"] if isinstance(reply["body"], str) else json.dumps(reply["body"])
        causes[reply["id"]] = classify(reply["status"], body).cause
    assert causes == {reply["id"]: reply["class"] for reply in sample}

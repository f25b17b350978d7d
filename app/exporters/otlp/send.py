"""Spans to a file or to an OTLP/HTTP endpoint, in batches."""

import logging
from base64 import b64decode
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from logging.handlers import BufferingHandler
from typing import IO
from urllib.parse import urlsplit

import msgspec
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from turnlog.events.errors import InputError, TurnlogError
from turnlog.exporters.otlp.spans import Spans
from turnlog.exporters.selection import Selection
from turnlog.projections.transcript.steps import Transcript
from turnlog.store import read

BATCH_SPANS = 512
BATCH_CHARACTERS = 500_000  # the Collector's file receiver takes lines of up to 1 MiB
Batch = list[ReadableSpan]


def write(selection: Selection, stream: IO[bytes]) -> int:
    """Writes protobuf to a file that is named .pb, and otherwise JSON."""
    is_protobuf = (selection.output or "").lower().removesuffix(".gz").endswith(".pb")
    (_write_protobuf if is_protobuf else _write_json)(_batches(selection), stream)
    return len(selection.sessions)


def _batches(selection: Selection) -> Iterator[Batch]:
    db, sessions = selection.db, selection.sessions
    spans = Spans(selection.rollup, version("turnlog"), content=selection.content)
    batch: Batch = []
    size = 0
    for session in sessions:
        transcript = Transcript(read.records(db, session, deltas=False), session.forked_at)
        for span in spans.of(session.name, transcript):
            batch.append(span)
            size += sum(len(str(value)) + 80 for value in (span.attributes or {}).values())
            if len(batch) == BATCH_SPANS or size > BATCH_CHARACTERS:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _write_protobuf(spans: Iterable[Batch], stream: IO[bytes]) -> None:
    """Protobuf reads messages that follow each other as one."""
    for batch in spans:
        stream.write(encode_spans(batch).SerializeToString())


def _write_json(spans: Iterable[Batch], stream: IO[bytes]) -> None:
    """OTLP's JSON is protobuf's, but with enums as numbers and ids in hex."""
    from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]

    for batch in spans:
        request = MessageToDict(encode_spans(batch), use_integers_for_enums=True)
        for resource in request["resourceSpans"]:
            for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                for name in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                    span[name] = b64decode(span[name]).hex()
        stream.write(msgspec.json.encode(request) + b"\n")


def send(selection: Selection, endpoint: str) -> str:
    """Gives the endpoint's name, without any credentials that its URL holds."""
    try:
        url = urlsplit(endpoint)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError("an endpoint is a URL like http://localhost:4318")
    url = url if url.path.strip("/") else url._replace(path="/v1/traces")
    name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    # The exporter tells why it failed only to its logger.
    logger, complaints = logging.getLogger(OTLPSpanExporter.__module__), BufferingHandler(1000)
    logger.addHandler(complaints)
    exporter, sent = OTLPSpanExporter(url.geturl()), 0
    try:
        for batch in _batches(selection):
            complaints.flush()
            if exporter.export(batch) != SpanExportResult.SUCCESS:
                reason = complaints.buffer[0].getMessage() if complaints.buffer else "no answer"
                reason = reason.replace(url.query, "…") if url.query else reason
                raise TurnlogError(f"{name} took {sent:,} spans, then failed: {reason}")
            sent += len(batch)
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]
        logger.removeHandler(complaints)
    return name

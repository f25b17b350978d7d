"""What the runner asks of a model."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from turnlog.events import ModelFailed, ModelResponded
from turnlog.events.deltas import Piece

Sent = TypeVar("Sent", contravariant=True)  # a `Body` for the direct transport, else a `Request`


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Where a request goes and with what credentials. None of it is logged as it stands."""

    api_base: str | None = field(default=None, repr=False)
    key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class Transport(Protocol[Sent]):
    """Makes one call. It never retries, never edits the history and keeps no deadline."""

    async def prepare(self) -> None:
        """Does slow one-time work, such as imports, before any call's clock starts."""

    def stream(
        self, request: Sent, endpoint: Endpoint
    ) -> AsyncGenerator[list[Piece] | ModelResponded | ModelFailed]:
        """Yields the pieces of each network read, never an empty list, then exactly one ending.

        A provider's or network's fault is a ModelFailed, not an exception. Closing or cancelling
        the generator closes the socket. The runner adds the seal and the price to either ending,
        and the partial output to a failure.
        """

    async def close(self) -> None: ...

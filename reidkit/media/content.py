"""Identifying a recording by its content, independently of its path."""

import hashlib
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

TRAILING_PACKET_COUNT = 2
"""The last packets of a file that is still being written may be incomplete."""


@dataclass(frozen=True)
class Content:
    size: int = 0
    version: str = ""
    """The file's size and times. While those stay the same, it need not be read to be recognised."""
    sha256: str = ""
    """Of the whole file. Empty for results that were stored in format 1."""
    head: str = ""
    """A hash of the first packet, which a file keeps as it grows."""
    packets: int = 0
    digest: str = ""
    """A hash of the first `packets` packets. Unlike the first bytes, these survive a rewrite of the header."""

    def is_start_of(self, packets: Iterable[Any]) -> bool:
        packet_hash = PacketHash()
        for packet in islice(packets, self.packets + TRAILING_PACKET_COUNT):
            packet_hash.add(packet)
        return packet_hash.to_content(self.size, self.version, self.sha256) == self


class PacketHash:
    def __init__(self) -> None:
        self._digest, self._head, self._packet_count = hashlib.sha256(), "", 0
        self._trailing_packets: deque[Any] = deque()

    def add(self, packet: Any) -> None:
        """`packet` is any bytes-like object."""
        self._head = self._head or hashlib.sha256(packet).hexdigest()[:16]
        self._trailing_packets.append(packet)
        if len(self._trailing_packets) > TRAILING_PACKET_COUNT:
            self._digest.update(self._trailing_packets.popleft())
            self._packet_count += 1

    def to_content(self, size: int, version: str, sha256: str) -> Content:
        return Content(size, version, sha256, self._head, self._packet_count, self._digest.hexdigest())

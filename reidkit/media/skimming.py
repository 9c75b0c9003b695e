"""Decoding a video's keyframes, and the frames between them only on request."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import av

MAX_GROUP_PACKETS = 3000
"""A longer group of pictures is always decoded, so that it need not be buffered."""


class SkippedFrame(NamedTuple):
    """A placeholder for a frame that was not decoded, so that the others keep their indices and times."""

    pts: int | None
    dts: int | None
    duration: int | None


SkimmedFrame = av.VideoFrame | SkippedFrame


def skim_packets(
    codec: av.VideoCodecContext,
    packets: Iterable[av.Packet],
    should_decode: Callable[[av.VideoFrame | None, int], bool],
    min_frame_spacing: float,
    last_position: int | None,
) -> Iterator[SkimmedFrame]:
    """The frames in order, up to and including the keyframe at `last_position`.

    `should_decode` is called with each keyframe and its index, and returns whether to decode the group before it.
    Keyframes fewer than `min_frame_spacing` frames apart are skipped.
    """
    group: list[av.Packet] = []
    first_frame, packet_index, packets = None, 0, iter(packets)
    for packet_index, packet in enumerate(packets):
        is_last = last_position is not None and packet.pos == last_position
        if packet.is_keyframe and (len(group) >= min_frame_spacing or first_frame is None or is_last):
            if first_frame is None:  # the decoder may still hold earlier frames
                yield from _decode_packets(codec, group)
                group = []
            next_keyframe = next(iter(list(_decode_packets(codec, [packet]))), None)
            is_requested = next_keyframe is None or should_decode(next_keyframe, packet_index)
            yield from _iterate_group_frames(codec, group, first_frame, is_requested)
            group, first_frame = [], next_keyframe
            if is_last:  # frames that are presented before it belong to this group
                group = [packet, *islice(packets, 16)]
                yield from _list_leading_frames(group)
                yield from [next_keyframe] if next_keyframe else []
                return
        group.append(packet)
        if len(group) > MAX_GROUP_PACKETS:
            yield from _decode_packets(codec, group, flush=False)
            group, first_frame = [], None
    yield from _iterate_group_frames(codec, group, first_frame, should_decode(None, packet_index + 1))


def _iterate_group_frames(
    codec: av.VideoCodecContext, group: list[av.Packet], first_frame: av.VideoFrame | None, is_requested: bool
) -> Iterator[SkimmedFrame]:
    leading_frames = _list_leading_frames(group) if first_frame else []
    yield from leading_frames
    if is_requested or not first_frame:
        first_pts = first_frame.pts if first_frame and leading_frames else None
        yield from (
            item
            for item in _decode_packets(codec, group)
            if first_pts is None or item.pts is None or item.pts >= first_pts
        )
    else:
        yield first_frame
        yield from _create_placeholders(group)[len(leading_frames) + 1 :]


def _create_placeholders(packets: list[av.Packet]) -> list[SkippedFrame]:
    presented_packets = [packet for packet in packets if not packet.is_discard]
    timestamps = (
        sorted(packet.pts or 0 for packet in presented_packets)
        if all(item.pts is not None for item in presented_packets)
        else [None] * len(presented_packets)
    )
    return [
        SkippedFrame(pts, packet.dts, packet.duration)
        for pts, packet in zip(timestamps, presented_packets, strict=True)
    ]


def _list_leading_frames(group: list[av.Packet]) -> list[SkippedFrame]:
    """In an open GOP, some frames follow the keyframe in the file and are presented before it."""
    keyframe_pts = group[0].pts
    return [
        frame
        for frame in _create_placeholders(group[:17])
        if keyframe_pts is not None and frame.pts is not None and frame.pts < keyframe_pts
    ]


def _decode_packets(
    codec: av.VideoCodecContext, packets: list[av.Packet], flush: bool = True
) -> Iterator[av.VideoFrame]:
    for packet in [*packets, *[None] * flush]:
        with suppress(av.FFmpegError):
            yield from codec.decode(packet)
    if flush:
        codec.flush_buffers()

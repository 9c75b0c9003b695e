import pickle

import av
import numpy as np
import pytest
from footage import write_video

from reidkit.media.recorder import Recorder, StreamTemplate, read_clip_start
from reidkit.media.video import Video


@pytest.mark.parametrize("b_frame_count", [0, 2])
@pytest.mark.parametrize("name", ["camera.ts", "camera.mp4"])
def test_pickled_clip_keeps_every_frame_and_its_start(tmp_path, name, b_frame_count):
    images = (np.full((64, 96, 3), 8 * index, np.uint8) for index in range(30))
    options = {"x264-params": f"bframes={b_frame_count}:b-adapt=0:scenecut=0"}
    recorder = Recorder()
    with av.open(str(write_video(tmp_path / name, images, options=options))) as container:
        template = StreamTemplate(stream := container.streams.video[0])
        for packet in container.demux(stream):
            if packet.size:
                decode_time = 100 + float((packet.dts - stream.start_time) * packet.time_base)
                recorder.add(template, decode_time, float((packet.pts - packet.dts) * packet.time_base), packet)
    pickle.loads(pickle.dumps(recorder.cut_clip(101.5, 200))).write(path := tmp_path / "clip.mp4")

    frames = list(Video(path))
    assert read_clip_start(path) == pytest.approx(101)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(20) / 10, abs=1e-3)
    assert [frame.to_rgb()[0, 0, 0] for frame in frames] == pytest.approx(8 * np.arange(10, 30), abs=3)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert recorder.cut_clip(0, 50) is None

"""Other forms of a lookup task, for lookup.py. Each is a task directory of its own."""

import csv
import math
import shutil
from collections import defaultdict

from scoring import read_csv
from speed_inputs import H264, run_ffmpeg

from reidkit.datasets.layouts import open_dataset
from reidkit.media.video import Video

DOWNSCALE_FACTOR = 0.625
CROWD_SIZE = 3000
FILTERS = {
    "mirrored": "hflip",
    "tinted": "colorchannelmixer=rr=1.15:bb=0.75",
    "darker": "lutrgb=" + ":".join(f"{colour}='153*pow(val/255,1.3)'" for colour in "rgb"),
    "smaller": f"scale=iw*{DOWNSCALE_FACTOR}:ih*{DOWNSCALE_FACTOR}:flags=area",
}


def read_truth(task):
    """Rows of frame (from 1), person, x, y, width, height."""
    return [
        (int(row["frame"]), row["person"], *(float(row[key]) for key in "xywh")) for row in read_csv(task / "truth.csv")
    ]


def create_harder_forms(task, directory):
    """Yields labels and tasks. The video filters do not change the galleries."""
    galleries, truth, (video, width, *_) = _list_galleries(task), read_truth(task), _probe_video(task)
    transformed_truth = {
        "mirrored": [(frame, person, width - x - w, y, w, h) for frame, person, x, y, w, h in truth],
        "smaller": [(*row[:2], *(value * DOWNSCALE_FACTOR for value in row[2:])) for row in truth],
    }
    for label, filters in FILTERS.items():
        form = _write_task(directory / label, galleries, transformed_truth.get(label, truth))
        run_ffmpeg("-i", video, "-vf", filters, *H264.split(), "-crf", 18, form / "videos" / video.name)
        yield label, form

    all_people = {name: photos for gallery in galleries for name, photos in gallery.items()}
    present = {row[1] for row in truth}
    gallery_variants = {
        "one photo each": [{name: photos[:1] for name, photos in gallery.items()} for gallery in galleries],
        "a gallery of one": [{name: photos} for name, photos in all_people.items() if name in present],
        "nobody enrolled present": [{name: photos for name, photos in all_people.items() if name not in present}],
    }
    for label, variant_galleries in gallery_variants.items():
        form = _write_task(directory / label, variant_galleries, truth)
        shutil.copy(video, form / "videos")
        yield label, form


def create_crowded_form(task, directory, data_sets):
    """The task with CROWD_SIZE other people in each gallery, from re-identification data sets, with two photos each."""
    crowd = defaultdict(list)
    for index, dataset in enumerate(map(open_dataset, data_sets)):
        for sample in dataset.train + dataset.query:
            crowd[f"other-{index}-{sample.person}"].append(sample.path)
    crowd = {name: [paths[0], paths[-1]] for name, paths in list(crowd.items())[:CROWD_SIZE] if len(paths) > 1}
    form = _write_task(directory, [crowd | gallery for gallery in _list_galleries(task)], read_truth(task))
    shutil.copy(_probe_video(task)[0], form / "videos")
    return f"{task.name}, {len(crowd):,} people added", form


def create_long_1080p(task, directory):
    """The clip at 1920x1080 and 25 frames/s, played forwards and backwards in turn until a minute has passed."""
    video, width, height, rate, frames = _probe_video(task)
    pass_count, x, y = 2 * math.ceil(30 * rate / frames), 1920 / width, 1080 / height
    boxes = defaultdict(list)
    for frame, person, left, top, w, h in read_truth(task):
        boxes[frame - 1].append((person, left * x, top * y, w * x, h * y))
    count = int(pass_count * frames * 25 / rate)
    source_frames = [round(index * rate / 25) % (2 * frames) for index in range(count)]
    truth = [
        (index, *box)
        for index, source_frame in enumerate(source_frames, 1)
        for box in boxes[min(source_frame, 2 * frames - 1 - source_frame)]
    ]
    form = _write_task(directory, _list_galleries(task), truth)
    ping_pong_loop = (
        f"split[a][b];[b]reverse[c];[a][c]concat,loop={pass_count // 2 - 1}:{2 * frames},setpts=N/{rate}/TB"
    )
    filters = f"{ping_pong_loop},framerate=25:scene=100,scale=1920:1080,setsar=1"
    run_ffmpeg("-i", video, "-filter_complex", filters, *H264.split(), form / "videos" / video.name)
    return form


def _probe_video(task):
    (path,) = (task / "videos").iterdir()
    with Video(path) as video:
        frames = sum(1 for _ in video)
        return path, video.width, video.height, video.fps, frames


def _list_galleries(task):
    return [
        {person.name: sorted(person.iterdir()) for person in sorted(gallery.iterdir())}
        for gallery in sorted(task.glob("gallery-*"))
    ]


def _write_task(form, galleries, truth):
    (form / "videos").mkdir(parents=True)
    for number, gallery in enumerate(galleries):
        for name, photos in gallery.items():
            (person := form / f"gallery-{number}" / name).mkdir(parents=True)
            for photo in photos:
                shutil.copy(photo, person)
    with (form / "truth.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("frame", "person", *"xywh"), *truth])
    return form

"""Inputs for speed.py and app.py, made from one clip and kept between runs. Needs the ffmpeg program."""

import functools
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

import reidkit
from reidkit.files import ASSETS, compute_sha256
from reidkit.matching.matcher import UNKNOWN, Match
from reidkit.media.photo import is_photo, read_photo
from reidkit.media.video import Video
from reidkit.runs.refresh import refresh_store
from reidkit.store.directory import claim_run
from reidkit.store.store import Store
from reidkit.store.tracks import NO_PATH
from reidkit.tracking.track import Track

# Like a camera's encoder: no B-frames, and a keyframe every two seconds.
H264 = "-c:v libx264 -preset veryfast -bf 0 -g 50 -crf 23 -pix_fmt yuv420p"
H265 = "-c:v libx265 -preset ultrafast -x265-params log-level=error:bframes=0:keyint=50 -crf 26 -pix_fmt yuv420p"
WIDE = "scale=-2:{0},pad={1}:{0}:-1:-1:gray,setsar=1,framerate=25:scene=100"
# Three parts of the clip laid over each other. People are darker than the ground, so they all show.
# Everyone then has doubles in view, so expect no names.
CROWD = (
    "format=gbrp,split=3[a][b][c];[b]trim=5,setpts=PTS-STARTPTS[d];[c]trim=10,setpts=PTS-STARTPTS[e];"
    "[a][d]blend=all_mode=darken[f];[f][e]blend=all_mode=darken:shortest=1"
)
SHAPES = {
    "plain": (60, "null", H264),
    "1080p": (12, WIDE.format(1080, 1920), H264),
    "4k": (5, WIDE.format(2160, 3840), H264),
    "h265": (12, WIDE.format(1080, 1920), H265),
    "crowd": (22, CROWD, H264),
}


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def cache_on_disk(suffix=""):
    """The method writes to the path that it is given, the first time only; callers get the path."""

    def decorate(make):
        @functools.wraps(make)
        def get_path(self, *arguments):
            path = self.directory / ("-".join(map(str, [make.__name__, *arguments])) + suffix)
            if not path.exists():
                shutil.rmtree(partial := path.with_name(f"partial-{path.name}"), ignore_errors=True)
                make(self, partial, *arguments)
                partial.rename(path)
            return path

        return get_path

    return decorate


class Inputs:
    def __init__(self, directory, clip, gallery):
        self.directory, self.clip, self.gallery = directory / compute_sha256(clip)[:8], clip, gallery
        self.directory.mkdir(parents=True, exist_ok=True)
        self.photos = sorted(filter(is_photo, gallery.rglob("*")))
        self.models = compute_sha256(ASSETS / "embedder.onnx")[:8]

    @cache_on_disk(".mp4")
    def make_variant(self, path, shape):
        seconds, filters, codec = SHAPES[shape]
        run_ffmpeg("-t", seconds, "-i", self.clip, "-an", "-filter_complex", filters, *codec.split(), path)

    @cache_on_disk(".mp4")
    def make_video(self, path, shape, seconds):
        run_ffmpeg("-stream_loop", -1, "-i", self.make_variant(shape), "-t", seconds, "-c", "copy", path)

    @cache_on_disk()
    def make_short_files(self, path, count):
        path.mkdir()
        for number in range(count):
            shutil.copy(self.make_video("plain", 2), path / f"{number:03}.mp4")

    @cache_on_disk(".mp4")
    def make_empty_video(self, path):
        """Five minutes of noisy background with one person standing still, then 4 s of the clip."""
        frames = [frame.to_rgb() for frame in Video(self.make_variant("plain")) if frame.index % 10 == 0]
        scene = Image.fromarray(np.median(frames, axis=0).astype(np.uint8))
        person = Image.fromarray(read_photo(self.photos[-1])).resize((scene.height // 14, scene.height // 6))
        scene.paste(person, (scene.width // 4, scene.height // 2))
        scene.save(still := self.directory / "still.png")
        noisy = SHAPES["1080p"][1] + ",format=yuv420p,noise=c0s=5:allf=t"
        run_ffmpeg(
            "-loop", 1, "-i", still, "-t", 6, "-vf", noisy, *H264.split(), quiet_path := self.directory / "quiet.mp4"
        )
        parts = [quiet_path] * 50 + [self.make_video("1080p", 4)]
        (listing := self.directory / "parts.txt").write_text("".join(f"file {part.name}\n" for part in parts))
        run_ffmpeg("-f", "concat", "-i", listing, "-c", "copy", path)

    @cache_on_disk()
    def make_gallery(self, path, count):
        """Ten photos each, every one different."""
        random, photos = np.random.default_rng(0), [read_photo(photo) for photo in self.photos]
        for number in range(count):
            if number % 10 == 0:
                (directory := path / f"person-{number // 10:04}").mkdir(parents=True)
                photo = photos[random.integers(len(photos))] * random.uniform(0.5, 1.5, 3) if number else photos[0]
            varied = (photo + random.normal(0, 4, photo.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(varied).resize((64, 128)).save(directory / f"{number % 10}.jpg")

    @cache_on_disk()
    def make_run(self, path, tracks, videos, linked, _models):
        """A store of synthetic tracks on eight cameras, all of whose videos are the clip. Each person has four.

        One track in 200 is a noisy copy of an enrolled person's, and one in ten is named as one of 100 people.
        """
        reference_run = reidkit.match(self.clip, self.gallery, self.directory / "real", keep_unknown=True)
        with Store(reference_run.folder) as store:
            settings, (source,) = store.get_settings(), reference_run.sources.values()
            model = settings.model_fingerprint
            sample_tracks = [store.tracks.get(sighting.id, model) for sighting in reference_run.sightings]
        random, size, tracks_per_video = np.random.default_rng(0), len(sample_tracks[0].vector), tracks // videos
        appearances = random.standard_normal((tracks // 4, size), np.float32) / size**0.5
        appearances[::200] = [sample_tracks[n % len(sample_tracks)].vector for n in range(len(appearances[::200]))]
        crops = [replace(crop, jpeg=crop.jpeg if linked else b"") for crop in sample_tracks[0].crops[:1]]
        with claim_run(Path(path), "match") as store:
            with store.transaction():
                store.put_settings(**vars(settings))
                store.names.put_people({f"person-{n}": [crops[0].jpeg] for n in range(100)})
                for index, person_index in enumerate(random.permutation(tracks) // 4):
                    video, number = divmod(index, tracks_per_video)
                    if number == 0:
                        start = datetime(2025, 3, 1) + timedelta(seconds=3 * tracks_per_video * (video // 8))
                        source = replace(
                            source, id=0, name=f"{video:05}.mp4", camera=f"camera-{video % 8}", start=start
                        )
                        store.sources.put(
                            source := replace(source, duration=3 * tracks_per_video, track_count=tracks_per_video)
                        )
                    vector = appearances[person_index] + 0.4 * random.standard_normal(size, np.float32) / size**0.5
                    track = Track(
                        number, 3.0 * number, 3.0 * number + 9, vector / np.linalg.norm(vector), 4, crops, NO_PATH
                    )
                    match = (
                        UNKNOWN
                        if index % 10
                        else Match("named", f"person-{person_index % 100}", 0.9, 1 / (index + 200))
                    )
                    store.tracks.put(
                        source,
                        replace(track, path=sample_tracks[0].path[:20]) if index < tracks_per_video else track,
                        model,
                        match,
                    )
            if linked:
                refresh_store(store)

"""Random sequences of commands on one run, checked against a simple model after every step.

The commands are the public functions. Only the extraction is replaced: it returns tracks that were extracted once, with
a marker in each crop, by which the model recognizes a track and finds its crops in any file.
"""

import shutil
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from pathlib import Path
from random import Random

import pytest
from footage import DEMO_GALLERY, write_demo_excerpt
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from live_rig import require_program
from mqtt_rig import Broker
from synthetic_run import find_files_containing

import reidkit
from reidkit.errors import UsageError
from reidkit.gallery.layout import list_gallery
from reidkit.ingest.extraction import ExtractionJob
from reidkit.live.maintenance import open_run
from reidkit.reports import pack
from reidkit.reports.footage import NoFootageError
from reidkit.reports.outputs import write_outputs
from reidkit.runs.decisions import OverlapError, merge_identities, split_track
from reidkit.runtime import models
from reidkit.store.store import Store

COMMAND_WEIGHTS = {
    "review": 8,
    "merge": 4,
    "split": 3,
    "undo": 3,
    "export": 5,
    "enrol_track": 2,
    "rename": 3,
    "erase_track": 3,
    "erase_person": 3,
    "move": 2,
    "rerun": 3,
    "rerun_with_cut_tracks": 1,
}
PERSON_COUNT, MAX_KILL_POINT = 4, 12
MIN_HEIGHTS = [40, 41, 42]
"""Each selects a variant of the extraction: unchanged, renumbered, and with the first tracks cut in two."""


class Killed(BaseException):
    pass


def get_marker(key):
    return f"<track {key}>".ljust(18).encode() * 3


def mark_crop(crop, key, variant):
    """Decoders ignore what follows the image. The padding aligns the marker with the groups of base64."""
    return replace(crop, jpeg=crop.jpeg + b" " * (-len(crop.jpeg) % 3 + 3 * variant) + get_marker(key))


def cut_track(track):
    middle = len(track.path) // 2
    paths = [track.path[:middle], track.path[middle:]] if middle > 1 else [track.path]
    return [replace(track, start=path[0, 1], end=path[-1, 1], path=path) for path in paths]


@pytest.fixture
def fast_commands(monkeypatch):
    extractions, execute = {}, ExtractionJob.execute

    def execute_once(job, *arguments):
        if (size := job.file.size) not in extractions:
            extractions[size] = len(extractions), execute(job, *arguments)
        (video_index, (summary, tracks)), variant = extractions[size], MIN_HEIGHTS.index(job.options.min_height)
        tracks = [
            replace(
                track,
                crops=tuple(mark_crop(crop, f"{video_index}-{track.number}", variant) for crop in track.crops[:2]),
            )
            for track in tracks
        ]
        tracks = [tracks, tracks[::-1], [*(part for track in tracks[:3] for part in cut_track(track)), *tracks[3:]]][
            variant
        ]
        summary = replace(summary, content=replace(summary.content, version=job.file.version))
        return summary, [replace(track, number=number) for number, track in enumerate(tracks, 1)]

    def skip_clip(*_):
        raise NoFootageError("this test encodes no clips")

    monkeypatch.setattr(ExtractionJob, "execute", execute_once)
    monkeypatch.setattr(models, "_open_on_cpu", cache(models._open_on_cpu))
    monkeypatch.setattr(pack.Excerpt, "from_sighting", skip_clip)


@contextmanager
def kill_at(directory, kill_point):
    """Leave `directory` exactly as it is at the `kill_point`th commit or file operation, as SIGKILL would."""
    counter, snapshot = count(), directory.with_name("snapshot")

    def pass_point():
        if next(counter) == kill_point:
            shutil.copytree(directory, snapshot)
            raise Killed

    def wrap(function):
        def call(path, *arguments, **keywords):
            if path.is_relative_to(directory) and path.exists():
                pass_point()
            return function(path, *arguments, **keywords)

        return call

    @contextmanager
    def transaction(store, write=True, original=Store.transaction):
        with original(store, write):
            yield
            if write:
                pass_point()

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("unlink", "rename", "replace"):
            patch.setattr(Path, name, wrap(getattr(Path, name)))
        patch.setattr(Store, "transaction", transaction)
        yield
    if snapshot.exists():
        shutil.rmtree(directory)
        snapshot.rename(directory)


@contextmanager
def allow_unknown_name():
    """A person of the model may be in neither the gallery nor the run."""
    try:
        yield
    except UsageError as error:
        if "nobody called" not in str(error):
            raise


@dataclass
class Decisions:
    """By track id and person, where a person is the list of their names, latest last."""

    verdicts: dict[int, dict[int, str]] = field(default_factory=dict)
    merges: list[set[int]] = field(default_factory=list)
    splits: set[frozenset[int]] = field(default_factory=set)

    def review(self, track_id, person, verdict):
        verdicts = self.verdicts.get(track_id, {})
        self.verdicts[track_id] = {
            name_index: value for name_index, value in verdicts.items() if "rejected" in (value, verdict)
        } | {person: verdict}

    def list_same_person(self, track_id):
        confirmed = [
            (key, name_index)
            for key, verdicts in self.verdicts.items()
            for name_index, value in verdicts.items()
            if value == "confirmed"
        ]
        groups = self.merges + [
            {key for key, name_index in confirmed if name_index == person} for _, person in confirmed
        ]
        track_ids = {track_id}
        for _ in groups:
            track_ids.update(*(group for group in groups if group & track_ids))
        return track_ids

    def join(self, track_id):
        track_ids = self.list_same_person(track_id)
        self.splits = {pair for pair in self.splits if not pair <= track_ids}

    def remove_track(self, track_id):
        self.verdicts.pop(track_id, None)
        self.merges = [group - {track_id} for group in self.merges]
        self.splits = {pair for pair in self.splits if track_id not in pair}


class RunMachine(RuleBasedStateMachine):
    def __init__(self, footage, broker):
        super().__init__()
        self.stack, self.broker, self.numbers = ExitStack(), broker, count(1)
        temporary = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.footage, self.root = shutil.copytree(footage, temporary / "footage"), temporary / "root"
        self.run, self.gallery = self.root / "run", self.root / "people"
        self.names = [[self.create_name()] for _ in range(PERSON_COUNT)]
        for (name,), directory in zip(self.names[:3], sorted(DEMO_GALLERY.iterdir()), strict=False):
            shutil.copytree(directory, self.gallery / name)
        shutil.copytree(DEMO_GALLERY / "red-and-navy", self.gallery / "permanent")
        self.url = f"{broker.url}/{temporary.name}"
        self.decisions, self.undo_state, self.erased, self.erased_keys = Decisions(), None, [], set()

    def teardown(self):
        self.stack.close()

    def create_name(self):
        return f"person-{next(self.numbers):03}-x"

    def read_tracks(self):
        """By id, the sighting and the key of each track that has crops."""
        with Store(self.run) as store:
            crops = {sighting: store.tracks.get_crops(sighting.id, 1) for sighting in store.sightings.iterate_all()}
        return {
            candidate.id: (candidate, crop.jpeg[-18:].decode().strip(" <>").split()[1])
            for candidate in crops
            for crop in crops[candidate]
        }

    def choose_track(self):
        return self.random.choice(list(self.read_tracks().values()))[0]

    def choose_kill_point(self):
        return self.random.choice([None, self.random.randrange(MAX_KILL_POINT)])

    def match(self, kill_point=None, **options):
        tracks, self.undo_state = self.read_tracks() if self.run.exists() else {}, None
        with kill_at(self.root, kill_point):
            reidkit.match(self.footage, self.gallery, self.run, workers=1, **options)
        if kill_point is not None:
            reidkit.match(self.footage, self.gallery, self.run, workers=1, **options)
        new_tracks = self.read_tracks()
        if self.keep_unknown:
            assert {key for _, key in new_tracks.values()} >= {key for _, key in tracks.values()} - self.erased_keys
        return tracks, new_tracks

    @initialize(
        keep_unknown=st.sampled_from([True, True, False]),
        variant=st.sampled_from(MIN_HEIGHTS[:2]),
        seed=st.integers(min_value=1),
    )
    def create_run(self, keep_unknown, variant, seed):
        self.keep_unknown, self.random = keep_unknown, Random(f"{seed} {keep_unknown} {variant}")
        self.match(keep_unknown=keep_unknown, min_height=variant, start_time="2025-03-01 12:00", mqtt=self.url)

    @rule()
    def run_command(self):
        """One weighted rule, since Hypothesis disables most rules in each of the few examples that CI can afford."""
        (command,) = self.random.choices(list(COMMAND_WEIGHTS), list(COMMAND_WEIGHTS.values()))
        note(command)
        if len(self.read_tracks()) > 1:
            getattr(self, command)()

    def rerun(self):
        """Tracks keep their ids, and omitted options keep their values."""
        tracks, new_tracks = self.match(
            self.choose_kill_point(), min_height=self.random.choice([None, *MIN_HEIGHTS[:2]])
        )
        assert all(tracks[key][1] == new_tracks[key][1] for key in tracks.keys() & new_tracks.keys())
        assert all(sighting.start_epoch for sighting, _ in new_tracks.values())

    def rerun_with_cut_tracks(self):
        """Both parts inherit a track's reviews. Joining them again restores the tracks, under either part's id."""
        if not self.keep_unknown:
            return
        tracks, cut_tracks = self.match(min_height=MIN_HEIGHTS[2])
        reviews = {key: self.get_expected_reviews(track_id) for track_id, (_, key) in tracks.items()}
        assert all(self.read_reviews(track_id) == reviews[key] for track_id, (_, key) in cut_tracks.items())
        new_ids = {key: track_id for track_id, (_, key) in self.match(min_height=MIN_HEIGHTS[0])[1].items()}
        ids, old = {track_id: new_ids[key] for track_id, (_, key) in tracks.items()}, self.decisions
        self.decisions = Decisions(
            {ids[track_id]: verdicts for track_id, verdicts in old.verdicts.items()},
            [{ids[track_id] for track_id in group} for group in old.merges],
            {frozenset(ids[track_id] for track_id in pair) for pair in old.splits},
        )

    @contextmanager
    def decide(self, track_ids):
        """A refused decision changes nothing, and an accepted one moves only tracks that have decisions."""
        tracks, decisions = self.read_tracks(), deepcopy(self.decisions)
        try:
            yield
        except UsageError:
            assert self.read_tracks() == tracks
            return
        self.undo_state = tracks, decisions
        decided_ids = set(track_ids).union(decisions.verdicts, *decisions.merges, *decisions.splits)
        assert all(track == tracks[key] for key, track in self.read_tracks().items() if key not in decided_ids)

    def review(self):
        person, verdict = self.random.randrange(PERSON_COUNT), self.random.choice(["confirmed", "rejected"])
        sighting = self.choose_track()
        with self.decide([sighting.id]):
            keyword = {"confirmed": "is_", "rejected": "not_"}[verdict]
            reidkit.review(self.run, sighting.reference, **{keyword: self.names[person][-1]})
            self.decisions.review(sighting.id, person, verdict)
            self.decisions.join(sighting.id)

    def merge(self):
        identities = [self.choose_track().identity or 0 for _ in range(2)]
        track_ids = {key for key, (sighting, _) in self.read_tracks().items() if sighting.identity in identities}
        with self.decide(track_ids), open_run(self.run) as store:
            try:
                merge_identities(store, *identities)
            except OverlapError:
                merge_identities(store, *identities, allow_overlap=True)
            self.decisions.merges.append(track_ids)
            self.decisions.join(min(track_ids))
            write_outputs(store)

    def split(self):
        sighting = self.choose_track()
        other_ids = {
            key for key, (candidate, _) in self.read_tracks().items() if candidate.identity == sighting.identity
        } - {sighting.id}
        with self.decide([sighting.id]), open_run(self.run) as store:
            name = split_track(store, sighting.id).person
            self.decisions.merges = [group - {sighting.id} for group in self.decisions.merges]
            self.decisions.splits |= {frozenset({sighting.id, other_id}) for other_id in other_ids}
            for person in (person for person, names in enumerate(self.names) if name in names):
                self.decisions.review(sighting.id, person, "rejected")
            write_outputs(store)

    def undo(self):
        if not self.undo_state:
            return
        (tracks, self.decisions), self.undo_state = self.undo_state, None
        reidkit.undo(self.run)
        assert self.read_tracks() == tracks

    def enrol_track(self):
        person = self.random.randrange(PERSON_COUNT)
        sighting = self.choose_track()
        reidkit.gallery_add(
            self.gallery, self.names[person][-1], run=self.run, video=sighting.video, track=sighting.track
        )

    def export(self):
        kind = self.random.choice(["pack", "ranking", "harvest", "search"])
        sighting, path = self.choose_track(), self.root / f"{kind}-{next(self.numbers)}"
        with suppress(UsageError):  # some need strangers, and a pack needs a name or an identity
            if kind == "pack":
                subject = {"person": sighting.person} if sighting.status == "named" else {"identity": sighting.identity}
                reidkit.pack(self.run, path.with_suffix(".zip"), **subject)
            elif kind == "ranking":
                reidkit.search(self.run, like=sighting.reference, out=path)
            elif kind == "harvest":
                reidkit.harvest(self.run, self.root / "harvest")
            else:
                reidkit.search(self.run, self.gallery, self.root / "search")

    def move(self):
        if self.random.random() < 0.5:
            self.run = self.run.rename(self.root / f"run-{next(self.numbers)}")
        else:
            min(self.footage.iterdir()).rename(self.footage / f"moved-{next(self.numbers)}.mp4")
            self.match(mqtt=self.url)

    def rename(self):
        person, kill_point = self.random.randrange(PERSON_COUNT), self.choose_kill_point()
        name, new_name, self.undo_state = self.names[person][-1], self.create_name(), None
        with allow_unknown_name(), kill_at(self.root, kill_point):
            reidkit.gallery_rename(self.gallery, name, new_name, self.run)
        with open_run(self.run) as store:
            names = {*list_gallery(self.gallery).photos.values(), *store.names.list_people()}
            names |= store.names.list_assigned_names()
        assert not {name, new_name} <= names
        self.names[person] += [new_name] * (new_name in names)

    def erase(self, command):
        """Return the tracks that were erased, or None if the command was killed before it had any effect."""
        tracks, decision_count, self.undo_state = self.read_tracks(), len(reidkit.list_decisions(self.run)), None
        with kill_at(self.root, self.choose_kill_point()):
            command()
        if len(reidkit.list_decisions(self.run)) == decision_count:
            assert self.read_tracks() == tracks
            return None
        reidkit.erase(self.run, mqtt=self.url)  # no other command has the broker's login
        return {key: track for key, track in tracks.items() if key not in self.read_tracks()}

    def record_erasure(self, tracks):
        for track_id, (_, key) in tracks.items():
            self.decisions.remove_track(track_id)
            self.erased_keys.add(key)
            self.erased.append(get_marker(key))

    def erase_track(self):
        sighting = self.choose_track()
        if erased := self.erase(lambda: reidkit.erase(self.run, track=sighting.reference, mqtt=self.url)):
            assert list(erased) == [sighting.id]
            self.record_erasure(erased)
            self.check_broker()

    def erase_person(self):
        person = self.random.randrange(PERSON_COUNT)
        name, tracks = self.names[person][-1], self.read_tracks()
        named_ids = {
            key for key, (sighting, _) in tracks.items() if (sighting.status, sighting.person) == ("named", name)
        }
        merged_ids = set().union(*map(self.decisions.list_same_person, named_ids))
        with allow_unknown_name():
            erased = self.erase(lambda: reidkit.gallery_remove(self.gallery, name, self.run, mqtt=self.url))
            if erased is not None:
                # A run without strangers also drops the tracks that only this name had kept.
                assert named_ids <= erased.keys() and (erased.keys() <= merged_ids or not self.keep_unknown)
                self.record_erasure({key: erased[key] for key in merged_ids & erased.keys()})
                for verdicts in self.decisions.verdicts.values():
                    verdicts.pop(person, None)
                self.erased += [name.encode() for name in self.names[person]]
                self.names[person] = [self.create_name()]
                self.check_broker()

    def read_reviews(self, track_id):
        with Store(self.run) as store:
            reviews = store.reviews.list_for_track(track_id)
        return {review.person: review.verdict for review in reviews if review.person != "permanent"}

    def get_expected_reviews(self, track_id):
        return {
            self.names[person][-1]: verdict for person, verdict in self.decisions.verdicts.get(track_id, {}).items()
        }

    def check_broker(self):
        retained = {
            topic: payload for topic, payload in self.broker.read_retained().items() if self.root.parent.name in topic
        }
        assert not [topic for topic in retained for trace in self.erased if trace in topic.encode() + retained[topic]]

    @invariant()
    def check_no_decision_is_lost(self):
        tracks = self.read_tracks()
        for track_id in {*tracks, *(key for key, verdicts in self.decisions.verdicts.items() if verdicts)}:
            assert self.read_reviews(track_id) == self.get_expected_reviews(track_id)
        for track_id in tracks if self.keep_unknown else ():
            assert len({tracks[key][0].identity for key in self.decisions.list_same_person(track_id)}) == 1
        for first, second in self.decisions.splits:
            assert tracks[first][0].identity != tracks[second][0].identity

    @invariant()
    def check_nothing_erased_remains(self):
        assert not (self.erased and find_files_containing(self.root, *self.erased))


def test_no_decision_is_lost_and_nothing_erased_remains(tmp_path, fast_commands):
    require_program("mosquitto", "apt install mosquitto")
    for index, name in enumerate(["a.mp4", "b.mp4"]):
        write_demo_excerpt(tmp_path / "footage" / name, start_frame=30 * index, frame_count=16)
    options = settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=8,
        stateful_step_count=40,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with closing(Broker(tmp_path)) as broker:
        run_state_machine_as_test(lambda: RunMachine(tmp_path / "footage", broker), settings=options)

import numpy as np
from synthetic_run import MODEL, add_source, create_track, create_vector

from reidkit.store.store import Store
from reidkit.store.vectors import VectorCache, decode_float16


def test_every_finite_float16_is_decoded_exactly():
    values = np.arange(2**16, dtype="<u2").view("<f2")
    finite = values[np.isfinite(values)]
    assert decode_float16(finite.tobytes()).tobytes() == finite.astype(np.float32).tobytes()


def test_cached_cosines_follow_the_store_and_the_filter(tmp_path, monkeypatch):
    def compute_cosines(track_ids=None):
        with store.transaction(write=False):
            ids, cosines = store.vectors.compute_cosines(MODEL, create_vector(2)[:, None], track_ids)
        return dict(zip(ids.tolist(), (cosines[:, 0] > 0.99).tolist(), strict=True))

    monkeypatch.setattr("reidkit.store.vectors.MIN_CACHED_COUNT", 1)
    Store.create(tmp_path, kind="match")
    with Store(tmp_path) as store:
        add_source(store, [create_track(number) for number in (1, 2, 3)], keep_unknown=True)
        store.vectors.cache = cache = VectorCache()
        assert compute_cosines() == {1: False, 2: True, 3: False}
        blocks = cache.entry[1]
        assert compute_cosines([2, 3]) == {2: True, 3: False} and cache.entry[1] is blocks != []
        with store.transaction():
            store.decisions.add("erase")
            store.tracks.drop([1])
            store.vectors.put(3, MODEL, create_vector(2))
        assert compute_cosines() == {2: True, 3: True}

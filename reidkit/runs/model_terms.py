"""A run's record of the models that made it, and of their terms of use."""

from collections.abc import Iterable, Mapping
from typing import Any

from reidkit.store.store import Store


def record_models(store: Store, model_settings: Mapping[str, Any], inherited: Iterable[Mapping[str, str]] = ()) -> None:
    """Store `model_settings`. Earlier and `inherited` entries of `model_terms` stay, since their results may remain."""
    with store.transaction():
        stored = store.get_settings()
        earlier = [*stored.model_terms, *inherited]
        if not stored.model_terms and stored.model_fingerprint not in ("", model_settings["model_fingerprint"]):
            earlier.append({"kind": "embedder", "name": stored.model_name, "terms": "not recorded"})
        entries = [*model_settings["model_terms"], *earlier]
        unique_entries = [entry for index, entry in enumerate(entries) if entry not in entries[:index]]
        store.put_settings(**{**model_settings, "model_terms": unique_entries})

"""What the decisions in effect imply for identities: which tracks must share one, and which must not."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from reidkit.matching.reviews import ReviewConstraints


@dataclass(eq=False)
class Component:
    """Tracks that merges and confirmations make one person."""

    track_ids: set[int]
    confirmed_names: set[str] = field(default_factory=set)
    rejected_names: set[str] = field(default_factory=set)
    split_ids: set[int] = field(default_factory=set)
    """The tracks from which any of these was split."""

    def conflicts_with(self, other: "Component") -> bool:
        return bool(
            len(self.confirmed_names | other.confirmed_names) > 1
            or self.confirmed_names & other.rejected_names
            or self.rejected_names & other.confirmed_names
            or self.split_ids & other.track_ids
        )

    def describe_conflict(self) -> str | None:
        """Return the reason why these tracks cannot be one person, if there is one."""
        if len(self.confirmed_names) > 1:
            return f"tracks that are confirmed as {' and '.join(sorted(self.confirmed_names))} would be one person"
        if names := self.confirmed_names & self.rejected_names:
            return f"a track that is confirmed as {min(names)} and one that is rejected for them would be one person"
        if self.split_ids & self.track_ids:
            return "a track would be one person with the identity that it was taken out of"
        return None


def build_components(constraints: ReviewConstraints) -> dict[int, Component]:
    """By track id, the component of every track that `constraints` names."""
    components: dict[int, Component] = {}

    def get_component(track_id: int) -> Component:
        return components.get(track_id) or components.setdefault(track_id, Component({track_id}))

    examples = {name: track_id for track_id, name in constraints.confirmed.items()}
    for pair in [*constraints.same, *((track_id, examples[name]) for track_id, name in constraints.confirmed.items())]:
        smaller, larger = sorted(map(get_component, pair), key=lambda component: len(component.track_ids))
        if smaller is not larger:
            larger.track_ids |= smaller.track_ids
            components |= dict.fromkeys(smaller.track_ids, larger)
    for track_id, name in constraints.confirmed.items():
        components[track_id].confirmed_names.add(name)
    for track_id, name in constraints.rejected:
        get_component(track_id).rejected_names.add(name)
    for track_id, other_id in constraints.different:
        get_component(track_id).split_ids.add(other_id)
        get_component(other_id).split_ids.add(track_id)
    return components


def find_majority(values: Iterable[int]) -> int | None:
    """The most frequent value. A tie goes to the lowest."""
    counts = Counter(values)
    return min(counts, key=lambda value: (-counts[value], value), default=None)


def enforce_constraints(
    labels: Mapping[int, int],
    components: Mapping[int, Component],
    allocate_label: Callable[[], int],
    edited_ids: Collection[int] = (),
) -> dict[int, int]:
    """Return new labels, by track id, for the tracks of `components` that must move for the decisions to hold.

    With `edited_ids`, only the identities of those tracks are examined, and they move in preference to others.
    """
    edited = {components[track_id] for track_id in edited_ids if track_id in components}
    by_label, new_labels = defaultdict(list), dict[int, int]()

    def assign_label(component: Component, label: int) -> None:
        new_labels.update({track_id: label for track_id in component.track_ids if track_id in labels})

    def get_eviction_order(component: Component) -> tuple[bool, bool, int]:
        return not component.confirmed_names, component in edited, -len(component.track_ids)

    for component in sorted(set(components.values()), key=lambda component: min(component.track_ids)):
        track_ids = component.track_ids & labels.keys()
        if (label := find_majority(labels[key] for key in track_ids.difference(edited_ids) or track_ids)) is not None:
            by_label[label].append(component)
            if component in edited or not edited_ids:
                assign_label(component, label)
    for members in by_label.values():
        if edited_ids and edited.isdisjoint(members):
            continue
        retained = Component(set())
        for member in sorted(members, key=get_eviction_order):
            if retained.conflicts_with(member):
                assign_label(member, allocate_label())
            else:
                retained.confirmed_names |= member.confirmed_names
                retained.rejected_names |= member.rejected_names
                retained.split_ids |= member.split_ids
    return {track_id: label for track_id, label in new_labels.items() if label != labels[track_id]}

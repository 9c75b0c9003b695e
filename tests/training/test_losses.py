"""The losses, the sampler and the mining, against reference implementations."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from reidkit.networks.detector import make_grid_cells
from reidkit.training import losses, pseudo
from reidkit.training.box_losses import assign_targets, compute_detection_losses
from reidkit.training.embedding import TrainingCrops
from reidkit.training.recipe import Optimizer
from reidkit.training.sampler import IdentitySampler
from reidkit.training.step import compute_learning_rate

seeded_settings = settings(max_examples=30, deadline=None, derandomize=True)
label_lists = st.lists(st.integers(0, 3), min_size=2, max_size=12)


@seeded_settings
@given(label_lists, st.integers(0, 999))
def test_can_losses_follow_equations_2_to_4(people, seed):
    torch.manual_seed(seed)
    vectors = torch.nn.functional.normalize(torch.randn(len(people), 5).double())
    softmax_weights = torch.randn(5, 4).double()
    positive, negative = losses.compute_pair_masks(torch.tensor(people))
    negatives = losses.sample_negatives(negative)

    indices = range(len(people))
    triplets = [(a, p, int(negatives[a, p])) for a in indices for p in indices if a != p and people[a] == people[p]]
    triplets = triplets if len(set(people)) > 1 else []
    assert all(people[n] != people[a] for a, _, n in triplets)
    h, s = vectors.numpy(), softmax_weights.numpy()
    hinges = [max(((h[a] - h[p]) ** 2).sum() - ((h[a] - h[n]) ** 2).sum() + 0.3, 0) for a, p, n in triplets]
    omega = [np.exp(s[:, people[i]] @ h[i]) / sum(np.exp(s[:, g] @ h[i]) for g in range(4)) for i in indices]
    logs = [-np.log(omega[a]) - np.log(omega[p]) - np.log(omega[n]) for a, p, n in triplets]
    count = max(len(triplets), 1)

    assert losses.compute_triplet_loss(vectors, positive, negatives, 0.3) == pytest.approx(sum(hinges) / count)
    weights = losses.count_triplet_occurrences(positive, negatives)
    identification = losses.compute_identification_loss(vectors @ softmax_weights, torch.tensor(people), weights)
    assert identification == pytest.approx(sum(logs) / (3 * count))


def test_negatives_are_sampled_uniformly():
    torch.manual_seed(0)
    _, negative = losses.compute_pair_masks(torch.tensor([0, 0, 1, 2, 3]))
    counts = Counter(int(losses.sample_negatives(negative)[0, 1]) for _ in range(900))
    assert counts.keys() == {2, 3, 4}
    assert min(counts.values()) > 250


def test_hardest_triplets():
    angles = torch.tensor([0.0, 0.2, 1.0, 0.5])
    vectors = torch.stack([angles.cos(), angles.sin()], 1)
    angle_pairs = [(1.0, 0.5), (0.8, 0.3), (1.0, 0.5)]  # to the farthest positive and the nearest negative
    expected = np.mean([2 * np.cos(near) - 2 * np.cos(far) + 0.3 for far, near in angle_pairs])
    masks = losses.compute_pair_masks(torch.tensor([0, 0, 0, 1]))
    assert losses.compute_hardest_triplet_loss(vectors, *masks, 0.3) == pytest.approx(expected, abs=1e-6)


def test_a_student_equal_to_the_centred_teacher_has_no_loss():
    teacher_vectors = torch.randn(16, 8, generator=torch.Generator().manual_seed(0)) + 1
    student = torch.nn.functional.normalize(teacher_vectors - teacher_vectors.mean(0))
    assert losses.compute_distillation_losses(student, teacher_vectors) == pytest.approx((0, 0), abs=1e-5)
    assert min(losses.compute_distillation_losses(student.roll(1, 0), teacher_vectors)) > 0.5


@seeded_settings
@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 30))
def test_mining_equals_brute_force(seed, queries, pool):
    random = np.random.default_rng(seed)
    queries, pool = (100 + random.normal(size=(n, 6)) * random.uniform(0.2, 3, (n, 1)) for n in (queries, pool))
    expected = [min(range(len(pool)), key=lambda row: np.linalg.norm(query - pool[row])) for query in queries]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pseudo, "BLOCK_SIZE", 50)
        assert pseudo.find_nearest_rows(queries.astype(np.float32), pool.astype(np.float32)).tolist() == expected


def test_controls_change_exactly_count_samples():
    blank_images = np.zeros((20, 2, 2, 3), np.uint8)
    crops = TrainingCrops(blank_images, np.arange(20) % 5, blank_images + 1, [], blank_images[:0])
    disturbed = pseudo.disturb_labels(crops, 7, np.random.default_rng(0))
    assert (disturbed.people != crops.people).sum() == 7
    assert len(disturbed.images) == 20
    added = pseudo.add_random_samples(crops, 7, np.random.default_rng(0))
    assert added.images[:, 0, 0, 0].tolist() == [0] * 20 + [1] * 7
    assert added.people[:20].tolist() == crops.people.tolist()
    assert set(added.people[20:]) <= set(range(5))


@seeded_settings
@given(label_lists, st.integers(2, 5), st.sampled_from([1, 2, "all"]))
def test_each_epoch_samples_every_image(people, batch, per_person):
    sampler = IdentitySampler(np.array(people), batch, per_person, seed=1)
    for epoch in (1, 0):
        order = np.concatenate(
            [
                sampler[epoch * sampler.batches_per_epoch + batch_index]
                for batch_index in range(sampler.batches_per_epoch)
            ]
        )
        assert sorted(order[: len(people)]) == list(range(len(people)))
        if per_person == "all":
            assert np.count_nonzero(np.diff(np.array(people)[order[: len(people)]])) == len(set(people)) - 1


def test_learning_rate_schedules_follow_the_papers():
    inverse = Optimizer(learning_rate=0.01, schedule="inverse")
    assert compute_learning_rate(inverse, 10_000, 0, 0) == pytest.approx(0.01 * 2**-0.75)
    stepped = Optimizer(learning_rate=0.001, schedule="step", step_epochs=15)
    assert [compute_learning_rate(stepped, 0, epoch, 0) for epoch in (14.9, 15, 74)] == pytest.approx(
        [1e-3, 1e-4, 1e-7]
    )


def test_cells_are_assigned_to_the_box_they_predict_and_ignored_boxes_add_no_loss():
    cells = make_grid_cells(64, 64)
    people = torch.tensor([[[2.0, 4, 18, 44, 1], [40, 10, 60, 60, 1], [24, 48, 32, 60, -1], [0, 0, 0, 0, 0]]])
    boxes = people[:, (cells[:, 0] > 30).long(), :4]
    targets, positive, ignored = assign_targets(boxes, torch.zeros(1, len(cells)), people, cells)
    assert torch.equal(targets[positive], boxes[positive])
    assert len(targets[positive].unique(dim=0)) == 2
    assert ignored.any()
    logits = torch.where(positive | ignored, 20.0, -20.0)
    assert sum(compute_detection_losses(boxes, logits, people, cells).values()) == pytest.approx(0, abs=1e-3)

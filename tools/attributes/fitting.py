"""Fitting the attribute model on precomputed features."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from reidkit.matching.description.model import AttributeModel

BATCH_SIZE = 256


@dataclass(frozen=True)
class FitOptions:
    hidden_size: int = 256
    epochs: int = 5
    learning_rate: float = 5e-3
    weight_decay: float = 3.0
    input_dropout: float = 0.3
    hidden_dropout: float = 0.3


def fit_model(
    vectors: np.ndarray, colors: np.ndarray, targets: np.ndarray, fingerprint: str, options: FitOptions
) -> AttributeModel:
    """A target that is NaN has no loss. The inputs' standardization is folded into the weights."""
    torch.manual_seed(0)
    features, size = np.hstack([vectors, colors]), vectors.shape[1]
    means, scales = features.mean(axis=0), features.std(axis=0)
    scales[size:] = np.maximum(scales[size:], np.median(scales[size:]) * 2)  # rare colors are not amplified
    inputs, expected = torch.from_numpy((features - means) / scales), torch.from_numpy(targets)
    priors = np.nanmean(targets, axis=0).clip(1e-3, 1 - 1e-3)
    prior_logits = np.log(priors / (1 - priors))
    probe, hidden = nn.Linear(size, len(priors)), nn.Linear(features.shape[1], options.hidden_size)
    output = nn.Linear(options.hidden_size, len(priors))
    network = nn.Sequential(
        nn.Dropout(options.input_dropout), hidden, nn.ReLU(), nn.Dropout(options.hidden_dropout), output
    )
    parameters, offsets = [*probe.parameters(), *network.parameters()], torch.from_numpy(prior_logits)
    optimizer = torch.optim.AdamW(parameters, weight_decay=options.weight_decay, fused=True)
    batches = [batch for _ in range(options.epochs) for batch in torch.randperm(len(inputs)).split(BATCH_SIZE)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, options.learning_rate, len(batches))
    for batch in batches:
        logits, batch_targets = torch.stack([probe(inputs[batch, :size]), network(inputs[batch])]), expected[batch]
        loss = nn.functional.binary_cross_entropy_with_logits(
            logits + offsets, batch_targets.nan_to_num().expand_as(logits), (~batch_targets.isnan()).float()
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    probe_weights, probe_biases = _fold_standardization(probe, means[:size], scales[:size])
    return AttributeModel(
        fingerprint,
        prior_logits,
        probe_weights,
        probe_biases + prior_logits,
        *_fold_standardization(hidden, means, scales),
        output.weight.detach().numpy().T,
        output.bias.detach().numpy() + prior_logits,
    )


def _fold_standardization(layer: nn.Linear, means: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = layer.weight.detach().numpy().T / scales[:, None]
    return weights, layer.bias.detach().numpy() - means @ weights

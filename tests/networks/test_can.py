"""CAN against a reference implementation of the paper's equations 6 to 12."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from reidkit.networks.can import AttentionLstm
from reidkit.networks.embedder import EmbedderNetwork, EmbedderSpec


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def compute_reference_output(module, feature_map):
    """R, and the attention maps, for one feature map (D, rows, columns)."""
    parameters = {name: value.detach().double().numpy() for name, value in module.named_parameters()}
    x = [feature_map[:, row, column] for row in range(feature_map.shape[1]) for column in range(feature_map.shape[2])]

    def apply_initializer(name, value):
        hidden = np.tanh(parameters[f"{name}.0.weight"] @ value + parameters[f"{name}.0.bias"])
        return np.tanh(parameters[f"{name}.2.weight"] @ hidden + parameters[f"{name}.2.bias"])

    c, h = apply_initializer("init_c", sum(x) / len(x)), apply_initializer("init_h", sum(x) / len(x))
    m_i, m_f, m_o, m_g = np.split(parameters["gates.weight"], 4)
    b_i, b_f, b_o, b_g = np.split(parameters["gates.bias"], 4)
    states, maps = {}, []
    for t in range(1, module.glimpses + 1):
        if module.pooling == "attention":
            w = parameters["where.weight"]
            maps.append([np.exp(w[i] @ h) / sum(np.exp(w[j] @ h) for j in range(len(x))) for i in range(len(x))])
            a = sum(maps[-1][i] * x[i] for i in range(len(x)))
        else:
            a = np.mean(x, 0) if module.pooling == "average" else np.max(x, 0)
        gate_input = np.concatenate([h, a])
        c = sigmoid(m_f @ gate_input + b_f) * c + sigmoid(m_i @ gate_input + b_i) * np.tanh(m_g @ gate_input + b_g)
        h = states[t] = sigmoid(m_o @ gate_input + b_o) * np.tanh(c)
    return np.concatenate([states[t] for t in module.joined]), maps


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.tuples(st.integers(1, 6), st.integers(1, 4), st.integers(1, 4)),
    st.lists(st.integers(1, 8), min_size=1, max_size=3),
    st.sampled_from(["attention", "attention", "average", "max"]),
)
def test_attention_follows_the_equations(seed, shape, joined, pooling):
    torch.manual_seed(seed)
    module = AttentionLstm(shape, 5, 8, joined, pooling).double()
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    feature_maps = torch.randn(2, *shape).double()
    with torch.no_grad():
        results, maps = module(feature_maps), module.compute_glimpses(feature_maps)[1]
    for row, feature_map in enumerate(feature_maps.numpy()):
        expected, expected_maps = compute_reference_output(module, feature_map)
        np.testing.assert_allclose(results[row], expected, atol=1e-9)
        np.testing.assert_allclose([glimpse[row].numpy() for glimpse in maps], expected_maps, atol=1e-9)


@pytest.mark.parametrize(("layer", "feature_map"), [("pool5", (256, 6, 6)), ("conv5", (256, 13, 13))])
def test_whole_network_has_the_papers_shapes_and_unit_output(layer, feature_map):
    spec = EmbedderSpec(
        backbone="alexnet", layer=layer, height=227, width=227, head="can", dimensions=512, batch_norm=False
    )
    network = EmbedderNetwork(spec).eval()
    images = torch.randint(256, (1, 227, 227, 3), dtype=torch.uint8)
    with torch.no_grad():
        joined, _ = compute_reference_output(network.head, network.backbone(images)[0].double().numpy())
        np.testing.assert_allclose(network(images)[0], joined / np.sqrt((joined**2).sum()), atol=1e-5)
    assert network.backbone.shape == feature_map
    assert len(joined) == 3 * 512
    assert not any("fc7" in name for name in network.state_dict())


def test_scan_initially_attends_from_top_to_bottom():
    torch.manual_seed(0)
    maps = AttentionLstm((6, 8, 4), 5, 8, [8], "attention", scan=True).compute_glimpses(torch.randn(2, 6, 8, 4))[1]
    assert [int(glimpse[0].view(8, 4).sum(1).argmax()) for glimpse in maps] == list(range(8))

"""The R-GCN against PyTorch Geometric's. These need the `peers` extra."""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from jaxrec.nn import RGCN, deduplicate_messages, relational_graph

# PyTorch 2.16 has no torch.jit.script. PyTorch Geometric 2.8 calls it on import, for its pooling.
with mock.patch.object(torch.jit, "script", lambda target: target, create=True):
    from torch_geometric.nn import RGCNConv


@pytest.mark.parametrize("deduplicated", [False, True])
@pytest.mark.parametrize("features", [0, 5])
def test_outputs_and_gradients_match(features, deduplicated):
    rng, nodes, relations, width = np.random.default_rng(0), 30, 4, 6
    senders, receivers = rng.integers(nodes, size=(2, 200))
    kinds = rng.integers(relations, size=200)
    x = rng.normal(size=(nodes, features)).astype(np.float32) if features else None
    torch.manual_seed(0)
    peer = RGCNConv(features or nodes, width, relations, num_bases=3)
    torch.nn.init.normal_(peer.bias)
    edges = torch.tensor(np.stack([senders, receivers]))
    expected = peer(torch.tensor(x) if features else None, edges, torch.tensor(kinds))
    (expected**2).sum().backward()

    def as_ours(get):
        parts = dict(bases=get(peer.weight).swapaxes(0, 1), mixing=get(peer.comp))
        parts |= dict(root=get(peer.root), bias=get(peer.bias))
        return {name: jnp.array(part.numpy()) for name, part in parts.items()}

    graph = relational_graph(senders, receivers, kinds, nodes)._replace(nodes=x)
    graph = deduplicate_messages(graph) if deduplicated else graph
    layer, params = RGCN(width, relations, 3, nodes), as_ours(lambda weight: weight.detach())
    np.testing.assert_allclose(layer.apply({"params": params}, graph), expected.detach(), atol=1e-5)
    gradients = jax.grad(lambda p: (layer.apply({"params": p}, graph) ** 2).sum())(params)
    for name, gradient in as_ours(lambda weight: weight.grad).items():
        np.testing.assert_allclose(gradients[name], gradient, atol=1e-4, rtol=1e-4)

import contextlib
import json
import os
import signal
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest
import safetensors.numpy
import tokenizers

import jaxrec
from jaxrec.training.devices import full_float32

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")
# On a GPU, test processes share the card, and sums come out the same each time.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
# Compiling takes most of the tests' time, and their programs are too small to need optimising.
os.environ["XLA_FLAGS"] += " --xla_cpu_parallel_codegen_split_count=1"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
jaxrec.configure_process()
# A shell starts a background job with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def float32():
    with full_float32():
        yield


@pytest.fixture(scope="session")
def sample():
    return jaxrec.load_data("sample")


@pytest.fixture(scope="session")
def small():
    """Settings that train in seconds. Tests share them, and so their compiled programs."""
    return dict(width=32, feed_forward=32, layers=1, max_items=16, dropout=0.1, learning_rate=0.01)


@pytest.fixture(scope="session")
def small_precrs(small):
    return small | dict(generator_layers=1, pretrain_epochs=2)


@pytest.fixture(scope="session")
def trained(sample, small_precrs, tmp_path_factory):
    """Pre-CRS on the sample world. Tests must leave its folder as it is."""
    out = tmp_path_factory.mktemp("runs") / "precrs"
    return jaxrec.train("precrs", sample, out, epochs=8, **small_precrs)


def pytest_collection_modifyitems(items):
    # The longest files start first, so that no worker idles at the end.
    items.sort(
        key=lambda item: item.path.stem not in ("test_hosts", "test_experiments", "test_serve")
    )
    for item in items:
        if "real_data" in item.fixturenames:
            item.fixturenames.append("optimised")


@contextlib.contextmanager
def optimising():
    """For work that computes more than it compiles."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def optimised():
    with optimising():
        yield


@pytest.fixture(scope="module")
def optimised_module():
    with optimising():
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("JAXREC_DATA_DIR"):
        pytest.skip("JAXREC_DATA_DIR is not set")
    return Path(os.environ["JAXREC_DATA_DIR"])


@pytest.fixture(scope="session")
def small_ctacrs():
    sizes = dict(bart="tiny", context_tokens=48, reply_tokens=16, max_mentions=8, width=32)
    return sizes | dict(precision="float32", learning_rate=0.01, dropout=0.2, reply_cases=64)


@pytest.fixture(scope="session")
def talker(sample, small_ctacrs, tmp_path_factory):
    """CTA-CRS on the sample world. Tests must leave its folder as it is."""
    out = tmp_path_factory.mktemp("runs") / "ctacrs"
    return jaxrec.train("ctacrs", sample, out, generator_epochs=3, epochs=4, **small_ctacrs)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A folder like BART-base's, with small random weights under the names that it uses."""
    folder, rng = tmp_path_factory.mktemp("bart"), np.random.default_rng(0)
    shapes = {"shared.weight": (300, 8)}
    for stack in ("encoder", "decoder"):
        shapes[f"{stack}.embed_positions.weight"] = (66, 8)
        layers = {"layernorm_embedding": (8,)}
        for block in ("layers.0", "layers.1"):
            layers |= {f"{block}.fc1": (16, 8), f"{block}.fc2": (8, 16)}
            layers[f"{block}.final_layer_norm"] = (8,)
            for kind in ("self_attn", "encoder_attn")[: 1 + (stack == "decoder")]:
                layers |= {f"{block}.{kind}.{part}_proj": (8, 8) for part in ("q", "k", "v", "out")}
                layers[f"{block}.{kind}_layer_norm"] = (8,)
        for name, shape in layers.items():
            shapes |= {f"{stack}.{name}.weight": shape, f"{stack}.{name}.bias": shape[:1]}
    weights = {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    config = dict(model_type="bart", vocab_size=300, d_model=8, max_position_embeddings=64)
    for stack in ("encoder", "decoder"):
        config |= {f"{stack}_layers": 2, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 16}
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator(
        ["Have you seen The Last"] * 2, 300, special_tokens=special, show_progress=False
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder

import json
import shutil

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from jaxrec import InputError
from jaxrec.nn import Bart, Search, extend_vocabulary, generate, load_bart

TOKENS = jnp.array([[0, 7, 8, 9, 2], [0, 11, 2, 1, 1]])
MASK = TOKENS != 1


@pytest.fixture(scope="module")
def loaded(checkpoint):
    return load_bart(checkpoint)


def logits_of(model, tokens, mask, decoder_tokens):
    return jax.jit(model[0].apply)({"params": model[1]}, tokens, mask, decoder_tokens)


def test_weights_land_in_their_places(checkpoint, loaded):
    theirs, params = safetensors.numpy.load_file(checkpoint / "model.safetensors"), loaded[1]
    key = params["decoder"]["block_1"]["memory"]["key"]["kernel"]
    np.testing.assert_array_equal(key, theirs["decoder.layers.1.encoder_attn.k_proj.weight"].T)
    np.testing.assert_array_equal(
        params["encoder"]["positions"], theirs["encoder.embed_positions.weight"][2:]
    )


@pytest.mark.parametrize(
    "change, message",
    [
        (
            {"decoder.layers.1.fc1.bias": None},
            "1 missing weights, such as decoder.block_1.expand.bias",
        ),
        ({"encoder.layer_norm.weight": np.ones(8)}, "1 unplaced weights"),
        ({"lm_head.weight": np.ones((300, 8))}, "not tied"),
        ({"shared.weight": np.ones((300, 4))}, "1 misshapen weights, such as words"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(checkpoint, tmp_path, change, message):
    shutil.copy(checkpoint / "config.json", tmp_path)
    weights = safetensors.numpy.load_file(checkpoint / "model.safetensors") | change
    safetensors.numpy.save_file(
        {k: v for k, v in weights.items() if v is not None}, tmp_path / "model.safetensors"
    )
    with pytest.raises(InputError, match=message):
        load_bart(tmp_path)


def write_shards(checkpoint, directory):
    shutil.copy(checkpoint / "config.json", directory)
    weights = safetensors.numpy.load_file(checkpoint / "model.safetensors")
    shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    weight_map = {name: shards[index % 2] for index, name in enumerate(weights)}
    for shard in shards:
        tensors = {name: weights[name] for name in weights if weight_map[name] == shard}
        safetensors.numpy.save_file(tensors, directory / shard)
    (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return shards


def test_shards_load_as_one_file_does(checkpoint, loaded, tmp_path):
    write_shards(checkpoint, tmp_path)
    bart, params = load_bart(tmp_path)
    assert bart.shape == loaded[0].shape
    jax.tree.map(np.testing.assert_array_equal, params, loaded[1])


def test_a_missing_shard_or_an_invalid_index_is_named(checkpoint, tmp_path):
    shard = write_shards(checkpoint, tmp_path)[1]
    (tmp_path / shard).unlink()
    with pytest.raises(InputError, match=shard):
        load_bart(tmp_path)
    for text in ("{", "[]", "{}", '{"weight_map": 1}', '{"weight_map": {"a": 1}}'):
        (tmp_path / "model.safetensors.index.json").write_text(text)
        with pytest.raises(InputError, match=r"'weight_map' of .*index\.json"):
            load_bart(tmp_path)


def test_pickled_weights_are_refused_with_the_conversion(checkpoint, tmp_path):
    shutil.copy(checkpoint / "config.json", tmp_path)
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(InputError, match=r"pytorch_model\.bin.*save_pretrained"):
        load_bart(tmp_path)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"d_model": "8"}, "d_model.*expected int"),
        ({"d_model": 8.5}, "d_model.*expected int"),
        ({"scale_embedding": "false"}, "scale_embedding.*expected bool"),
        ({"encoder_layers": None}, "encoder_layers must be a positive integer, not None"),
        ({"encoder_attention_heads": 0}, "encoder_attention_heads must be a positive integer"),
        ({"encoder_attention_heads": 3, "decoder_attention_heads": 3}, "must divide d_model"),
        ({"eos_token_id": [2, 3]}, "eos_token_id must be one token"),
        ({"decoder_start_token_id": 300}, "decoder_start_token_id must be one token"),
        ({"decoder_ffn_dim": 32}, "decoder_ffn_dim = 16"),
        ({"model_type": "t5"}, "model_type = 'bart'"),
        ({"scale_embeding": True}, "'scale_embeding': did you mean 'scale_embedding'"),
    ],
)
def test_an_invalid_config_field_is_named(checkpoint, tmp_path, change, message):
    config = json.loads((checkpoint / "config.json").read_text()) | change
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=rf"config\.json.*{message}"):
        load_bart(tmp_path)


def test_a_local_directory_has_no_revision(checkpoint):
    with pytest.raises(InputError, match="local directory"):
        load_bart(checkpoint, revision="a" * 40)


def test_a_failed_download_says_how_to_pass_a_folder(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", unreachable)
    with pytest.raises(InputError, match=r"no route.*--bart=FOLDER"):
        load_bart("somebody/bart")


def test_padding_and_later_tokens_change_nothing(loaded):
    whole = logits_of(loaded, TOKENS, MASK, TOKENS[:, :4])
    alone = logits_of(loaded, TOKENS[1:, :3], MASK[1:, :3], TOKENS[1:, :2])
    np.testing.assert_allclose(whole[1:, :2], alone, atol=1e-5)


def test_packed_sequences_are_encoded_as_if_alone(loaded):
    bart, variables = loaded[0], {"params": loaded[1]}
    positions = jnp.array([[0, 1, 2, 3, 4, 0, 1, 2]])
    packed = bart.apply(variables, TOKENS[MASK][None], positions=positions, method=Bart.encode)
    padded = bart.apply(variables, TOKENS, MASK, method=Bart.encode)
    np.testing.assert_allclose(packed[0], padded[MASK], atol=1e-5)


def test_an_added_token_acts_as_the_word_whose_vector_it_has(loaded):
    longer = extend_vocabulary(*loaded, loaded[1]["words"][jnp.array([9, 7])])
    before = logits_of(loaded, TOKENS, MASK, TOKENS)
    tokens = jnp.where(TOKENS == 7, 301, TOKENS)
    after = logits_of(longer, tokens, MASK, tokens)
    np.testing.assert_allclose(after, jnp.concatenate([before, before[..., [9, 7]]], 2), atol=1e-5)


@pytest.mark.parametrize("beams, groups", [(1, 1), (4, 1), (4, 2)])
def test_every_beam_scores_what_a_pass_without_a_cache_gives(loaded, beams, groups):
    search = Search(6, 7, beams, groups, length_penalty=0.0, no_repeat=1)
    found = generate(*loaded, TOKENS, MASK, search)
    for beam in range(beams):
        tokens = found.tokens[:, beam]
        inputs = jnp.pad(tokens[:, :-1], ((0, 0), (1, 0)), constant_values=2)
        levels = jax.nn.log_softmax(logits_of(loaded, TOKENS, MASK, inputs))
        expected = jnp.take_along_axis(levels, tokens[..., None], 2).sum(axis=(1, 2))
        np.testing.assert_allclose(found.scores[:, beam], expected, atol=1e-4)


def test_bfloat16_stays_close_in_both_passes(loaded):
    def loss(params, dtype):
        logits = loaded[0].clone(dtype=dtype).apply({"params": params}, TOKENS, MASK, TOKENS)
        return jax.nn.logsumexp(logits, axis=2).mean()

    differentiate = jax.jit(jax.value_and_grad(loss), static_argnums=1)
    exact, rough = (
        jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(differentiate(loaded[1], dtype))])
        for dtype in (jnp.float32, jnp.bfloat16)
    )
    assert 0 < jnp.linalg.norm(exact[1:] - rough[1:]) < 0.05 * jnp.linalg.norm(exact[1:])
    assert float(rough[0]) == pytest.approx(float(exact[0]), rel=0.01)

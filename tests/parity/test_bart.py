"""BART-base against transformers, with the real weights. These need the `peers` extra."""

import re
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers

from jaxrec import InputError
from jaxrec.nn import Bart, Search, generate, load_bart
from jaxrec.nn.bart_checkpoint import find_checkpoint, find_revision

NAME = "facebook/bart-base"
OPENINGS = [
    "I loved Alien and want something <mask>.",
    "Have you seen <mask>? It is a great film.",
    "The director of <mask> also made a comedy about a family that moves to Paris.",
    "Hi",
    "My kids <mask> cartoons, but not the scary ones, and we have seen most of them twice.",
]
ENDINGS = ["", " Any ideas?", " We <mask> last night.", " Café, naïve, 😀 <mask> and so on."]
PROMPTS = [opening + ending for opening in OPENINGS for ending in ENDINGS]


@pytest.fixture(scope="module")
def peer():
    model = transformers.BartForConditionalGeneration.from_pretrained(NAME).eval()
    model.generation_config.forced_eos_token_id = None
    return model


@pytest.fixture(scope="module")
def ours():
    return load_bart(NAME)


@pytest.fixture(scope="module")
def batch():
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    return tokenizer(PROMPTS, padding=True, return_tensors="pt")


def arrays(batch):
    return jnp.array(batch.input_ids.numpy()), jnp.array(batch.attention_mask.numpy(), bool)


def test_states_and_logits_match_on_a_padded_batch(peer, ours, batch):
    (bart, params), (tokens, mask) = ours, arrays(batch)
    shifted = jnp.pad(tokens[:, :7], ((0, 0), (1, 0)), constant_values=bart.shape.start)
    with torch.no_grad():
        expected = peer(**batch, decoder_input_ids=torch.tensor(np.array(shifted)).long())
    memory = bart.apply({"params": params}, tokens, mask, method=Bart.encode)
    np.testing.assert_allclose(
        memory[mask], expected.encoder_last_hidden_state[batch.attention_mask.bool()], atol=1e-4
    )
    logits = bart.apply({"params": params}, tokens, mask, shifted)
    np.testing.assert_allclose(logits, expected.logits, atol=1e-3)


@pytest.mark.parametrize(
    "beams, length_penalty, no_repeat, first", [(1, 1.0, 0, 0), (4, 1.0, 3, 0), (3, 0.5, 2, None)]
)
def test_outputs_match_token_for_token(peer, ours, batch, beams, length_penalty, no_repeat, first):
    beam_only = dict(length_penalty=length_penalty, early_stopping=True) if beams > 1 else {}
    expected = peer.generate(
        **batch,
        num_beams=beams,
        max_new_tokens=20,
        no_repeat_ngram_size=no_repeat,
        forced_bos_token_id=first,
        **beam_only,
    )[:, 1:].numpy()
    search = Search(
        20, beams=beams, length_penalty=length_penalty, no_repeat=no_repeat, first=first
    )
    tokens, mask = arrays(batch)
    found = generate(*ours, tokens, mask, search).tokens[:, 0]
    assert len(expected) == 20 and len({tuple(row) for row in expected}) > 12
    np.testing.assert_array_equal(found[:, : expected.shape[1]], expected)
    short = PROMPTS.index("Hi")
    alone = generate(*ours, tokens[short, None, :3], mask[short, None, :3], search)
    np.testing.assert_array_equal(alone.tokens[0, 0], found[short])


def test_pickled_weights_load_once_transformers_has_saved_them_in_shards(checkpoint, tmp_path):
    model_type = transformers.BartForConditionalGeneration
    shutil.copy(checkpoint / "config.json", tmp_path)
    torch.save(model_type.from_pretrained(checkpoint).state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="save_pretrained"):
        load_bart(tmp_path)
    model_type.from_pretrained(tmp_path).save_pretrained(tmp_path, max_shard_size="10KB")
    assert len(list(tmp_path.glob("model-*-of-*.safetensors"))) > 1
    jax.tree.map(np.testing.assert_array_equal, load_bart(tmp_path)[1], load_bart(checkpoint)[1])


def test_the_recorded_revision_is_a_commit_that_the_hub_serves():
    revision = find_revision(NAME)
    assert re.fullmatch("[0-9a-f]{40}", revision)
    assert find_checkpoint(NAME, revision) == find_checkpoint(NAME)


def test_the_manuals_example_runs(capsys):
    page = (Path(__file__).parents[2] / "docs/ctacrs.md").read_text("utf-8")
    exec(page.partition("```python\n")[2].partition("```")[0], {})
    assert re.fullmatch(r"Alien is a [^<>]+ film\.\n", capsys.readouterr().out)

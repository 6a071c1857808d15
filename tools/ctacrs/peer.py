"""transformers or PyTorch Geometric as a contender: a kind of job, its directory and settings."""

import functools
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers
from torch.nn import functional

from tools import torch_device
from tools.ctacrs.sizes import BEAMS, GENERATION_BATCH_SIZES, NEW_TOKENS, NO_REPEAT, RGCN_STEPS
from tools.harness import Job
from tools.torch_device import DEVICE

_NO_DROPOUT = dict(dropout=0.0, attention_dropout=0.0, activation_dropout=0.0)
_WARM_UP, _AGE_BIAS, _START = 20, -0.7, 1


def _bart(folder: Path, **settings: Any) -> Any:
    return transformers.BartForConditionalGeneration.from_pretrained(
        folder / "bart", **settings
    ).to(DEVICE)


def _compile_layers(layers: Any, mode: str) -> None:
    """The layers share one compiled program, for batches of any shape."""
    for layer in layers:
        layer.forward = torch_device.compile_if_requested(layer.forward, mode, dynamic=True)


def _trimmed(table: np.ndarray) -> torch.Tensor:
    return torch.tensor(table[:, : (table >= 0).sum(axis=1).max()]).long()


def generation(folder: Path, precision: str) -> dict[str, Job]:
    model = _bart(folder, dtype=getattr(torch, precision)).eval()
    model.generation_config.forced_eos_token_id = None
    prompts = np.load(folder / "prompts.npy")

    @torch.inference_mode()
    def generate_batch(batch_size: int, start: int = 0) -> list[list[int]]:
        tokens = _trimmed(prompts[start : start + batch_size])
        found = model.generate(
            tokens.clip(0),
            attention_mask=(tokens >= 0).long(),
            num_beams=BEAMS,
            min_new_tokens=NEW_TOKENS,
            max_new_tokens=NEW_TOKENS,
            no_repeat_ngram_size=NO_REPEAT,
            forced_bos_token_id=0,
        )
        return found[:, 1:].tolist()

    @torch.inference_mode()
    def compute_log_likelihood_ratio(outputs: list[list[int]]) -> float:
        """Per token, of another contender's `outputs` to this model's own."""
        tokens = _trimmed(prompts[: len(outputs)])
        own_loss, other_loss = (
            model(tokens.clip(0), (tokens >= 0).long(), labels=torch.tensor(labels)).loss
            for labels in (generate_batch(len(outputs)), outputs)
        )
        return float(own_loss - other_loss)

    jobs: dict[str, Job] = {
        f"batch {size}": functools.partial(generate_batch, size) for size in GENERATION_BATCH_SIZES
    }
    return jobs | {
        "generate": generate_batch,
        "log likelihood ratio": compute_log_likelihood_ratio,
    }


# From the rows of a batch, a function that computes its logits and targets. The batch is moved to
# the device once, and the function never waits for the host.
BatchPreparer = Callable[[np.ndarray], Callable[[], tuple[torch.Tensor, torch.Tensor]]]


def _find_real_targets(targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Their flat positions, and their values."""
    positions = (targets.flatten() >= 0).nonzero()[:, 0]
    return positions, targets.flatten()[positions]


def _decoder_alone(
    folder: Path, given: dict[str, Any], mode: str
) -> tuple[list[Any], BatchPreparer]:
    """Our default: the same vocabulary and tuned weights, on the frozen encoder's cached states."""
    decoder = _bart(folder, **_NO_DROPOUT).model.decoder.train()
    decoder.embed_tokens.requires_grad_(False)
    _compile_layers(decoder.layers, mode)
    dtype = getattr(torch, str(given["precision"]))
    words, states = torch.tensor(given["words"]), torch.tensor(given["states"]).to(dtype)
    added, bias = (
        torch.nn.Parameter(torch.tensor(given[name])) for name in ("added", "logit_bias")
    )
    shift = torch.nn.Parameter(torch.zeros(words.shape[1]))

    def prepare_batch(rows: np.ndarray) -> Any:
        cells, targets = _trimmed(given["cells"][rows]), _trimmed(given["targets"][rows])
        ages = torch.tensor(given["ages"][rows, : cells.shape[1]])
        mask = torch.where(cells >= 0, _AGE_BIAS * ages, -1e9).to(dtype)[:, None, None]
        inputs = functional.pad(targets[:, :-1].clip(0), (1, 0), value=_START)
        positions, labels = _find_real_targets(targets)

        def forward() -> tuple[torch.Tensor, torch.Tensor]:
            table = torch.cat([words, added + shift])
            outputs = decoder(
                inputs_embeds=functional.embedding(inputs, table),
                encoder_hidden_states=states[cells],
                encoder_attention_mask=mask.expand(-1, 1, targets.shape[1], -1),
                use_cache=False,
            ).last_hidden_state
            real_outputs = outputs.flatten(0, 1).index_select(0, positions)
            return functional.linear(real_outputs, table, bias), labels

        return forward

    tuned = [weight for weight in decoder.parameters() if weight.requires_grad]
    return [added, bias, shift, *tuned], prepare_batch


def _whole_model(folder: Path, given: dict[str, Any], mode: str) -> tuple[list[Any], BatchPreparer]:
    """The paper's recipe: every weight, with each context encoded anew."""
    model = _bart(folder, **_NO_DROPOUT).train()
    model.resize_token_embeddings(
        model.config.vocab_size + len(given["added"]), mean_resizing=False
    )
    model.model.shared.weight.data[-len(given["added"]) :] = torch.tensor(given["added"])
    _compile_layers([*model.model.encoder.layers, *model.model.decoder.layers], mode)

    def prepare_batch(rows: np.ndarray) -> Any:
        tokens, targets = _trimmed(given["joined"][rows]), _trimmed(given["replies"][rows])
        inputs = functional.pad(
            targets[:, :-1].clip(0), (1, 0), value=model.config.decoder_start_token_id
        )
        positions, labels = _find_real_targets(targets)

        def forward() -> tuple[torch.Tensor, torch.Tensor]:
            found = model.model(tokens.clip(0), (tokens >= 0).long(), inputs, use_cache=False)
            real_outputs = found.last_hidden_state.flatten(0, 1).index_select(0, positions)
            return model.lm_head(real_outputs), labels

        return forward

    return list(model.parameters()), prepare_batch


def tuning(folder: Path, how: str, mode: str) -> dict[str, Job]:
    """Every batch has its own shape, so no mode uses CUDA graphs."""
    given = dict(np.load(folder / "tuning.npz"))
    make_model = _decoder_alone if how == "decoder" else _whole_model
    weights, prepare_batch = make_model(folder, given, mode)
    optimiser = torch.optim.AdamW(weights, float(given["learning_rate"]), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (_WARM_UP + 1), 1)
    )
    tuned, size = int(given["tuned"]), int(given["batch_size"])
    # By the length of the reply, then in halves by that of the context, to spare padding on both.
    replies = (given["targets"][:tuned] >= 0).sum(axis=1)
    contexts = (given["cells" if how == "decoder" else "joined"][:tuned] >= 0).sum(axis=1)
    first, second = (replies, contexts) if how == "decoder" else (contexts, replies)
    pairs = np.split(np.argsort(first, kind="stable"), range(2 * size, tuned, 2 * size))
    order = np.concatenate([pair[np.argsort(second[pair])] for pair in pairs])
    batches = [prepare_batch(rows) for rows in np.split(order, range(size, tuned, size))]
    rng = np.random.default_rng(0)

    def loss(forward: Any, smoothing: float) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=str(given["precision"]) == "bfloat16"):
            logits, labels = forward()
            return functional.cross_entropy(logits, labels, label_smoothing=smoothing)

    def steps() -> None:
        for index in rng.permutation(len(batches)):
            optimiser.zero_grad()
            loss(batches[index], 0.1).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            schedule.step()

    @torch.no_grad()
    def quality() -> float:
        with torch.compiler.set_stance("force_eager"):
            return float(loss(prepare_batch(np.arange(tuned, len(given["targets"]))), 0.0))

    return {"tune": steps, "epoch": steps, "quality": quality}


def rgcn(folder: Path, mode: str) -> dict[str, Job]:
    import torch._inductor.config

    # PyTorch 2.16 has no torch.jit.script. PyTorch Geometric 2.8 calls it on import, for pooling.
    with mock.patch.object(torch.jit, "script", lambda target: target, create=True):
        import torch_geometric

    given = {name: torch.tensor(one) for name, one in np.load(folder / "rgcn.npz").items()}
    nodes, bases, width = given["bases"].shape
    layer = torch_geometric.nn.FastRGCNConv(nodes, width, len(given["mixing"]), num_bases=bases)
    layer.weight.data, layer.comp.data = given["bases"].swapaxes(0, 1).contiguous(), given["mixing"]
    layer.root.data[: len(given["root"])] = given["root"]
    edges = torch.stack([given["senders"], given["receivers"]]).long()
    relations, item_count = given["relations"].long(), int(given["items"])
    capturable = torch_device.uses_cuda_graphs(mode)
    optimiser = torch.optim.Adam(layer.parameters(), 3e-3, fused=True, capturable=capturable)
    last_loss = torch.zeros(())

    def compute_loss() -> torch.Tensor:
        vectors = layer(None, edges, relations)
        logits = vectors[given["mentions"]].mean(dim=1) @ vectors[:item_count].T
        return functional.cross_entropy(logits, given["targets"])

    # In PyTorch 2.11, this pass gives the layer's one-hot encoding the wrong dtype.
    torch._inductor.config.optimize_scatter_upon_const_tensor = False
    compute_loss = torch_device.compile_if_requested(compute_loss, mode)

    def update() -> None:
        optimiser.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimiser.step()
        last_loss.copy_(loss.detach())

    step = torch_device.capture_if_requested(update, mode)
    return {
        "steps": lambda: timeit.timeit(step, number=RGCN_STEPS),
        "quality": lambda: float(last_loss),
    }


if __name__ == "__main__":
    jobs: Any = {"generation": generation, "tuning": tuning, "rgcn": rgcn}[sys.argv[1]]
    torch_device.serve(lambda: jobs(Path(sys.argv[2]), *sys.argv[3:]))

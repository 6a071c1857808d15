"""The settings of `kgqr`."""

import dataclasses

from jaxrec.errors import InputError
from jaxrec.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class KGQRConfig(Settings):
    protocol = (*Settings.protocol, "simulator", "eta", "steps", "liked_from")

    simulator: str = setting(
        "logged",
        "Reward the likes in the log, or a factorisation's ratings as the paper does.",
        choices=("logged", "mf"),
    )
    eta: float = setting(0.0, "The bonus for each like in a row, and the cost of each dislike.")
    steps: int = setting(32, "Items shown in an episode.", at_least=1, below=129)
    liked_from: float | None = setting(
        None, "The lowest rating that is a like; by default from the scale.", at_least=-1e9
    )
    baselines: bool = setting(True, "Train, tune and score the baselines too.")

    graph: bool = setting(True, "Use the graph, for TransE, the GCN, candidates and paths.")
    width: int = setting(50, "The size of entity vectors and of the state.", at_least=1)
    transe_epochs: int = setting(4, "Epochs of TransE, of 64 steps or more.", at_least=1)
    gcn_layers: int = setting(2, "Layers of the GCN; 0 leaves it out.")
    tune_vectors: bool | None = setting(
        None, "Train the entity vectors with the policy; by default if there is no prior."
    )
    selection: bool = setting(True, "Choose among candidates, not the whole catalogue.")
    candidates: int | None = setting(
        None, "The size of the candidate set; by default from the simulator.", at_least=1
    )
    graph_places: int = setting(
        100, "How many of its places go to the graph; popular items keep at least one a step."
    )
    hops: int = setting(2, "How far from a liked item a candidate may be.", at_least=1, below=9)
    neighbours: int = setting(
        128, "How many of the items within that reach each item keeps.", at_least=1, below=4097
    )
    advantage: str = setting(
        "dot", "A(i, s) is a dot product, or has a hidden layer.", choices=("dot", "mlp")
    )
    head_width: int = setting(16, "The size of the layers of V and A.", at_least=1)

    prior: bool = setting(
        True, "Let Q correct an estimate from the training users' tastes and the graph's paths."
    )
    rank: int = setting(32, "The dimensions of a taste.", at_least=1, below=513)
    noise: float = setting(0.15, "How far the prior distrusts one answer.", at_least=0.001)
    survey: int = setting(
        64, "With mf, the prior comes from showing each item this many times.", at_least=1
    )

    warm_epochs: int = setting(6, "Epochs of supervised training before Q-learning; 0 for none.")
    warm_learning_rate: float = setting(3e-3, "Adam's step size in those.")
    learning_rate: float = setting(1e-4, "Adam's step size in Q-learning.")
    discount: float = setting(0.7, "γ, the weight of the next state's value.", below=1)
    target_rate: float = setting(0.01, "τ, the step of the target network.", below=1.01)
    epsilon: float = setting(0.05, "The chance of showing a random candidate.", below=1.01)
    replay: int = setting(500_000, "Interactions that the buffer holds.", at_least=1, below=2**28)
    batch_size: int | None = setting(
        None,
        "Users who act at once, and episodes in the update that follows; by default from the data "
        "and the device.",
        at_least=1,
    )
    episodes: int | None = setting(None, "Episodes an epoch; by default likewise.", at_least=1)
    patience: int = setting(2, "Epochs without a gain before stopping.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.candidates or self.steps) < self.steps:
            raise InputError(f"candidates must be at least steps ({self.steps})")

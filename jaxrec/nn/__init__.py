"""Pure Linen modules and functions on arrays: no ids or flags, and no files but BART's."""

from jaxrec.nn.attention import SelfAttentionWeights, time_aware_weights
from jaxrec.nn.bart import Bart, BartShape, extend_vocabulary
from jaxrec.nn.bart_checkpoint import load_bart
from jaxrec.nn.belief import Belief
from jaxrec.nn.candidates import select_candidates
from jaxrec.nn.decoding import generate, generate_from
from jaxrec.nn.dqn import Dueling, double_q_target, epsilon_greedy, soft_update
from jaxrec.nn.dropout import Dropout
from jaxrec.nn.encoder import SequenceEncoder
from jaxrec.nn.gcn import GCN
from jaxrec.nn.graph import RGCN, deduplicate_messages, relational_graph
from jaxrec.nn.losses import pairwise_loss, sampled_softmax_loss, softmax_loss, sum_in_chunks
from jaxrec.nn.mutual import mutual_attention, mutual_weights
from jaxrec.nn.nfm import NFM, IdEmbedding, pairwise_interactions
from jaxrec.nn.products import dot_scores
from jaxrec.nn.recurrent import MaskedGRU
from jaxrec.nn.replay import Replay
from jaxrec.nn.search import Beams, Search, Sequences, beam_search
from jaxrec.nn.selection import sample_logits, top_k
from jaxrec.nn.transe import TransE
from jaxrec.nn.transformer import Attention, Block, Cache
from jaxrec.nn.words import LocalAttention, WeightedPooling, WordConvolution

__all__ = [
    "GCN",
    "NFM",
    "RGCN",
    "Attention",
    "Bart",
    "BartShape",
    "Beams",
    "Belief",
    "Block",
    "Cache",
    "Dropout",
    "Dueling",
    "IdEmbedding",
    "LocalAttention",
    "MaskedGRU",
    "Replay",
    "Search",
    "SelfAttentionWeights",
    "SequenceEncoder",
    "Sequences",
    "TransE",
    "WeightedPooling",
    "WordConvolution",
    "beam_search",
    "deduplicate_messages",
    "dot_scores",
    "double_q_target",
    "epsilon_greedy",
    "extend_vocabulary",
    "generate",
    "generate_from",
    "load_bart",
    "mutual_attention",
    "mutual_weights",
    "pairwise_interactions",
    "pairwise_loss",
    "relational_graph",
    "sample_logits",
    "sampled_softmax_loss",
    "select_candidates",
    "soft_update",
    "softmax_loss",
    "sum_in_chunks",
    "time_aware_weights",
    "top_k",
]

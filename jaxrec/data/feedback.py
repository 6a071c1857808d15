"""What a log's values mean: markers for "not rated", and negative feedback."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float

from jaxrec.data.columns import match_cells, to_mask

_NEGATIVE_EVENT = (
    r"^(order|item|product|purchase|user)?(refund|return|dislike|unlike|cancel+(ation)?|chargeback"
    r"|thumbs?down|downvote|notinterested|hide|hidden|removed?from(cart|basket|wishlist))"
    r"(s|d|ed)?(order|item|product|purchase|request(ed)?)?$"
)
_NEGATIVE_QUANTITY = r"^[-−(]\s*[0.,]*[1-9]|[1-9][\d.,]*-$"
_HIGH_MARKERS = (99, 999, 9999)
# With a smaller share in the upper half of their range, values are counts, not a scale.
_MIN_UPPER_SHARE = 0.1


def find_unrated_markers(
    ratings: Float[np.ndarray, " events"], is_full_matrix: bool
) -> list[float]:
    """The values of 0 or less, and such as 99, that are set apart from the scale of the others.

    Args:
        ratings: NaN where there is none.
        is_full_matrix: Whether every user has a row for every item, so that most may be filler.
    """
    values, counts = np.unique(ratings[~np.isnan(ratings)], return_counts=True)
    markers: list[float] = []
    if len(values) > 3 and values[-1] in _HIGH_MARKERS and values[-1] > 5 * values[-2]:
        markers, values, counts = [float(values[-1])], values[:-1], counts[:-1]
    first = 0
    while first < len(values) - 1 and _is_marker(values[first:], counts[first:]):
        first += 1
    if is_full_matrix and len(values) > 1 and values[0] == 0 and 2 * counts[0] > counts.sum():
        first = 1
    return values[:first].tolist() + markers


def _is_marker(values: Float[np.ndarray, " values"], counts: np.ndarray) -> bool:
    """Whether the lowest of the sorted `values` is outside the scale of the rest."""
    lowest, following, highest = values[0], values[1], values[-1]
    set_apart = following - lowest > np.diff(values[1:]).max(initial=0)
    if lowest > 0:
        return False
    if following < 0:  # As -99 below a scale from -10 to 10.
        return set_apart and -lowest > 1.5 * np.abs(values[1:]).max()
    if lowest < 0:  # Unless it is the lower end of a symmetric scale, or a thumb down.
        is_scale = -lowest == highest or (lowest >= -2 and highest <= 2)
        return not is_scale and (set_apart or highest >= 5 * -lowest)
    if len(values) < 3 or highest <= 1:
        return False
    # A 0 next to the scale is set apart by its frequency, where ratings are mostly high.
    upper = int(counts[1:][values[1:] > (following + highest) / 2].sum())
    lower = int(counts[1:].sum()) - upper
    is_spike = len(values) > 4 and upper > lower and counts[0] > max(2 * lower, upper / 2)
    return (set_apart and following >= highest / 5) or is_spike


def compute_positive_threshold(ratings: Float[np.ndarray, " events"] | None) -> float:
    """The midpoint of the scale, which starts at 1 or lower. For counts, such as plays, it is 0."""
    given = np.zeros(0) if ratings is None else ratings[~np.isnan(ratings)]
    values, counts = np.unique(given, return_counts=True)
    if len(values) < 2:
        return 0.0
    low, top = min(float(values[0]), 1), len(values) - 1
    while top > 3 and values[top] - values[top - 1] > 0.75 * (values[top - 1] - low):
        top -= 1  # A stray 10 among stars does not widen their scale.
    midpoint = (low + float(values[top])) / 2
    is_count = len(values) > 3 and counts[values >= midpoint].sum() < _MIN_UPPER_SHARE * len(given)
    return 0.0 if is_count else midpoint


def find_negative_events(names: pa.Array) -> Bool[np.ndarray, " events"]:
    """By the event's name, in any case and with any punctuation."""
    encoded = names.dictionary_encode()
    plain = pc.replace_substring_regex(pc.utf8_lower(encoded.dictionary), r"[^\pL]", "")
    return to_mask(pa.array(match_cells(plain, _NEGATIVE_EVENT)).take(encoded.indices))


def find_negative_quantities(quantities: pa.Array) -> Bool[np.ndarray, " events"]:
    """From text, since a quantity may have a unit, or an accountant's parentheses."""
    encoded = quantities.dictionary_encode()
    negative = match_cells(encoded.dictionary, _NEGATIVE_QUANTITY)
    return to_mask(pa.array(negative).take(encoded.indices))

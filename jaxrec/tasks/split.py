"""What every task's split of its data has."""

import dataclasses

TRAIN, VALIDATION, TEST = range(3)


@dataclasses.dataclass(frozen=True, eq=False)
class Split[Cases]:
    """Cases have a length, and `.unscored`: how many others were left out, by reason.

    Attributes:
        sizes: For run.json: of "train", "validation" and "test", and any other counts.
    """

    validation: Cases
    test: Cases | None
    sizes: dict[str, int]

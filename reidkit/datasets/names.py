"""A data set's name says which of its people a model saw: `CUHK01:486 (split 3)`. Model cards list these names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from reidkit.errors import UsageError


class DatasetName(NamedTuple):
    family: str
    protocol: str = ""
    split: int | None = None

    def __str__(self) -> str:
        protocol = f":{self.protocol}" if self.protocol else ""
        return self.family + protocol + ("" if self.split is None else f" (split {self.split})")

    @classmethod
    def parse(cls, text: str) -> "DatasetName":
        match = re.fullmatch(r"(.*?)(?::(\w+))?(?: \(split (\d+)\))?", text, re.DOTALL)
        assert match
        return cls(match[1], match[2] or "", int(match[3]) if match[3] else None)


def select_unseen_split(name: str, trained_on: Iterable[str], requested_split: int | None) -> int | None:
    """`requested_split`, or else the only split whose test people the model has not seen. None means any."""
    test_set = DatasetName.parse(name)
    for training_set in map(DatasetName.parse, trained_on):
        families = {training_set.family, test_set.family}
        if len(families) > 1 and families != {"CUHK03", "CUHK03-NP"}:
            continue
        # In each split of CUHK01, the 100 test people are among the 486.
        has_leak = (
            training_set.protocol == "train"
            or test_set.protocol == "test"
            or (training_set.protocol, test_set.protocol) == ("100", "486")
        )
        has_leak |= training_set.split is not None and test_set.split is None and test_set.family == "CUHK03-NP"
        if has_leak or len(families) > 1:
            raise UsageError(
                f"the model was trained on {training_set}, which holds test people of {test_set._replace(split=None)}"
            )
        if training_set.split is not None and test_set.split is not None:
            if requested_split not in (None, training_set.split):
                raise UsageError(
                    f"the model was trained on {training_set}, which holds test people of split {requested_split}"
                )
            requested_split = training_set.split
    return requested_split

"""An attention mask, and how much of the scores it keeps."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..basics.errors import suggestion
from ..basics.validation import keyword, normalize_keys
from .costs.formulas import visible_share

_MAX_ROWS_COUNTED = 32
_Count = Annotated[int, Field(gt=0)]


class Mask(BaseModel):
    """Query i stands at key `offset + i`. A mask on a checked step has `queries` and `keys`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    causal: bool = False
    window: _Count | None = None
    """How many keys a query sees, its own among them. On each side, if it is not causal."""
    density: Annotated[float, Field(gt=0, le=1)] = 1
    """The share of the blocks that a block-sparse mask keeps, of those that the rest leaves."""
    queries: _Count | None = None
    keys: _Count | None = None
    offset: int | None = None
    """By default the queries are the last of the keys, as when there is a KV cache."""

    @model_validator(mode="before")
    @classmethod
    def _any_spelling(cls, value: Any) -> Any:
        if not isinstance(value, dict | str):
            return value
        entries: dict[str, Any] = mask_entries(value)
        for key in entries.keys() - cls.model_fields.keys():
            raise ValueError(f"a mask has no {key!r}; {suggestion(key, cls.model_fields)}")
        return {"causal": "window" in entries} | entries

    @property
    def _reach(self) -> tuple[int, int | None, int | None]:
        """The first query's own key, and how many a query sees before and after its own."""
        own = max((self.keys or 1) - (self.queries or 1), 0) if self.offset is None else self.offset
        before = self.window - 1 if self.window else None
        return own, before, 0 if self.causal else before

    @property
    def visible_share(self) -> float:
        """Of the scores."""
        own, before, after = self._reach
        lengths = self.queries or 1, self.keys or 1
        return self.density * visible_share(*lengths, before=before, after=after, offset=own)

    def visited_share(self, query_block: int, key_block: int) -> float:
        """Of the scores' blocks, those that hold a visible score. A kernel skips the others."""
        (own, before, after), keys = self._reach, self.keys or 1
        rows, columns = -(-(self.queries or 1) // query_block), -(-keys // key_block)
        sampled = min(rows, _MAX_ROWS_COUNTED)
        visited = 0
        for number in range(sampled):
            first = own + (2 * number + 1) * rows // (2 * sampled) * query_block
            start = 0 if before is None else max(first - before, 0)
            end = keys if after is None else min(first + query_block + after, keys)
            visited += max(-(-end // key_block) - start // key_block, 0)
        return max(self.density * visited / (sampled * columns), self.visible_share)

    @property
    def seen_key_share(self) -> float:
        """Of the keys, those that some query must see."""
        (own, before, after), keys = self._reach, self.keys or 1
        first = 0 if before is None else max(own - before, 0)
        end = keys if after is None else min(own + (self.queries or 1) + after, keys)
        return self.density * (end - first) / keys


def mask_entries(spelling: Any) -> dict[str, Any]:
    """From an object, or from text such as `causal` or `window=1024,density=0.5`."""
    if not isinstance(spelling, str):
        return {key: item for key, item in normalize_keys(spelling).items() if item is not None}
    # A comma inside brackets belongs to a formula.
    parts = (part.partition("=") for part in re.split(r",(?![^(]*\))", spelling) if part.strip())
    entries: dict[str, Any] = {}
    for word, has_value, value in parts:
        if not has_value and keyword(word) in Mask.model_fields.keys() - {"causal"}:
            raise ValueError(f"{keyword(word)} needs a value, as in window=1024 or density=0.25")
        entries[keyword(word)] = value.strip() if has_value else True
    return entries

"""Steps that touch only a part of their tensors: masked attention, grouped matmuls and gathers."""

from collections.abc import Sequence

from ..basics.errors import InputError
from .dataflow import Flow
from .flops import grouped_operand
from .masks import Mask
from .op_types import is_elementwise, is_movement
from .step_format import Step, Tensor


def spread_masks(steps: Sequence[Step], places: Sequence[str]) -> None:
    """A mask on one step of an attention holds for every step that makes or reads its scores."""
    if not any(step.mask for step in steps):
        return
    scores = _Scores(steps)
    for index, place in enumerate(places):
        try:
            scores.follow_forward(index)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
    for index in reversed(range(len(steps))):
        scores.follow_back(index)


class _Scores:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps, self._flow = steps, Flow(steps)
        self._masks: dict[int, Mask] = {}
        """By the id of each use of a tensor of scores."""

    def follow_forward(self, index: int) -> None:
        step = self._steps[index]
        for tensor in step.inputs:
            made = self._flow.read[index, tensor.name]
            inherited = self._masks.get(id(made.tensor)) if made.producer is not None else None
            if inherited and step.family != "collective":
                lengths = {"queries": inherited.queries, "keys": inherited.keys}
                own = step.mask and step.mask.model_copy(update=lengths)
                self._apply(step, own or inherited, tensor)
                return
        if step.mask:
            tensor = _stated_scores(step, step.mask)
            self._apply(step, _sized(step.mask, tensor), tensor)

    def follow_back(self, index: int) -> None:
        """Scores that every reader masks need not be computed."""
        step, made = self._steps[index], self._steps[index].outputs[0]
        value = self._flow.written[index, made.name]
        is_plain = step.on_mxu or is_elementwise(step.op_type) or is_movement(step.op_type)
        if step.mask or not is_plain or not value.is_intermediate or len(step.outputs) > 1:
            return
        uses = (t for at in value.readers for t in self._steps[at].inputs if t.name == made.name)
        mask, *others = (self._masks.get(id(tensor)) for tensor in uses)
        if mask and all(other == mask for other in others):
            self._apply(step, mask, made)

    def _apply(self, step: Step, mask: Mask, scores: Tensor) -> None:
        step.mask = mask
        for tensor in step.inputs + step.outputs:
            is_alike = not step.on_mxu and tensor.array.elements == scores.array.elements
            if tensor is scores or is_alike:
                self._masks[id(tensor)] = mask
                tensor.narrow(mask.visible_share)
        if step.on_mxu and mask.keys != mask.queries:
            for tensor in step.inputs[:2]:
                if mask.keys in tensor.shape and mask.queries in scores.shape:
                    tensor.narrow(1 if tensor is scores else mask.seen_key_share)


def _stated_scores(step: Step, mask: Mask) -> Tensor:
    """The scores of the first step that has the mask: its result, unless it reduces them."""
    if not step.on_mxu:
        return max(step.outputs + step.inputs, key=lambda tensor: tensor.array.elements)
    lengths = (mask.queries or 1) * (mask.keys or 1)
    fitting = (t for t in step.outputs[:1] + step.inputs[:2] if t.array.elements % lengths == 0)
    return next(fitting, step.outputs[0])


def _sized(mask: Mask, scores: Tensor) -> Mask:
    """The last two dimensions of the scores are the queries and the keys, unless it says."""
    last_two = (1, 1, *scores.shape)[-2:]
    queries, keys = mask.queries or last_two[0], mask.keys or last_two[1]
    if scores.array.elements % (queries * keys):
        raise ValueError(
            f"its mask has {queries} queries and {keys} keys, which {scores.name}"
            f" {scores.array.label} does not hold"
        )
    sized = mask.model_copy(update={"queries": queries, "keys": keys})
    if not sized.visible_share:
        raise ValueError(f"its mask hides all {keys} keys from every query; check the offset")
    return sized


def narrow_lookups(step: Step) -> None:
    """A gather reads no more than it writes, and each row of a grouped matmul meets one group."""
    if step.op_type == "gather" and step.inputs:
        table = max(step.inputs, key=lambda tensor: tensor.array.elements)
        table.narrow(sum(tensor.array.elements for tensor in step.outputs) / table.array.elements)
    elif (weights := grouped_operand(step)) and weights is not step.outputs[0]:
        weights.narrow(step.outputs[0].shape[0] / weights.shape[0])

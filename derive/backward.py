"""The backward pass of a template. A gradient is named after its tensor: dX for X."""

from copy import deepcopy

from .steps_text import Entry

_SOFTMAX_GRADIENT_FLOPS = 4
"""For each score, of P · (dP − Σ P · dP)."""
_SWAPPED = {"gather": "scatter_add", "scatter_add": "gather"}


def backward_steps(forward: list[Entry]) -> list[Entry]:
    steps: list[Entry] = []
    made: set[str] = set()
    for step in reversed(forward):
        for gradient in _gradients(step):
            # A tensor with several readers gets the sum of their gradients.
            gradient["inputs"] += [t for t in gradient["outputs"] if t["name"] in made]
            made.update(tensor["name"] for tensor in gradient["outputs"])
            steps.append(gradient)
    return deepcopy(steps)


def attention_backward_steps(forward: list[Entry]) -> list[Entry]:
    """As flash attention does it: one kernel computes the weights again, and then four matmuls."""
    again = deepcopy(forward)
    inner = {step["outputs"][0]["name"] for step in forward[:-1]}
    for tensor in (tensor for step in again for tensor in step["inputs"] + step["outputs"]):
        tensor["name"] += "_again" * (tensor["name"] in inner)
    scores, softmax, mix = again[0], again[-2], again[-1]
    weights = softmax["outputs"][0]
    softmax_gradient = {
        "name": "softmax_grad",
        "op_type": "elementwise",
        "flops_formula": f"{_SOFTMAX_GRADIENT_FLOPS}*{_elements(weights)}",
        "inputs": [_gradient_of(weights), weights],
        "outputs": [_gradient_of(scores["outputs"][0])],
    }
    steps = [
        *(step | {"name": f"{step['name']}_again"} for step in again[:-1]),
        *reversed(_gradients(mix)),
        softmax_gradient,
        *_gradients(scores),
    ]
    return [deepcopy(step) for step in as_one_kernel(steps)]


def as_one_kernel(steps: list[Entry]) -> list[Entry]:
    return steps[:1] + [step | {"fusable_with_prev": True} for step in steps[1:]]


def _gradient_of(tensor: Entry) -> Entry:
    return tensor | {"name": "d" + tensor["name"].removesuffix("_again")}


def _elements(tensor: Entry) -> str:
    return "*".join(tensor["shape"])


def _gradients(step: Entry) -> list[Entry]:
    incoming = _gradient_of(step["outputs"][0])
    if step["op_type"] == "matmul":
        batch = "b" * (len(incoming["shape"]) - 2)
        equation = step.get("einsum", f"{batch}mk,{batch}kn->{batch}mn")
        left, right, out = equation.replace("->", ",").split(",")
        first, second = step["inputs"]
        return [
            _product(f"{out},{right}->{left}", incoming, second, first),
            _product(f"{left},{out}->{right}", first, incoming, second),
        ]
    # A vector step's gradient is taken to cost what the step does.
    op_type = _SWAPPED.get(step["op_type"], step["op_type"])
    gradient: Entry = {"name": f"{step['name']}_grad", "op_type": op_type}
    if op_type == "scatter_add":
        gradient["flops_formula"] = _elements(incoming)
    elif "flops_formula" in step and op_type != "gather":
        gradient["flops_formula"] = step["flops_formula"]
    saved = step["inputs"][step["op_type"] == "gather" :]
    outputs = step["inputs"][: 1 if step["op_type"] == "gather" else None]
    return [gradient | {"inputs": [incoming, *saved], "outputs": [*map(_gradient_of, outputs)]}]


def _product(equation: str, left: Entry, right: Entry, of: Entry) -> Entry:
    result = _gradient_of(of)
    step = {"name": result["name"], "op_type": "matmul", "einsum": equation}
    return step | {"inputs": [left, right], "outputs": [result]}

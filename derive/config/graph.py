"""A block of a model as a list of operations, each of which knows its own backward pass."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ..steps_text import Entry
from .arrays import BATCH_AXES, Array, Dim, Layout, product
from .quantization import Quantization

EXPERT_LETTER = "e"
_TRANSPOSED = {
    "all_gather": "reduce_scatter",
    "reduce_scatter": "all_gather",
    "all_to_all": "all_to_all",
}


@dataclass
class Op:
    name: str
    op_type: str
    inputs: list[Array]
    outputs: list[Array]
    keys: Entry = field(default_factory=Entry)
    """Its other keys in steps.json."""
    fused: bool = False


@dataclass
class Matrix:
    """A weight as a device multiplies by it, and the shard of it that the device keeps."""

    used: Array
    stored: Array
    shard_axes: list[str]
    replica_axes: list[str]
    extras: list[Array]
    """Its scales."""
    operand_dtype: str | None


class Gradients:
    """The newest gradient of each array, as the backward pass goes."""

    def __init__(self) -> None:
        self.of: dict[str, Array] = {}
        self.of_weights: dict[Array, list[Array]] = {}
        """By the stored weight. A tied embedding has two."""

    def flow_into(self, op: Op, *arrays: Array) -> Op:
        """`op` makes their gradients, and adds what they have had from other uses."""
        for array in arrays:
            if earlier := self.of.get(array.name):
                op.inputs.append(earlier)
            self.of[array.name] = Array(f"d_{array.name}", array.dims, array.dtype)
            op.outputs.append(self.of[array.name])
        return op


@dataclass
class Node:
    forward: list[Op]
    backward: Callable[[Gradients], list[Op]]


def contraction(name: str, operands: Sequence[Array], result: Array, **keys: object) -> Op:
    """Operands past the second, such as a bias, take no part in the product."""
    left, right = operands[:2]
    if EXPERT_LETTER in left.letters + right.letters + result.letters:
        return Op(name, "grouped_matmul", list(operands), [result], keys)
    einsum = f"{left.letters},{right.letters}->{result.letters}"
    return Op(name, "matmul", list(operands), [result], {"einsum": einsum, **keys})


class Block:
    """Operations that run `repeat` times, each time with other weights."""

    def __init__(self, name: str, layout: Layout, dtype: str, repeat: str | None = None) -> None:
        self.name, self.layout, self.dtype, self.repeat = name, layout, dtype, repeat
        self.nodes: list[Node] = []
        self.matrices: dict[str, Matrix] = {}
        """By the name that they are used under."""
        self.parameters: Counter[str] = Counter()
        self.flops: Counter[str] = Counter()
        """Formulas for one repetition of the forward pass, on all devices together."""

    def array(self, name: str, *dims: Dim) -> Array:
        return Array(f"{self.name}.{name.replace('/', '.')}", dims, self.dtype)

    def vector(self, name: str, *dims: Dim) -> Array:
        """A bias or a norm's scale. It is too small for its gradient to count."""
        self.parameters[product(dim.whole for dim in dims)] += 1
        return replace(self.array(name, *dims), holds="weights")

    def matrix(
        self,
        name: str,
        dims: Sequence[Dim],
        shard_axes: Sequence[str],
        quantization: Quantization | None = None,
        touched: str | None = None,
    ) -> Matrix:
        used = replace(self.vector(f"{name}.weight", *dims), touched=touched)
        extras: list[Array] = []
        if quantization:
            used = replace(used, dtype=quantization.weight_dtype)
        stored, axes = used, self.layout.present(*shard_axes)
        if axes:
            whole_dims = [d for d in dims if d.whole == d.local and d.letter != EXPERT_LETTER]
            dim = next((d for d in whole_dims if d.whole == "MODEL"), whole_dims[0])
            shard = used.with_dim(dim, self.layout.split(dim, *axes, padded=True))
            stored = replace(shard, touched=None)
            used = replace(used, name=f"{used.name}.gathered", holds=None)
        if quantization and (group := quantization.weights_per_scale):
            whole = product(dim.whole for dim in dims)
            count = Dim("z", f"ceil({whole}/{group})", f"ceil({stored.elements}/{group})")
            scales = f"{stored.name}.scales"
            extras.append(Array(scales, (count,), quantization.scale_dtype, "weights", touched))
        owned = ["EP"] if EXPERT_LETTER in used.letters else []
        replicas = self.layout.present(*(a for a in BATCH_AXES if a not in axes + owned))
        operand_dtype = quantization and quantization.activation_dtype
        self.matrices[used.name] = Matrix(used, stored, axes, replicas, extras, operand_dtype)
        return self.matrices[used.name]

    def count_flops(self, *arrays: Array) -> None:
        dims = {dim.letter: dim.whole for array in arrays for dim in array.dims}
        self.flops[product(size for letter, size in dims.items() if letter != EXPERT_LETTER)] += 2

    def project(
        self, name: str, x: Array, matrix: Matrix, dims: Sequence[Dim], bias: Array | None = None
    ) -> Array:
        x = self._converted(name, x, matrix.operand_dtype) if matrix.operand_dtype else x
        y = self.array(name, *dims)
        self.count_flops(x, y, matrix.used)

        def backward(gradients: Gradients) -> list[Op]:
            dy, dw = gradients.of[y.name], self._weight_gradient(name, matrix)
            to_input = contraction(f"{name}_dx", [dy, matrix.used], x)
            return [
                *self._reduced(contraction(f"{name}_dw", [x, dy], dw), matrix, gradients),
                gradients.flow_into(replace(to_input, outputs=[]), x),
            ]

        operands = [x, matrix.used, *matrix.extras, *([bias] if bias else [])]
        self.nodes.append(Node([contraction(name, operands, y)], backward))
        return y

    def look_up(self, name: str, indices: Array, table: Matrix) -> Array:
        y = self.array(name, *indices.dims, table.used.dims[-1])

        def backward(gradients: Gradients) -> list[Op]:
            inputs, dw = [gradients.of[y.name], indices], self._weight_gradient(name, table)
            op = Op(f"{name}_dw", "scatter_add", inputs, [dw], {"flops_formula": y.elements})
            return self._reduced(op, table, gradients)

        self.nodes.append(Node([Op(name, "gather", [table.used, indices], [y])], backward))
        return y

    def apply(
        self,
        name: str,
        op_type: str,
        inputs: Sequence[Array],
        flops_per_element: int,
        *,
        dims: Sequence[Dim] = (),
        constants: Sequence[Array] = (),
        is_linear: bool = False,
    ) -> Array:
        """A vector operation. Unless it is linear, its gradient needs its inputs."""
        y = self.array(name, *(dims or inputs[0].dims))
        elements = (inputs[0] if op_type == "scatter_add" else y).elements

        def keys(flops: int) -> Entry:
            return {"flops_formula": product([str(flops), elements])} if flops else {}

        def backward(gradients: Gradients) -> list[Op]:
            needed = [gradients.of[y.name], *([] if is_linear else inputs), *constants]
            kind = "scatter_add" if op_type == "gather" else op_type
            flops = flops_per_element * (1 if is_linear else 2) or 1
            return [gradients.flow_into(Op(f"{name}_dx", kind, needed, [], keys(flops)), *inputs)]

        forward = Op(name, op_type, [*inputs, *constants], [y], keys(flops_per_element))
        self.nodes.append(Node([forward], backward))
        return y

    def add(self, name: str, first: Array, second: Array) -> Array:
        y = self.array(name, *first.dims)

        def backward(gradients: Gradients) -> list[Op]:
            dy = gradients.of[y.name]
            gradients.of |= {first.name: dy, second.name: replace(dy, dims=second.dims)}
            return []

        self.nodes.append(Node([Op(name, "elementwise", [first, second], [y])], backward))
        return y

    def exchange(self, name: str, op_type: str, x: Array, axis: str, dims: Sequence[Dim]) -> Array:
        """A collective that the next operation has to wait for."""
        if not self.layout.present(axis):
            return x
        y = self.array(name, *dims)

        def backward(gradients: Gradients) -> list[Op]:
            dy = [gradients.of[y.name]]
            op = Op(f"{name}_dx", _TRANSPOSED[op_type], dy, [], self.over([axis]))
            return [gradients.flow_into(op, x)]

        self.nodes.append(Node([Op(name, op_type, [x], [y], self.over([axis]))], backward))
        return y

    def over(self, axes: Sequence[str]) -> Entry:
        return {"mesh_axis": [self.layout.axes[axis] for axis in axes]}

    def without_gradient(self, *ops: Op) -> None:
        self.nodes.append(Node(list(ops), lambda _: []))

    def _converted(self, name: str, x: Array, dtype: str) -> Array:
        narrow = replace(x, name=f"{x.name}.{dtype}", dtype=dtype)
        if not any(narrow in node.forward[-1].outputs for node in self.nodes):
            self.without_gradient(Op(f"{name}_quantize", "convert", [x], [narrow]))
        return narrow

    def _weight_gradient(self, name: str, matrix: Matrix) -> Array:
        array = self.array(f"{name}.weight", *matrix.used.dims)
        return replace(array, name=f"d_{array.name}")

    def _reduced(self, op: Op, matrix: Matrix, gradients: Gradients) -> list[Op]:
        """`op`, and the sum of its weight gradient over the devices, which overlaps with it."""
        ops = [op]
        sums = {"reduce_scatter": matrix.shard_axes, "all_reduce": matrix.replica_axes}
        for op_type, axes in sums.items():
            if axes:
                part = ops[-1].outputs[0]
                summed = Array(f"{part.name}.{op_type}", matrix.stored.dims, part.dtype)
                name = f"{op.name}_{op_type}"
                ops.append(Op(name, op_type, [part], [summed], self.over(axes), fused=True))
        ops[-1].outputs = [replace(ops[-1].outputs[0], holds="gradients")]
        gradients.of_weights.setdefault(matrix.stored, []).extend(ops[-1].outputs)
        return ops

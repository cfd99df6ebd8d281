"""HloProto and HloModuleProto, given the text form's names so that both yield the same rows."""

import math
import struct
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError

from ...basics.shapes import Array, Shape, format_shape
from ...protos import hlo_pb2 as pb
from .frames import Frame, user_lines
from .heap import memory_tables
from .limits import Limits
from .module import (
    Instruction,
    Module,
    is_collective,
    placement_of,
    scalar_constant,
    without_defaults,
)
from .replica_groups import (
    Groups,
    iota_groups,
    listed_groups,
    mesh_groups,
    paired_groups,
    parse_pairs,
)

_TUPLE = 13
_DTYPES_BY_NUMBER = (
    "invalid pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 tuple opaque c64 bf16 token c128"
    " f8e5m2 f8e4m3fn s4 u4 f8e4m3b11fnuz f8e5m2fnuz f8e4m3fnuz s2 u2 f8e4m3 f8e3m4 s1 u1"
    " f4e2m1fn f8e8m0fnu buffer f6e3m2fn f6e2m3fn"
)
_DTYPES = dict(enumerate(_DTYPES_BY_NUMBER.split()))
_PAIRED = ("collective-permute", "send", "recv")
_PRECISIONS = {1: "high", 2: "highest"}
_ALGORITHM_PRECISIONS = {7: "high", 8: "highest", 11: "highest", 13: "highest"}


def parse_hlo_proto(content: bytes) -> Module:
    """Raises ValueError where the content is not a whole module."""
    proto = _decode(content)
    try:
        return _ModuleReader(proto).module()
    except (LookupError, RecursionError):
        raise ValueError("it refers to instructions that it does not hold") from None


def _decode(content: bytes) -> pb.HloProto:
    for is_wrapped in (True, False):
        proto = pb.HloProto()
        try:
            (proto if is_wrapped else proto.hlo_module).ParseFromString(content)
        except DecodeError:
            continue
        if proto.hlo_module.computations:
            return proto
    raise ValueError("it does not parse")


def _shape(shape: pb.Shape) -> Shape:
    if shape.element_type == _TUPLE:
        return tuple(map(_shape, shape.tuple_shapes))
    layout = shape.layout
    return Array(
        _DTYPES.get(shape.element_type, "unknown"),
        tuple(max(size, 0) for size in shape.dimensions),
        tuple(max(axis, 0) for axis in layout.minor_to_major),
        tuple(tuple(tile.dimensions) for tile in layout.tiles),
        max(layout.element_size_in_bits, 0),
        max(layout.memory_space, 0),
    )


def _frames(index: pb.StackFrameIndex) -> dict[int, Frame]:
    frames: dict[int, Frame] = {}
    for key, frame in enumerate(index.stack_frames, start=1):
        location = index.file_locations[frame.file_location_id - 1]
        source_line = f"{index.file_names[location.file_name_id - 1]}:{location.line}"
        frames[key] = Frame(source_line, frame.parent_frame_id)
    return frames


class _ModuleReader:
    def __init__(self, proto: pb.HloProto) -> None:
        self._proto, self._module = proto, proto.hlo_module
        self._computations = {c.id: c for c in self._module.computations}
        self._shapes: dict[bytes, str] = {}
        self._limits = Limits()
        self._wrappers: set[int] = set()
        self._async_kinds: dict[str, str] = {}
        self._user_lines = user_lines(_frames(self._module.stack_frame_index))

    def module(self) -> Module:
        by_computation = {key: self._instructions(c) for key, c in self._computations.items()}
        kept = (rows for key, rows in by_computation.items() if key not in self._wrappers)
        entry = self._computations[self._module.entry_computation_id]
        instructions = [instruction for rows in kept for instruction in rows]
        memory = memory_tables(self._proto, [i for rows in by_computation.values() for i in rows])
        module = Module(
            self._module.name,
            "proto",
            entry.name,
            instructions,
            self._module.HasField("schedule"),
            self._devices(),
            buffers=memory.pop("buffers", []),
            memory=memory,
            mesh=self._mesh(),
        )
        return self._limits.check_whole(module)

    def _instructions(self, computation: pb.HloComputation) -> list[Instruction]:
        # An id's upper half may name its computation; operands then use the lower half alone.
        by_id = {item.id & 0xFFFFFFFF: item for item in computation.instructions}
        order: Sequence[pb.HloInstruction] = computation.instructions
        if computation.id in self._module.schedule.sequences:
            sequence = self._module.schedule.sequences[computation.id].instruction_ids
            order = [by_id[key & 0xFFFFFFFF] for key in sequence]
        rows: list[Instruction] = []
        for item in order:
            operands = [by_id[key & 0xFFFFFFFF].name for key in item.operand_ids]
            row = Instruction(computation.name, item.name, item.opcode, self._shape(item), operands)
            row.is_root = (item.id ^ computation.root_id) & 0xFFFFFFFF == 0
            described = self._unwrap_async(item, row)
            if item.is_host_transfer or item.async_execution_thread or item.frontend_attributes.map:
                marks = f"{item.async_execution_thread} {dict(item.frontend_attributes.map)}"
                row.placement = placement_of(marks, is_host_transfer=item.is_host_transfer)
            if described is not None:
                row.attributes = _attributes(described, row.shape)
                called = described.called_computation_ids
                row.called_computations = [self._computations[key].name for key in called]
                item = described
                if is_collective(item.opcode):
                    row.groups, row.channel = _groups(item), item.channel_id or None
                    if row.groups and row.groups.size and not item.opcode.startswith(_PAIRED):
                        row.attributes["group_size"] = row.groups.size
            if item.opcode == "constant":
                row.literal = item.literal
            row.backend_config = self._backend_config(item)
            row.scope = item.metadata.op_name or None
            row.source_line = self._source_line(item.metadata)
            rows.append(self._limits.check(row))
        return rows

    def _shape(self, item: pb.HloInstruction) -> str:
        key = item.shape.SerializeToString()
        if key not in self._shapes:
            self._shapes[key] = format_shape(_shape(item.shape))
        return self._shapes[key]

    def _unwrap_async(self, item: pb.HloInstruction, row: Instruction) -> pb.HloInstruction | None:
        """Text prints an `async-start` around a lone `call` as `call-start`. So do we.

        Returns the instruction that holds the attributes, if there is one.
        """
        if not item.opcode.startswith("async-"):
            return item
        if item.opcode != "async-start":
            kind = self._async_kinds[row.name] = self._async_kinds[row.operands[0]]
            row.opcode = item.opcode.replace("async", kind)
            return None
        wrapper = self._computations[item.called_computation_ids[0]]
        work = [inner for inner in wrapper.instructions if inner.opcode != "parameter"]
        self._async_kinds[row.name] = work[0].opcode if len(work) == 1 else "async"
        if len(work) != 1:
            return item
        self._wrappers.add(wrapper.id)
        row.opcode = f"{work[0].opcode}-start"
        described = pb.HloInstruction()
        described.CopyFrom(work[0])
        described.metadata.CopyFrom(item.metadata)
        described.backend_config = (self._backend_config(item) or "").encode()
        described.ClearField("backend_config_payload")
        return described

    def _backend_config(self, item: pb.HloInstruction) -> str | None:
        payload = item.backend_config_payload
        shared = self._module.payloads[payload.id] if payload.HasField("id") else payload.value
        return (shared or item.backend_config).decode(errors="replace") or None

    def _source_line(self, metadata: pb.OpMetadata) -> str | None:
        stated = f"{metadata.source_file}:{metadata.source_line}" if metadata.source_file else None
        return self._user_lines.get(metadata.stack_frame_id, stated)

    def _mesh(self) -> dict[str, int]:
        shardings = self._module.spmd_parameters_shardings
        meshes = ({a.name: a.size for a in s.named_sharding.mesh.axes} for s in shardings)
        return next((mesh for mesh in meshes if mesh and "axis_0" not in mesh), {})

    def _devices(self) -> int:
        """The proto has no num_partitions. Its shardings and device assignment imply it."""
        module = self._module
        pending = [module.spmd_output_sharding, *module.spmd_parameters_shardings]
        assignment = module.device_assignment
        counts = [1, assignment.replica_count * assignment.computation_count]
        while pending:
            sharding = pending.pop()
            pending += sharding.tuple_shardings
            counts.append(math.prod(sharding.tile_assignment_dimensions))
            counts.append(math.prod(axis.size for axis in sharding.named_sharding.mesh.axes))
        return max(counts)


def _attributes(item: pb.HloInstruction, shape: str) -> dict[str, Any]:
    match item.opcode:
        case "parameter":
            return {"parameter_number": item.parameter_number}
        case "get-tuple-element":
            return {"index": item.tuple_index}
        case "constant" if len(item.shape.dimensions) == 3 and (table := item.literal.s8s):
            # Attention kernels take a table of this form, with a 0 for each block to skip.
            return {"nonzero_share": 1 - table.count(0) / len(table)}
        case "constant":
            return without_defaults({"constant": _constant(item.literal, shape)})
        case _:
            pass
    attributes: dict[str, Any] = {
        "kind": item.fusion_kind,
        "dimensions": list(item.dimensions),
        "fft_length": list(item.fft_length),
        "direction": item.comparison_direction,
        "custom_call_target": item.custom_call_target,
        "slice_starts": [dimension.start for dimension in item.slice_dimensions],
        "feature_group_count": item.feature_group_count if item.feature_group_count > 1 else None,
    }
    if item.HasField("window"):
        attributes["window"] = _window(item.window.dimensions)
    if item.HasField("precision_config"):
        config = item.precision_config
        level = _PRECISIONS.get(max(config.operand_precision, default=0))
        attributes["precision"] = _ALGORITHM_PRECISIONS.get(config.algorithm, level)
    if item.HasField("convolution_dimension_numbers"):
        attributes["dim_labels"] = _dim_labels(item.convolution_dimension_numbers)
    if item.HasField("dot_dimension_numbers") or item.opcode == "ragged-dot":
        ragged = item.ragged_dot_dimension_numbers
        is_ragged = item.opcode == "ragged-dot"
        numbers = ragged.dot_dimension_numbers if is_ragged else item.dot_dimension_numbers
        attributes["rhs_group_dims"] = list(ragged.rhs_group_dimensions)
        attributes["lhs_contracting_dims"] = list(numbers.lhs_contracting_dimensions)
        attributes["rhs_contracting_dims"] = list(numbers.rhs_contracting_dimensions)
        attributes["lhs_batch_dims"] = list(numbers.lhs_batch_dimensions)
        attributes["rhs_batch_dims"] = list(numbers.rhs_batch_dimensions)
    return without_defaults(attributes)


def _constant(literal: pb.Literal, shape: str) -> int | float | str | None:
    dtype, scalar, _ = shape.partition("[]")
    if not scalar:
        return None
    values = [*literal.s32s, *literal.s64s, *literal.u32s, *literal.u64s, *literal.f32s]
    values += literal.preds
    if len(literal.bf16s) == 2:
        values += struct.unpack("<f", b"\0\0" + literal.bf16s)
    return scalar_constant(dtype, values[0]) if values else None


def _window(dimensions: Sequence[pb.WindowDimension]) -> dict[str, list[int]]:
    lists = {
        "size": ([d.size for d in dimensions], None),
        "stride": ([d.stride for d in dimensions], 1),
        "pad": ([d.padding_low for d in dimensions], 0),
        "lhs_dilate": ([d.base_dilation for d in dimensions], 1),
        "rhs_dilate": ([d.window_dilation for d in dimensions], 1),
    }
    return {key: sizes for key, (sizes, default) in lists.items() if set(sizes) - {default}}


def _dim_labels(n: pb.ConvolutionDimensions) -> str:
    def labels(letters: str, first: int, second: int, spatial: Sequence[int]) -> str:
        named = {first: letters[0], second: letters[1]}
        named |= {axis: str(at) for at, axis in enumerate(spatial)}
        return "".join(named[axis] for axis in sorted(named))

    lhs = labels(
        "bf", n.input_batch_dimension, n.input_feature_dimension, n.input_spatial_dimensions
    )
    kernel_features = n.kernel_input_feature_dimension, n.kernel_output_feature_dimension
    rhs = labels("io", *kernel_features, n.kernel_spatial_dimensions)
    out_axes = n.output_batch_dimension, n.output_feature_dimension
    return f"{lhs}_{rhs}->{labels('bf', *out_axes, n.output_spatial_dimensions)}"


def _groups(item: pb.HloInstruction) -> Groups | None:
    """None where they are impossible."""
    if pairs := item.frontend_attributes.map.get("_xla_send_recv_source_target_pairs"):
        return parse_pairs(pairs.decode(errors="replace"))
    if item.source_target_pairs:
        return paired_groups(tuple((pair.source, pair.target) for pair in item.source_target_pairs))
    is_iota = item.HasField("iota_collective_device_list")
    listed = item.collective_device_list
    iota = item.iota_collective_device_list if is_iota else listed.iota_replica_group_list
    try:
        if item.HasField("mesh_axes_replica_group_list"):
            mesh, axes = (
                item.mesh_axes_replica_group_list.mesh,
                item.mesh_axes_replica_group_list.axes,
            )
            return mesh_groups(
                tuple((axis.name, axis.size) for axis in mesh.axes),
                tuple(
                    (a.mesh_axis_index, a.sub_axis_info.pre_size, a.sub_axis_info.size)
                    for a in axes
                ),
                tuple(mesh.device_ids),
                (
                    tuple(mesh.iota_transform.reshape_dims),
                    tuple(mesh.iota_transform.transpose_perm),
                ),
            )
        if size := iota.num_devices_per_group:
            dims = tuple(iota.iota_reshape_dims) or (size * iota.num_replica_groups,)
            return iota_groups(size, dims, tuple(iota.iota_transpose_perm))
    except ValueError:
        return None
    return listed_groups(g.replica_ids for g in item.replica_groups or listed.replica_groups)

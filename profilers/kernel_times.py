"""Times good kernels on the device that JAX uses.

Each kernel feeds the next within one program. The time of a long chain less that of a single call
leaves out the host's dispatch, and what remains is the device's time for each call.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

_COLD_BYTES = 256 << 20
"""Operands take turns until they come to this much, so that none is still in a cache."""
_LONG_CHAIN, _SHORT_CHAIN = 33, 5
_BRIEF_NS = 50_000
"""A kernel below this gets the long chain, so that it stands out from the host's jitter."""
_TRIALS = 7
_SPLASH_BLOCK = 1024

Kernel = Callable[..., Any]


class KernelTimer:
    """Raises ImportError without JAX. Each time is in nanoseconds."""

    def __init__(self) -> None:
        self._jax: Any = import_module("jax")
        self._device = self._jax.local_devices()[0]
        self._generator = import_module("numpy").random.default_rng(0)
        self.platform: str = self._device.platform
        self.chip: str = self._device.device_kind
        self.version: str = self._jax.__version__

    def add_ns(self, elements: int) -> float:
        return self._time_ns(self._jax.numpy.add, (elements,), [(elements,)], "bfloat16")

    def matmul_ns(self, rows: int, side: int, dtype: str, precision: str) -> float:
        product = partial(self._jax.numpy.matmul, precision=precision)
        return self._time_ns(product, (rows, side), [(side, side)], dtype, scale=side**-0.5)

    def attention_ns(self, batch: int, heads: int, length: int, width: int, causal: bool) -> float:
        if self.platform == "tpu":
            kernel, shape = self.splash(heads, length, causal), (batch, heads, length, width)
        else:
            library = "cudnn" if self.platform == "gpu" else "xla"
            attend = self._jax.nn.dot_product_attention
            kernel = partial(attend, is_causal=causal, implementation=library)
            shape = (batch, length, heads, width)
        return self._time_ns(kernel, shape, [shape, shape], "bfloat16")

    def splash(self, heads: int, length: int, causal: bool) -> Kernel:
        splash: Any = import_module("jax.experimental.pallas.ops.tpu.splash_attention")
        mask = (splash.CausalMask if causal else splash.FullMask)((length, length))
        block = min(length, _SPLASH_BLOCK)
        kernel = splash.make_splash_mha_single_device(
            splash.MultiHeadMask([mask] * heads),
            block_sizes=splash.BlockSizes(block_q=block, block_kv=block),
            interpret=self.platform != "tpu",
        )
        return self._jax.vmap(kernel)

    def _time_ns(
        self,
        kernel: Kernel,
        carried: tuple[int, ...],
        operands: Sequence[tuple[int, ...]],
        dtype: str,
        scale: float = 1,
    ) -> float:
        jax = self._jax

        def normal(shape: tuple[int, ...], factor: float) -> Any:
            """Random values, since a chip draws less power, and so runs faster, on zeros."""
            values = self._generator.standard_normal(min(math.prod(shape), 1 << 16), "float32")
            return jax.numpy.resize(jax.numpy.asarray(values * factor, dtype), shape)

        def chain_ns(calls: int, sets: list[list[Any]]) -> int:
            def chain(value: Any, sets: list[list[Any]]) -> Any:
                for call in range(calls):
                    value = jax.lax.optimization_barrier(kernel(value, *sets[call % len(sets)]))
                return value

            return _least_ns(partial(jax.jit(chain), first, sets))

        first, sets = normal(carried, 1), [[normal(shape, scale) for shape in operands]]
        single_ns = chain_ns(1, sets)
        if (time_ns := (chain_ns(_SHORT_CHAIN, sets) - single_ns) / (_SHORT_CHAIN - 1)) > _BRIEF_NS:
            return time_ns
        set_bytes = sum(operand.nbytes for operand in sets[0])
        for _ in range(min(_COLD_BYTES // set_bytes, _LONG_CHAIN) - 1):
            sets.append([normal(shape, scale) for shape in operands])
        return (chain_ns(_LONG_CHAIN, sets) - chain_ns(1, sets)) / (_LONG_CHAIN - 1)


def _least_ns(program: Callable[[], Any]) -> int:
    """The first run compiles, and the host only ever adds time, so the least counts."""
    times_ns: list[int] = []
    for _ in range(_TRIALS + 1):
        start_ns = time.perf_counter_ns()
        program().block_until_ready()
        times_ns.append(time.perf_counter_ns() - start_ns)
    return min(times_ns)

"""One night of a regression job, in a process of its own. Usage: python night.py OUT NIGHT"""

import sys
from pathlib import Path

import jax
from jax_cases import barrier, calling, normal
from record import trace_jax, wall_ns

FIRST_SLOW_NIGHT = 15


def record(function, args, folder):
    folder.mkdir(parents=True, exist_ok=True)
    call = calling(function, *args)
    print(folder.name, wall_ns(call))
    trace_jax(call, folder)


def block(night):
    def mlp(x, gate, up, down):
        active = jax.nn.silu(x @ gate)
        if night >= FIRST_SLOW_NIGHT:
            active = barrier(active)  # one more pass through HBM
        return x + (active * (x @ up)) @ down

    return mlp, (
        normal(8192, 4096),
        normal(4096, 8192, scale=0.02),
        normal(4096, 8192, scale=0.02),
        normal(8192, 4096, scale=0.02),
    )


if __name__ == "__main__":
    night = int(sys.argv[2])
    record(*block(night), Path(sys.argv[1]) / f"night_{night:02}")

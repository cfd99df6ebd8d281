"""Which frames of a Python stack are the user's own."""

import re

_FRAMEWORKS = (
    "jax|jaxlib|flax|haiku|equinox|keras|optax|chex|jaxtyping|typeguard|einops|torch|torchax|triton"
)
LIBRARY_FRAME = (
    rf"(^|-packages/)({_FRAMEWORKS})/|/_src/|/flax/(linen|nnx|core)/|/transformer_engine/"
    r"|torchinductor|/lib/python3[.\d]*/(\w+/)*[^/]+$|^<frozen"
)
"""Of `file:line`. Both Python and DuckDB read it."""
is_library_frame = re.compile(LIBRARY_FRAME).search

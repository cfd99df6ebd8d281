"""The forward pass of a decoder, as blocks: the embedding, each kind of layer, and the head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...results.workload import Phase
from .architecture import Decoder, LayerKind
from .arrays import BATCH_AXES, Array, Dim, Layout, unsplit
from .attention import attend
from .graph import EXPERT_LETTER, Block, Gradients, Matrix, Node, Op
from .quantization import Quantization

_MODEL = unsplit("m", "MODEL")
_ONE = unsplit("s", "1")
# FLOPs for each element.
_NORM_FLOPS = {"rms_norm": 4, "layer_norm": 7}
_ROTARY_FLOPS, _ACTIVATION_FLOPS, _SOFTMAX_FLOPS = 3, 8, 5


@dataclass(frozen=True)
class Dtypes:
    activations: str
    kv_cache: str
    quantization: Quantization | None


def layers_name(kind: LayerKind, kinds: Sequence[LayerKind]) -> str:
    """`layers`, or as much as tells this kind from the others: `sliding_moe_layers`."""
    words: list[str] = []
    if len({other.is_sliding for other in kinds}) > 1:
        words.append("sliding" if kind.is_sliding else "full")
    if len({other.is_moe for other in kinds}) > 1:
        words.append("moe" if kind.is_moe else "dense")
    return "_".join([*words, "layers"])


class ForwardPass:
    """Tensor parallelism splits heads, hidden units and the vocabulary, as in Megatron-LM."""

    def __init__(self, decoder: Decoder, phase: Phase, layout: Layout, dtypes: Dtypes) -> None:
        self._decoder, self._phase, self._layout, self._dtypes = decoder, phase, layout, dtypes
        self._has = decoder.features.__contains__
        self.batch = layout.split(unsplit("b", "BATCH"), *BATCH_AXES, padded=True)
        self.positions = _ONE if phase == "decode" else unsplit("s", "SEQ")
        # In training, the devices of the tensor axis each keep a part of the residual stream.
        own_positions = layout.split(self.positions, "TP", padded=True)
        self._kept_positions = own_positions if phase == "train" else self.positions
        self._shard_axes = ("FSDP", "EP") if phase == "train" else ("FSDP",)
        self._vocabulary = layout.split(unsplit("w", "VOCAB"), "TP", padded=True)
        self.blocks: list[Block] = []

        x, table = self._embedding()
        kinds = list(decoder.layers)
        for kind in kinds:
            name = layers_name(kind, kinds)
            self._begin(name, repeat=name.upper())
            x = self._layer(x, kind)
        self._head(x, table)

    def _begin(self, name: str, repeat: str | None = None) -> None:
        self._block = Block(name, self._layout, self._dtypes.activations, repeat)
        self.blocks.append(self._block)

    def _embedding(self) -> tuple[Array, Matrix]:
        self._begin("embedding")
        block, tokens = self._block, Array("tokens", (self.batch, self.positions), "s32")
        table = block.matrix("table", [self._vocabulary, _MODEL], self._shard_axes)
        x = self._summed("sum", block.look_up("lookup", tokens, table))
        if "POSITIONS" in self._decoder.sizes:
            learned = block.matrix("positions", [unsplit("p", "POSITIONS"), _MODEL], ())
            indices = Array("positions", (self.batch, self._kept_positions), "s32")
            x = block.add("add_positions", x, block.look_up("positions", indices, learned))
        return x, table

    def _layer(self, x: Array, kind: LayerKind) -> Array:
        attention = self._latent_attention if self._has("latent_attention") else self._attention
        normed = self._spread("projections/spread", self._norm("projections/norm", x))
        x = self._joined("projections", x, attention(normed, "WINDOW" if kind.is_sliding else None))
        scope = "moe" if kind.is_moe else "mlp"
        normed = self._spread(f"{scope}/spread", self._norm(f"{scope}/norm", x))
        update = self._experts(normed) if kind.is_moe else self._mlp("mlp/", normed, "HIDDEN")
        return self._joined(scope, x, update)

    def _joined(self, scope: str, x: Array, update: Array) -> Array:
        update = self._summed(f"{scope}/sum", update)
        if self._has("post_norms"):
            update = self._norm(f"{scope}/post_norm", update)
        return self._block.add(f"{scope}/residual", x, update)

    def _head(self, x: Array, table: Matrix) -> None:
        self._begin("head")
        block = self._block
        if self._phase == "prefill":
            last = block.array("last_token", self.batch, _ONE, _MODEL)
            block.without_gradient(Op("last_token", "slice", [replace(x, touched="1/SEQ")], [last]))
            x = last
        x = self._spread("spread", self._norm("norm", x))
        if self._has("tied_embeddings"):
            block.matrices[table.used.name] = table
        else:
            table = block.matrix("logits", [self._vocabulary, _MODEL], self._shard_axes)
        logits = block.project("logits", x, table, [*x.dims[:2], self._vocabulary])
        if self._phase != "train":
            chosen = Array("next_tokens", x.dims[:2], "s32")
            block.without_gradient(Op("sample", "reduce", [logits], [chosen]))
            return

        def backward(gradients: Gradients) -> list[Op]:
            gradients.of[logits.name] = logits
            return []

        # The gradient of the loss takes the place of the logits, which are the largest array.
        labels, loss = Array("labels", x.dims[:2], "s32"), Array("loss", x.dims[:2], "f32")
        block.nodes.append(
            Node([Op("loss", "softmax", [logits, labels], [logits, loss])], backward)
        )

    def _attention(self, x: Array, window: str | None) -> Array:
        width, heads = unsplit("d", "HEAD_DIM"), unsplit("h", "KV_HEADS")
        group = unsplit("g", "HEADS/KV_HEADS")
        if self._layout.present("TP"):  # past KV_HEADS devices, several hold the same head
            heads = heads._replace(local="max(KV_HEADS/TP,1)")
            group = group._replace(local="HEADS/max(KV_HEADS,TP)")

        def projected(name: str, *dims: Dim) -> Array:
            y = self._linear(f"projections/{name}", x, dims, bias="qkv_bias")
            if name != "v" and self._has("head_norms"):
                y = self._norm(f"projections/{name}_norm", y)
            is_rotary = name != "v" and "POSITIONS" not in self._decoder.sizes
            return self._rotated(f"projections/{name}_rotary", y) if is_rotary else y

        queries = projected("q", heads, group, width)
        keys = self._cached("k", projected("k", heads, width), window)
        values = self._cached("v", projected("v", heads, width), window)
        has_sinks = self._has("attention_sinks")
        mixed = attend(
            self._block,
            [(queries, keys)],
            values,
            is_causal=self._phase != "decode",
            window=window,
            sinks=[self._block.vector("projections/sinks", heads, group)] if has_sinks else [],
        )
        return self._linear("projections/out", mixed, [_MODEL], bias="out_bias")

    def _latent_attention(self, x: Array, window: str | None) -> Array:
        """MLA caches one short vector for each token, from which every head's keys are made."""
        block, heads = self._block, self._layout.split(unsplit("h", "HEADS"), "TP")
        rank, rope = unsplit("c", "KV_RANK"), unsplit("r", "ROPE_DIM")
        nope, value = unsplit("n", "NOPE_DIM"), unsplit("v", "VALUE_DIM")
        width, tokens, q = unsplit("d", "(NOPE_DIM+ROPE_DIM)"), x.dims[:2], x
        if "Q_RANK" in self._decoder.sizes:
            q = self._linear("projections/q_down", x, [unsplit("q", "Q_RANK")])
            q = self._norm("projections/q_norm", q)
        latent = self._norm("projections/kv_norm", self._linear("projections/kv_down", x, [rank]))
        latent = self._cached("latent", latent, window)
        k_rope = self._rotated(
            "projections/k_rotary", self._linear("projections/k_rope", x, [rope])
        )
        k_rope = self._cached("k_rope", k_rope, window)
        k_up = self._matrix("projections/k_up", [rank, heads, nope])
        v_up = self._matrix("projections/v_up", [rank, heads, value])
        if self._phase == "decode":
            # The two up-projections move to the query's side, so the cache is used as it is.
            q_nope = self._linear("projections/q", q, [heads, nope])
            absorbed = block.project("projections/k_up", q_nope, k_up, [*tokens, heads, rank])
            q_rope = self._linear("projections/q_rope", q, [heads, rope])
            pairs = [(absorbed, latent), (self._rotated("projections/q_rotary", q_rope), k_rope)]
            mixed = attend(block, pairs, latent, is_causal=False, window=window)
            mixed = block.project("projections/v_up", mixed, v_up, [*tokens, heads, value])
        else:
            q = self._rotated(
                "projections/q_rotary", self._linear("projections/q", q, [heads, width])
            )
            parts = [
                block.project("projections/k_up", latent, k_up, [*tokens, heads, nope]),
                k_rope,
            ]
            keys = block.apply(
                "projections/k", "elementwise", parts, 1, dims=q.dims, is_linear=True
            )
            values = block.project("projections/v_up", latent, v_up, [*tokens, heads, value])
            mixed = attend(block, [(q, keys)], values, is_causal=True, window=window)
        return self._linear("projections/out", mixed, [_MODEL])

    def _cached(self, name: str, new: Array, window: str | None) -> Array:
        """What attention reads in place of `new`: when decoding, the whole cache."""
        if self._phase == "train":
            return new
        length = unsplit("s", f"min(SEQ,{window})" if window else "SEQ")
        dims = new.with_dim(self.positions, length).dims
        cache = Array(f"{self._block.name}.{name}_cache", dims, self._dtypes.kv_cache, "kv_cache")
        # A new token's entry is no array of its own, and too small to count in the memory.
        entry = replace(new, name=f"{cache.name}.new", dtype=cache.dtype)
        written = cache if self._phase == "prefill" else entry
        self._block.without_gradient(Op(f"projections/cache_{name}", "convert", [new], [written]))
        return new if self._phase == "prefill" else cache

    def _mlp(self, prefix: str, x: Array, size: str, experts: Dim | None = None) -> Array:
        hidden = self._layout.split(unsplit("f", size), "TP")
        bias = "expert_bias" if experts else "mlp_bias"
        names = ["gate", "up"] if self._has("gated_mlp") else ["up"]
        inner = [self._linear(prefix + name, x, [hidden], bias, experts) for name in names]
        active = self._block.apply(f"{prefix}activation", "elementwise", inner, _ACTIVATION_FLOPS)
        return self._linear(f"{prefix}down", active, [_MODEL], bias, experts)

    def _experts(self, x: Array) -> Array:
        """Tokens are spread evenly over the experts, and none is dropped."""
        block, scored = self._block, unsplit("x", "EXPERTS")
        router = block.matrix("moe/router", [_MODEL, scored], ())
        bias = block.vector("moe/router.bias", scored) if self._has("router_bias") else None
        logits = block.project("moe/router", x, router, [*x.dims[:2], scored], bias)
        gates = block.apply("moe/gates", "softmax", [logits], _SOFTMAX_FLOPS)
        rows = self._layout.split(unsplit("a", "TOKENS*TOP_K"), *BATCH_AXES, padded=True)
        dims = [rows, _MODEL]
        y = block.apply(
            "moe/dispatch", "gather", [x], 0, dims=dims, constants=[gates], is_linear=True
        )
        y = block.exchange("moe/send", "all_to_all", y, "EP", dims)
        experts = self._layout.split(unsplit(EXPERT_LETTER, "EXPERTS"), "EP")
        y = self._mlp("moe/", y, "EXPERT_HIDDEN", experts)
        y = block.exchange("moe/return", "all_to_all", y, "EP", dims)
        y = block.apply("moe/combine", "scatter_add", [y, gates], 2, dims=x.dims)
        if "SHARED_HIDDEN" in self._decoder.sizes:
            y = block.add("moe/add_shared", y, self._mlp("moe/shared_", x, "SHARED_HIDDEN"))
        return y

    def _matrix(self, name: str, dims: Sequence[Dim]) -> Matrix:
        quantization = self._dtypes.quantization
        if quantization and quantization.spares_attention and name.startswith("projections/"):
            quantization = None
        if dims[0].letter == EXPERT_LETTER:
            return self._block.matrix(name, dims, ["FSDP"], quantization, "EXPERTS_HIT")
        return self._block.matrix(name, dims, self._shard_axes, quantization)

    def _linear(
        self, name: str, x: Array, dims: Sequence[Dim], bias: str = "", experts: Dim | None = None
    ) -> Array:
        """From all that `x` has for a token to `dims`. `bias` is the feature that adds one."""
        tokens, groups = (x.dims[:1], [experts]) if experts else (x.dims[:2], [])
        matrix = self._matrix(name, [*groups, *x.dims[len(tokens) :], *dims])
        added = self._block.vector(f"{name}.bias", *groups, *dims) if self._has(bias) else None
        if added and experts:
            added = replace(added, touched="EXPERTS_HIT")
        return self._block.project(name, x, matrix, [*tokens, *dims], added)

    def _norm(self, name: str, x: Array) -> Array:
        op_type = "layer_norm" if self._has("layer_norm") else "rms_norm"
        parts = ["scale", "bias"] if op_type == "layer_norm" else ["scale"]
        vectors = [self._block.vector(f"{name}.{part}", x.dims[-1]) for part in parts]
        return self._block.apply(name, op_type, [x], _NORM_FLOPS[op_type], constants=vectors)

    def _rotated(self, name: str, x: Array) -> Array:
        return self._block.apply(name, "elementwise", [x], _ROTARY_FLOPS, is_linear=True)

    def _spread(self, name: str, x: Array) -> Array:
        """Every device of the tensor axis gets every token."""
        if self._phase != "train":
            return x
        dims = x.with_dim(self._kept_positions, self.positions).dims
        return self._block.exchange(name, "all_gather", x, "TP", dims)

    def _summed(self, name: str, x: Array) -> Array:
        op_type = "reduce_scatter" if self._phase == "train" else "all_reduce"
        dims = x.with_dim(self.positions, self._kept_positions).dims
        return self._block.exchange(name, op_type, x, "TP", dims)

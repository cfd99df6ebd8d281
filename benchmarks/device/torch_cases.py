"""PyTorch programs with one planted cause each, and their fixes.

Usage: python torch_cases.py OUT [NAME ...]
"""

import gc
from functools import partial

import torch
import torch.nn.functional as F
from record import Cases, step, tensor, trace_torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

BF16 = torch.bfloat16


def tidy():
    torch._dynamo.reset()
    torch.set_float32_matmul_precision("highest")
    gc.collect()
    torch.cuda.empty_cache()


def normal(*shape, dtype=BF16):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def waiting(function):
    def call():
        function()
        torch.cuda.synchronize()

    return call


def counted_flops(function):
    """PyTorch's own count: causal attention is dense, and its backward pass 2.5 forward ones."""
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops()


def graphed(function):
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()
    return lambda keep=function: graph.replay()


def matmul(m, k, n):
    x, w = normal(m, k), normal(k, n)
    steps = [step("project", "matmul", [tensor("x", m, k), tensor("w", k, n)], tensor("y", m, n))]
    return waiting(lambda: x @ w), {"steps": steps, "matmul_flops": 2 * m * k * n}


def rms_norm(compiled, rows=32768, width=4096):
    def norm(x, gain):
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * gain

    x, gain, function = (
        normal(rows, width),
        normal(width),
        torch.compile(norm) if compiled else norm,
    )
    steps = [
        step(
            "norm",
            "rms_norm",
            [tensor("x", rows, width), tensor("gain", width)],
            tensor("y", rows, width),
        )
    ]
    return waiting(lambda: function(x, gain)), {"steps": steps, "matmul_flops": 0}


def tiny_layers(as_graph, layers=100, width=1024):
    weights, x = [normal(width, width) / 32 for _ in range(layers)], normal(8, width)

    def forward():
        y = x
        for w in weights:
            y = y @ w
        return y

    return waiting(graphed(forward) if as_graph else forward), {
        "matmul_flops": 2 * layers * 8 * width * width
    }


def upload(pinned):
    """With pinned memory the next batch is copied on a second stream, under this batch's matmul."""
    batch, w, side = torch.randn(2048, 8192, dtype=BF16), normal(8192, 32768), torch.cuda.Stream()
    batch, ready, spare = (
        batch.pin_memory() if pinned else batch,
        normal(2048, 8192),
        normal(2048, 8192),
    )

    def overlapped():
        with torch.cuda.stream(side):
            spare.copy_(batch, non_blocking=True)
        return ready @ w

    return waiting(overlapped if pinned else lambda: batch.cuda() @ w), {
        "matmul_flops": 2 * 2048 * 8192 * 32768
    }


class Block(nn.Module):
    def __init__(self, width, heads, flash):
        super().__init__()
        self.heads, self.flash = heads, flash
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        b, s, width = x.shape
        q, k, v = (
            part.view(b, s, self.heads, -1).transpose(1, 2)
            for part in self.qkv(self.norm1(x)).split(width, -1)
        )
        if self.flash:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            future = torch.ones(s, s, dtype=torch.bool, device=x.device).triu(1)
            mixed = (q @ k.transpose(-2, -1) * q.size(-1) ** -0.5).masked_fill(
                future, -torch.inf
            ).softmax(-1) @ v
        x = x + self.out(mixed.transpose(1, 2).reshape(b, s, width))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Gpt(nn.Module):
    def __init__(self, vocab, flash, recompute, layers=6, width=768):
        super().__init__()
        self.recompute, self.embed, self.head = (
            recompute,
            nn.Embedding(vocab, width),
            nn.Linear(width, vocab, bias=False),
        )
        self.blocks = nn.ModuleList(Block(width, 12, flash) for _ in range(layers))

    def forward(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if self.recompute else block(x)
        return F.cross_entropy(self.head(x).flatten(0, 1), tokens.roll(-1, 1).flatten())


def gpt(rung, recompute=False, shapes=True):
    """One training step. Each rung keeps the fixes below it.

    1 TF32, 2 bf16, 3 fused attention, 4 an aligned vocabulary, 5 torch.compile.
    """
    torch.set_float32_matmul_precision("high" if rung >= 1 else "highest")
    model = Gpt(50304 if rung >= 4 else 50257, flash=rung >= 3, recompute=recompute).cuda()
    optimizer, tokens = (
        torch.optim.AdamW(model.parameters(), 1e-4, fused=True),
        torch.randint(50257, (16, 1024), device="cuda"),
    )

    def train_step(forward):
        with torch.autocast("cuda", BF16, enabled=rung >= 2):
            loss = forward(tokens)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    extras = {
        "counted_flops": counted_flops(partial(train_step, model)),
        "trace_options": {"shapes": shapes},
    }
    return waiting(partial(train_step, torch.compile(model) if rung >= 5 else model)), extras


cases = Cases(trace_torch, tidy)
cases.add(
    "torch_matmul", partial(matmul, 8192, 4096, 4096), "A large aligned bf16 matmul.", healthy=True
)
cases.add(
    "torch_matmul_odd",
    partial(matmul, 8192, 4095, 4095),
    "Odd sizes get a slow kernel.",
    "padding",
    "torch_matmul",
)
cases.add(
    "torch_norm_compiled", partial(rms_norm, True), "An RMS norm in one kernel.", healthy=True
)
cases.add(
    "torch_norm_eager",
    partial(rms_norm, False),
    "An RMS norm as one kernel for each operator.",
    "missing-fusion",
    "torch_norm_compiled",
)
cases.add(
    "torch_tiny_graph", partial(tiny_layers, True), "100 tiny matmuls replayed as a CUDA graph."
)
cases.add(
    "torch_tiny_eager",
    partial(tiny_layers, False),
    "100 tiny matmuls, each launched from Python.",
    "host-bound",
    "torch_tiny_graph",
)
cases.add(
    "torch_upload_hidden",
    partial(upload, True),
    "A decoy: the upload runs under the matmul.",
    healthy=True,
)
cases.add(
    "torch_upload_blocking",
    partial(upload, False),
    "A blocking upload from pageable memory.",
    "exposed-dma",
    "torch_upload_hidden",
)
cases.add(
    "torch_gpt_0_f32",
    partial(gpt, 0),
    "f32 matmuls leave the tensor cores idle.",
    "precision",
    "torch_gpt_1_tf32",
)
cases.add(
    "torch_gpt_1_tf32",
    partial(gpt, 1),
    "TF32 matmuls and f32 activations.",
    "precision",
    "torch_gpt_2_bf16",
)
cases.add(
    "torch_gpt_2_bf16",
    partial(gpt, 2),
    "The attention scores go through HBM.",
    "missing-fusion",
    "torch_gpt_3_flash",
)
cases.add(
    "torch_gpt_3_flash",
    partial(gpt, 3),
    "A vocabulary of 50,257 gets slow kernels.",
    "padding",
    "torch_gpt_4_aligned",
)
cases.add(
    "torch_gpt_4_aligned",
    partial(gpt, 4),
    "Casts, norms and the loss each pass through HBM.",
    "missing-fusion",
    "torch_gpt_5_compiled",
)
cases.add("torch_gpt_5_compiled", partial(gpt, 5), "All of the fixes.")
cases.add(
    "torch_gpt_checkpointed",
    partial(gpt, 4, recompute=True),
    "Each block's forward pass is computed twice.",
    "redundant-compute",
    "torch_gpt_4_aligned",
)
cases.add(
    "torch_gpt_no_shapes",
    partial(gpt, 4, shapes=False),
    "torch_gpt_4_aligned, captured without record_shapes.",
)

if __name__ == "__main__":
    cases.main()

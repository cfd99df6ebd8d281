"""The CPU seconds of `tpuperf-gap model` as a process: the median of five, after one to warm up.

./run python benchmarks/model_speed.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tpuperf_gap import api

COMMAND = Path(sys.executable).parent / "tpuperf-gap"
MICRO = ["--analysis-level", "micro"]
# DeepSeek-V3's published sizes. Its two kinds of layer give the most steps.
LARGE_MODEL = {
    "model_type": "deepseek_v3",
    "num_hidden_layers": 61,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "num_attention_heads": 128,
    "vocab_size": 129280,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "n_routed_experts": 256,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 2048,
}


def children_cpu_s():
    times = os.times()
    return times.children_user + times.children_system


def median_s(*arguments):
    times_s = []
    for _ in range(6):
        began = children_cpu_s()
        subprocess.run([COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)
        times_s.append(children_cpu_s() - began)
    return statistics.median(times_s[1:])


def main():
    with tempfile.TemporaryDirectory() as folder:
        attention, matmul = Path(folder, "a.json"), Path(folder, "m.json")
        attention.write_text(api.derive_steps("attention").text())
        matmul.write_text(api.derive_steps("matmul", variables=dict.fromkeys("MNK", 12800)).text())
        whole, mesh = Path(folder, "w.json"), "data=2,fsdp=16,expert=16,tensor=2"
        whole.write_text(api.derive_steps(LARGE_MODEL, phase="train", mesh=mesh).text())
        cases = {
            "a whole model in training": [whole],
            "the same, a sweep of 6 rows": [whole, "--set=SEQ=512,4096,8192", "--device=v6e,v7x"],
            "attention": [attention],
            "attention, micro level, SEQ=131072": [attention, *MICRO, "--set", "SEQ=131072"],
            "matmul, micro level, 100 tiles": [
                matmul,
                *MICRO,
                "--blocks",
                "1280x1280x1280",
                "--set",
                "K=1280",
            ],
            "matmul, micro level, 1,000,000 tiles": [matmul, *MICRO, "--blocks", "128x128x128"],
        }
        for name, arguments in cases.items():
            print(f"{name:40} {median_s('model', *arguments):.2f} s", flush=True)


if __name__ == "__main__":
    main()

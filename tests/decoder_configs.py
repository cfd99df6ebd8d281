"""The published sizes of well-known models, under the keys of their config.json."""


def decoder(model_type, layers, model, hidden, heads, kv_heads, vocab, **others):
    return {
        "model_type": model_type,
        "num_hidden_layers": layers,
        "hidden_size": model,
        "intermediate_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocab,
        **others,
    }


def experts(count_key, count, top_k, hidden):
    return {count_key: count, "num_experts_per_tok": top_k, "moe_intermediate_size": hidden}


LATENT = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
LLAMA3_8B = decoder("llama", 32, 4096, 14336, 32, 8, 128256)
LLAMA3_70B = decoder("llama", 80, 8192, 28672, 64, 8, 128256)
MISTRAL_7B = decoder("mistral", 32, 4096, 14336, 32, 8, 32000, sliding_window=4096)
MIXTRAL_8X7B = decoder(
    "mixtral", 32, 4096, 14336, 32, 8, 32000, num_local_experts=8, num_experts_per_tok=2
)
QWEN25_7B = decoder("qwen2", 28, 3584, 18944, 28, 4, 152064)
QWEN15_MOE = decoder(
    "qwen2_moe", 24, 2048, 5632, 16, 16, 151936, shared_expert_intermediate_size=5632
) | experts("num_experts", 60, 4, 1408)
QWEN3_8B = decoder("qwen3", 36, 4096, 12288, 32, 8, 151936, head_dim=128)
QWEN3_30B = decoder("qwen3_moe", 48, 2048, 6144, 32, 4, 151936, head_dim=128) | experts(
    "num_experts", 128, 8, 768
)
GEMMA_7B = decoder("gemma", 28, 3072, 24576, 16, 16, 256000)
GEMMA2_9B = decoder("gemma2", 42, 3584, 14336, 16, 8, 256000, sliding_window=4096)
GEMMA3_27B = {
    "model_type": "gemma3",
    "text_config": decoder(
        "gemma3_text", 62, 5376, 21504, 32, 16, 262208, head_dim=128, sliding_window=1024
    ),
}
PHI3_MINI = decoder("phi3", 32, 3072, 8192, 32, 32, 32064, sliding_window=2047)
DEEPSEEK_V2_LITE = (
    decoder("deepseek_v2", 27, 2048, 10944, 16, 16, 102400, q_lora_rank=None, **LATENT)
    | experts("n_routed_experts", 64, 6, 1408)
    | {"n_shared_experts": 2, "first_k_dense_replace": 1}
)
DEEPSEEK_V3 = (
    decoder("deepseek_v3", 61, 7168, 18432, 128, 128, 129280, q_lora_rank=1536, **LATENT)
    | experts("n_routed_experts", 256, 8, 2048)
    | {"n_shared_experts": 1, "first_k_dense_replace": 3}
)
GLM45_AIR = decoder(
    "glm4_moe", 46, 4096, 10944, 96, 8, 151552, head_dim=128, attention_bias=True
) | experts("n_routed_experts", 128, 8, 1408)
GPT_OSS_120B = decoder(
    "gpt_oss", 36, 2880, 2880, 64, 8, 201088, num_local_experts=128, num_experts_per_tok=4
)
GPT2 = {
    "model_type": "gpt2",
    "n_layer": 12,
    "n_embd": 768,
    "n_head": 12,
    "n_inner": None,
    "n_positions": 1024,
    "vocab_size": 50257,
}

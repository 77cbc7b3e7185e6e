"""Hugging Face configurations are read into shapes, or refused by name."""

import json

import pytest

from simmodel.spec.errors import InputError
from simmodel.spec.transformer import TransformerShape
from simmodel.workloads.transformer.config import ARCHITECTURES, read_config


def llama(model_type, layers, hidden, heads, vocabulary, feed_forward=None, kv=None, **others):
    sizes = {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "vocab_size": vocabulary,
        "intermediate_size": feed_forward,
        "num_key_value_heads": kv,
    }
    return {"model_type": model_type} | {k: v for k, v in sizes.items() if v} | others


def gpt(model_type, layers, hidden, heads, vocabulary, **others):
    sizes = {"n_layer": layers, "n_embd": hidden, "n_head": heads, "vocab_size": vocabulary}
    return {"model_type": model_type, "n_inner": None} | sizes | others


def small(model_type="llama", **others):
    return llama(model_type, 2, 512, 32, 1000, **others)


def parameters(shape):
    h, f = shape.hidden, shape.feed_forward
    q, kv = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    up = 2 * f if shape.gated else f
    layer = h * (q + 2 * kv) + q * h + h * up + f * h + 2 * h
    if shape.biases:
        layer += q + 2 * kv + up + 4 * h
    embeddings = shape.vocabulary * (1 if shape.tied else 2) + shape.positions
    return shape.layers * layer + embeddings * h + h * (2 if shape.biases else 1)


@pytest.fixture
def read(tmp_path):
    def read(config, sequence=1024):
        text = config if isinstance(config, str) else json.dumps(config)
        (tmp_path / "config.json").write_text(text, encoding="utf-8")
        return read_config(tmp_path, sequence)

    return read


@pytest.fixture
def problem(read, tmp_path):
    def problem(config, sequence=1024):
        with pytest.raises(InputError) as caught:
            read(config, sequence)
        assert caught.value.where.startswith(str(tmp_path / "config.json"))
        return caught.value.problem

    return problem


MPT = {"model_type": "mpt", "n_layers": 32, "d_model": 4096, "n_heads": 32, "vocab_size": 50432}
BLOOM = {"model_type": "bloom", "n_layer": 70, "n_embed": 14336, "num_attention_heads": 112}
TIED = {"tie_word_embeddings": True}
# The counts are those of the models that transformers 5.27 builds from these sizes.
MODELS = {
    "BLOOM": (BLOOM | {"vocab_size": 250880}, 176_247_271_424),
    "Gemma 7B": (llama("gemma", 28, 3072, 16, 256000, 24576), 8_537_680_896),
    "Gemma 2 2B": (llama("gemma2", 26, 2304, 8, 256000, 9216), 2_614_341_888),
    "GPT-2": (gpt("gpt2", 12, 768, 12, 50257), 124_439_808),
    "GPT-J": (gpt("gptj", 28, 4096, 16, 50400, n_positions=2048), 6_050_882_784),
    "Granite 3 8B": (llama("granite", 40, 4096, 32, 49155, 12800, 8, **TIED), 8_170_848_256),
    "Llama 2 7B": (llama("llama", 32, 4096, 32, 32000, 11008), 6_738_415_616),
    "Llama 3 70B": (llama("llama", 80, 8192, 64, 128256, 28672, 8), 70_553_706_496),
    "Mistral 7B": (llama("mistral", 32, 4096, 32, 32000, 14336), 7_241_732_096),
    "NeMo": (llama("mistral", 40, 5120, 32, 131072, 14336, 8, head_dim=128), 12_247_782_400),
    "MPT 7B": (MPT, 6_649_286_656),
    "OLMo 1B": (llama("olmo", 16, 2048, 16, 50304, 8192, **TIED), 1_176_764_416),
    "OLMo 2 7B": (llama("olmo2", 32, 4096, 32, 100352, 11008), 7_298_617_344),
    "OPT 175B": (llama("opt", 96, 12288, 96, 50272, ffn_dim=49152), 174_604_468_224),
    "Phi-2": (llama("phi", 32, 2560, 32, 51200, 10240), 2_779_683_840),
    "Phi-4": (llama("phi3", 40, 5120, 40, 100352, 17920, 10), 14_659_507_200),
    "Pythia 70M": (llama("gpt_neox", 6, 512, 8, 50304, 2048), 70_426_624),
    "Qwen2 7B": (llama("qwen2", 28, 3584, 28, 152064, 18944, 4), 7_615_616_512),
    "Qwen3 32B": (llama("qwen3", 64, 5120, 64, 151936, 25600, 8), 32_762_123_264),
    "StarCoder": (gpt("gpt_bigcode", 40, 6144, 48, 49152, n_positions=8192), 15_517_456_384),
    "StarCoder2 3B": (llama("starcoder2", 30, 3072, 24, 49152, 12288), 3_030_371_328),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_shape_has_the_parameters_of_its_model(read, name):
    config, count = MODELS[name]
    shape = read(config)
    assert None not in shape.model_dump().values()
    assert parameters(shape) == pytest.approx(count, rel=2e-4)


def test_every_architecture_is_checked_against_a_model():
    assert {config["model_type"] for config, _ in MODELS.values()} == set(ARCHITECTURES)


def test_a_file_saved_on_windows_is_read_by_any_name(tmp_path):
    text = json.dumps(MODELS["Llama 3 70B"][0], indent=2)
    (tmp_path / "70b.json").write_text(text, encoding="utf-16", newline="\r\n")
    assert read_config(tmp_path / "70b.json", 8192) == TransformerShape(
        layers=80,
        hidden=8192,
        heads=64,
        kv_heads=8,
        head_size=128,
        feed_forward=28672,
        gated=True,
        vocabulary=128256,
        tied=False,
        biases=False,
        positions=0,
    )


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (small("mistral"), {"kv_heads": 8, "feed_forward": 14336}),
        (small("qwen2", num_key_value_heads=None), {"kv_heads": 32}),
        (small(head_dim=None, tie_word_embeddings=None), {"head_size": 16, "tied": False}),
        (small(mlp_bias=True, attention_bias=True), {"biases": True}),
        (small(num_local_experts=1, hidden_size=5.12e2), {"hidden": 512}),
        (small("gpt2", max_position_embeddings=64), {"hidden": 512, "positions": 64}),
        (
            small("gpt2", n_inner=100, tie_word_embeddings=False),
            {"feed_forward": 100, "tied": False},
        ),
        (small("gpt2", feed_forward=100, kv=2), {"feed_forward": 2048, "kv_heads": 32}),
        (small("gpt_bigcode", multi_query=False), {"kv_heads": 32}),
        (small("opt", enable_bias=False), {"biases": False, "positions": 2050}),
        (small("starcoder2", use_bias=False), {"biases": False, "gated": False}),
        (small(None, architectures=["GPTNeoXForCausalLM"]), {"gated": False, "tied": False}),
        (MPT, {"biases": False, "positions": 0}),
        (MPT | {"expansion_ratio": 2.5, "no_bias": False}, {"feed_forward": 10240, "biases": True}),
        (MPT | {"attn_config": {"alibi": False}, "max_seq_len": 512}, {"positions": 512}),
        (MPT | {"attn_config": {"alibi": False, "rope": True}}, {"positions": 0}),
        (MPT | {"attn_config": {"attn_type": "multiquery_attention"}}, {"kv_heads": 1}),
        (
            MPT | {"attn_config": {"attn_type": "grouped_query_attention", "kv_n_heads": 8}},
            {"kv_heads": 8},
        ),
        (
            MPT | {"ffn_config": {"ffn_type": "mptglu", "ffn_hidden_size": 9000}},
            {"gated": True, "feed_forward": 9000},
        ),
    ],
)
def test_options_and_defaults_are_the_architectures_own(read, config, expected):
    assert read(config).model_dump(include=set(expected)) == expected


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (small("mixtral"), "is a mixture of experts"),
        (small("qwen2_moe"), "is a mixture of experts"),
        (small("llama", num_local_experts=8), "is a mixture of experts, with 8"),
        (small("novel", n_routed_experts=256), "is a mixture of experts, with 256"),
        (MPT | {"ffn_config": {"moe_num_experts": 16}}, "is a mixture of experts, with 16"),
        (small("t5"), "is an encoder-decoder model"),
        (small("gpt2", add_cross_attention=True), "is an encoder-decoder model"),
        (small("xlm-roberta"), "is an encoder-only model"),
        (small("falcon_mamba"), "is a state-space"),
        ({"model_type": "gemma3", "text_config": small()}, "is a multimodal model"),
        (small("llama", kv_lora_rank=512), "latent attention"),
        (small("opt", word_embed_proj_dim=256), "word_embed_proj_dim of 256"),
        (small("falcon"), "is an architecture that is not modelled"),
    ],
)
def test_an_architecture_that_is_not_modelled_is_refused_by_name(problem, config, reason):
    message = problem(config | {"architectures": ["SomeModel"]})
    assert message.startswith(f'"{config["model_type"]}" ("SomeModel") ')
    assert reason in message
    assert "gpt2, gpt_bigcode" in message
    assert "`shape`" in message


@pytest.mark.parametrize(
    "config",
    [
        small("mistral"),
        small("gemma2"),
        small("phi3", sliding_window=4096),
        small("qwen2", use_sliding_window=True, max_window_layers=1),
        small("qwen3", use_sliding_window=True, layer_types=["sliding_attention"] * 2),
        MPT | {"attn_config": {"sliding_window_size": 4096}},
    ],
)
def test_a_sliding_window_is_refused_once_the_sequence_is_longer(read, problem, config):
    assert read(config, 4096) == read(config, 1)
    assert "window of 4096 tokens, which is shorter than the sequence" in problem(config, 4097)


@pytest.mark.parametrize(
    "config",
    [
        small("mistral", sliding_window=None),
        small("llama", sliding_window=16),
        small("qwen2", sliding_window=16, max_window_layers=0),
        small("qwen2", sliding_window=16, use_sliding_window=True, max_window_layers=2),
        MPT | {"attn_config": {"sliding_window_size": -1}},
    ],
)
def test_a_window_that_is_not_in_use_is_ignored(read, config):
    assert read(config, 10**6) == read(config, 1)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"_from_model_config": True, "eos_token_id": 2}, "looks like a generation_config.json"),
        ({"tokenizer_class": "LlamaTokenizer"}, "looks like a tokenizer's file"),
        ({"peft_type": "LORA", "r": 8}, "the config.json of its base model"),
        ({"dim": 4096, "n_layers": 32}, "has no model_type"),
        ([small()], "found a list"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 7\n", "git lfs pull"),
        ("\n<!doctype html>\n<html>", "a web page"),
        ('{"model_type": "llama",', "cut short"),
        ("", "not valid JSON"),
        (small(["llama"]), "model_type: found a list"),
        (small(hidden_size=None), "hidden_size is missing"),
        ({"model_type": "gpt2"}, "n_layer is missing"),
        (small(hidden_size="512"), '"512", expected a whole number of at least 1, without quotes'),
        (small(num_hidden_layers=True), "num_hidden_layers: found true"),
        (small(num_hidden_layers=2.5), "num_hidden_layers: found 2.5"),
        (small(num_hidden_layers=10**6), "num_hidden_layers: found 1000000, and the input should"),
        (small(vocab_size=0), "vocab_size: found 0"),
        (small(intermediate_size=[1, 2]), "intermediate_size: found a list"),
        (small(tie_word_embeddings="false"), "expected true or false"),
        (small(hidden_size=500), "num_attention_heads: found 32, which does not divide the hidden"),
        (small(kv=5), "num_key_value_heads: found 5, which does not divide the 32 heads"),
        (small("qwen2", num_attention_heads=8), "num_key_value_heads (absent, so"),
        (small("gpt2", n_embd=768), "n_embd and hidden_size name the same size"),
        (MPT | {"expansion_ratio": "4"}, 'expansion_ratio: found "4"'),
    ],
)
def test_a_wrong_file_gets_its_cause(problem, content, expected):
    assert expected in problem(content)


@pytest.mark.parametrize("key", ["model_type", "architectures", "hidden_size"])
def test_text_from_the_file_is_escaped_and_cut_short(problem, key):
    text = "\x1b[2J\x7f\x9b\u202e\n" * 1000
    message = problem(
        small("t5" if key == "architectures" else "llama")
        | {key: [text] if key == "architectures" else text}
    )
    assert "\\u001b" in message
    assert message.isprintable()
    assert len(message) < 500


def test_a_wrong_path_gets_its_cause(tmp_path):
    with (tmp_path / "model.safetensors").open("wb") as weights:
        weights.truncate(10**8)
    for name, expected in {
        "meta-llama/Llama-3.1-8B": "hf download",
        "config.json": "no such file or folder$",
        ".": "this folder has no config.json",
        "model.safetensors": "not the weights",
    }.items():
        with pytest.raises(InputError, match=expected):
            read_config(tmp_path / name, 1024)

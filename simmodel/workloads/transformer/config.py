"""Reading a transformer's shape from its Hugging Face config.json."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...spec.errors import InputError
from ...spec.files import read_json, read_text
from ...spec.section import KeyProblem
from ...spec.transformer import TransformerShape

_MAX_BYTES = 10**7
_SHARED_KEYS = {
    "layers": "num_hidden_layers",
    "hidden": "hidden_size",
    "heads": "num_attention_heads",
    "vocabulary": "vocab_size",
    "positions": "max_position_embeddings",
}
"""The keys that `transformers` accepts for every architecture, besides that one's own."""
_LLAMA_KEYS = {
    "feed_forward": "intermediate_size",
    "kv_heads": "num_key_value_heads",
    "head_size": "head_dim",
}
_GPT_KEYS = {"layers": "n_layer", "hidden": "n_embd", "heads": "n_head", "feed_forward": "n_inner"}
_GPT2_KEYS = {**_GPT_KEYS, "positions": "n_positions"}


@dataclass(frozen=True)
class _Architecture:
    """How one `model_type` states its shape. The defaults are those of `transformers`."""

    keys: Mapping[str, str]
    """Its own key for each size. It ignores the keys of optional sizes that are not listed."""
    defaults: Mapping[str, int]
    """The values of its keys where they are absent."""
    gated: bool
    tied: bool


def _llama(feed_forward: int, *, tied: bool = False, **defaults: int) -> _Architecture:
    defaults["intermediate_size"] = feed_forward
    return _Architecture(_LLAMA_KEYS, defaults, gated=True, tied=tied)


def _gpt(keys: Mapping[str, str], *, tied: bool = True, **defaults: int) -> _Architecture:
    return _Architecture(keys, defaults, gated=False, tied=tied)


ARCHITECTURES = {
    "bloom": _gpt({"layers": "n_layer", "hidden": "n_embed", "heads": "n_head"}),
    "gemma": _llama(24576, tied=True, num_key_value_heads=16, head_dim=256),
    "gemma2": _llama(9216, tied=True, num_key_value_heads=4, head_dim=256, sliding_window=4096),
    "gpt2": _gpt(_GPT2_KEYS, n_positions=1024),
    "gpt_bigcode": _gpt(_GPT2_KEYS, n_positions=1024),
    "gpt_neox": _gpt({"feed_forward": "intermediate_size"}, tied=False, intermediate_size=24576),
    "gptj": _gpt(_GPT_KEYS, tied=False),
    "granite": _llama(11008),
    "llama": _llama(11008),
    "mistral": _llama(14336, num_key_value_heads=8, sliding_window=4096),
    "mpt": _gpt({"layers": "n_layers", "hidden": "d_model", "heads": "n_heads"}),
    "olmo": _llama(11008),
    "olmo2": _llama(11008),
    "opt": _gpt(
        {"feed_forward": "ffn_dim", "positions": "max_position_embeddings"},
        ffn_dim=3072,
        max_position_embeddings=2048,
    ),
    "phi": _gpt(_LLAMA_KEYS, tied=False, intermediate_size=8192),
    "phi3": _llama(8192),
    "qwen2": _llama(22016, num_key_value_heads=32, sliding_window=4096),
    "qwen3": _llama(22016, num_key_value_heads=32, head_dim=128, sliding_window=4096),
    "starcoder2": _gpt(_LLAMA_KEYS, intermediate_size=12288, num_key_value_heads=2),
}
"""The dense, decoder-only architectures that are modelled, by `model_type`."""

_EXPERT_COUNT = re.compile(r"(^|[._])(num|n)_((local|routed)_)?experts$")
_UNMODELLED = {
    "a mixture of experts": (r".*moe.*|mixtral|deepseek_v.*|dbrx|gpt_oss|jamba|llama4.*", ()),
    "a multimodal model": (r"llava.*|.*_vl", ("text_config", "vision_config", "mm_vision_tower")),
    "an encoder-decoder model": (
        r"(m|um|long)?t5|m?bart|marian|pegasus|whisper",
        ("is_encoder_decoder", "add_cross_attention"),
    ),
    "an encoder-only model": (r".*bert(a.*)?|electra|mpnet|vit|dinov2|esm", ()),
    "a state-space or recurrent model": (r".*(mamba|rwkv|recurrent).*", ("ssm_cfg", "state_size")),
    "a model with latent attention": (r"minicpm3", ("kv_lora_rank",)),
}
"""Each kind of model that is refused, with its model types and the keys that reveal it."""

_OTHER_FILES = {
    "an adapter's configuration; use the config.json of its base model": ("peft_type",),
    "a tokenizer's file": ("tokenizer_class", "added_tokens", "bos_token", "model_max_length"),
    "an index of weights": ("weight_map",),
    "a DeepSpeed configuration": ("zero_optimization", "train_batch_size"),
    "a generation_config.json": ("_from_model_config", "do_sample", "eos_token_id"),
}


def read_config(path: Path, sequence: int) -> TransformerShape:
    """Return the shape that a Hugging Face config.json describes, with every key set.

    `path` is the file or its folder. An architecture that is not modelled is an `InputError`, and
    so is a sliding window shorter than `sequence`, whose attention does less work.
    """
    file = _find_file(path)
    config = _Config(file, _read_object(file))
    _refuse_unmodelled(config)
    _refuse_sliding_window(config, sequence)
    try:
        return TransformerShape.model_validate(_shape_of(config))
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        size = cause.key if isinstance(cause, KeyProblem) else str(first["loc"][0])
        key = config.key_for(size)
        problem = cause or f"found {first['input']}, and the {first['msg'].lower()}"
        source = "" if key in config.values else " (absent, so the architecture's default applies)"
        raise config.error(f"{key}{source}: {problem}") from None


def _show(value: object) -> str:
    """Return a value from the file as short JSON, which escapes control characters."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value)
    return text if len(text) <= 60 else f"{text[:60]}…"


def _find_file(path: Path) -> Path:
    if not os.path.exists(path):
        problem = "there is no such file or folder"
        if path.suffix.lower() != ".json":
            problem += "; simmodel downloads nothing, so for a model on the Hugging Face Hub, run "
            problem += "`hf download OWNER/MODEL config.json --local-dir FOLDER` and name FOLDER"
        raise InputError(problem, where=str(path))
    file = path / "config.json" if path.is_dir() else path
    if not os.path.exists(file):
        raise InputError("this folder has no config.json", where=str(path))
    if file.stat().st_size > _MAX_BYTES:
        problem = "this is too large for a config.json; name that file, and not the weights"
        raise InputError(problem, where=str(file))
    return file


def _read_object(file: Path) -> dict[str, Any]:
    try:
        values = read_json(file)
    except InputError:
        start = read_text(file, _MAX_BYTES).lstrip() if file.is_file() else ""
        if start.startswith("version https://git-lfs"):
            problem = "this is a Git LFS pointer, and not the file itself; run `git lfs pull`"
        elif start.startswith("<"):
            problem = "this is a web page, and not JSON; download the raw file, whose address "
            problem += "has /resolve/ in place of /blob/"
        else:
            raise
        raise InputError(problem, where=str(file)) from None
    if not isinstance(values, dict):
        problem = f"found {_show(values)}, expected a model's config.json, which is a JSON object"
        raise InputError(problem, where=str(file))
    return values


class _Config:
    """The values in one file. A nested one has a dotted key, such as `attn_config.alibi`."""

    def __init__(self, file: Path, values: dict[str, Any]) -> None:
        self.file = file
        self.values = values | {
            f"{outer}.{key}": value
            for outer in ("attn_config", "ffn_config")
            if isinstance(values.get(outer), dict)
            for key, value in values[outer].items()
        }
        classes = values.get("architectures")
        model_class = classes[0] if isinstance(classes, list) and classes else None
        self.model_type = self._model_type(model_class)
        names = [_show(name) for name in (values.get("model_type"), model_class) if name]
        self.name = names[0] if len(names) == 1 else f"{names[0]} ({names[1]})"

    def _model_type(self, model_class: object) -> str:
        stated = self.values.get("model_type")
        if stated and isinstance(stated, str):
            return stated.strip().lower()
        if stated:
            raise self.error(f'model_type: found {_show(stated)}, expected a name such as "llama"')
        if model_class and isinstance(model_class, str):
            stem = re.sub(r"(For[A-Z]\w*|(LMHead)?Model)$", "", model_class[:100]).lower()
            return next((name for name in ARCHITECTURES if name.replace("_", "") == stem), stem)
        problem = "this has no model_type, so it is not a model's config.json from Hugging Face"
        for kind, keys in _OTHER_FILES.items():
            if any(key in self.values for key in keys):
                raise self.error(f"{problem}. It looks like {kind}")
        raise self.error(f"{problem}; name that file, or give the sizes in `shape`")

    @property
    def architecture(self) -> _Architecture:
        return ARCHITECTURES[self.model_type]

    def error(self, problem: str) -> InputError:
        return InputError(problem, where=str(self.file))

    def refusal(self, reason: str) -> InputError:
        return self.error(
            f"{self.name} {reason}. simmodel models these dense, decoder-only types: "
            f"{', '.join(ARCHITECTURES)}. To approximate another model, give its sizes in `shape` "
            "instead of `config`"
        )

    def key_for(self, size: str) -> str:
        """Return the key that holds a size in this file, or else the one that should."""
        shared = _SHARED_KEYS.get(size, size)
        own = self.architecture.keys.get(size, shared)
        if size not in _SHARED_KEYS or self.values.get(shared) is None:
            return own
        if self.values.get(own) not in (None, self.values[shared]):
            raise self.error(f"{own} and {shared} name the same size, and they differ; remove one")
        return shared

    def count(self, key: str, *, least: int = 1) -> int | None:
        """Return a whole number, or the architecture's default if the key is absent."""
        value = self.values.get(key, self.architecture.defaults.get(key))
        if value is None:
            return None
        if type(value) not in (int, float) or not least <= value < 2**63 or value % 1:
            problem = f"found {_show(value)}, expected a whole number of at least {least}"
            hint = ", without quotes" if isinstance(value, str) else ""
            raise self.error(f"{key}: {problem}{hint}")
        return int(value)

    def optional(self, size: str) -> int | None:
        return self.count(self.key_for(size)) if size in self.architecture.keys else None

    def required(self, size: str) -> int:
        if (value := self.count(self.key_for(size))) is None:
            raise self.error(f"{self.key_for(size)} is missing, and {self.name} needs it")
        return value

    def flag(self, key: str, *, default: bool) -> bool:
        value = self.values.get(key)
        if value is not None and not isinstance(value, bool):
            raise self.error(f"{key}: found {_show(value)}, expected true or false")
        return default if value is None else value


def _refuse_unmodelled(config: _Config) -> None:
    for key, value in config.values.items():
        if _EXPERT_COUNT.search(key) and isinstance(value, int | float) and value > 1:
            raise config.refusal(f"is a mixture of experts, with {_show(value)} of them")
    for kind, (model_types, keys) in _UNMODELLED.items():
        if re.fullmatch(model_types, config.model_type[:100]) or any(map(config.values.get, keys)):
            raise config.refusal(f"is {kind}")
    if config.model_type not in ARCHITECTURES:
        raise config.refusal("is an architecture that is not modelled")


def _sliding_window(config: _Config) -> int | None:
    """Return the window that is in use. Other architectures ignore a stray `sliding_window`."""
    match config.model_type:
        case "gemma2" | "mistral" | "phi3" | "starcoder2":
            return config.count("sliding_window")
        case "mpt":
            return config.count("attn_config.sliding_window_size", least=-1)
        case "qwen2" | "qwen3" if config.flag("use_sliding_window", default=False):
            if isinstance(kinds := config.values.get("layer_types"), list):
                is_used = "sliding_attention" in kinds
            else:
                full_layers = config.count("max_window_layers", least=0)
                is_used = (28 if full_layers is None else full_layers) < config.required("layers")
            return config.count("sliding_window") if is_used else None
    return None


def _refuse_sliding_window(config: _Config, sequence: int) -> None:
    window = _sliding_window(config) or 0
    if 0 < window < sequence:
        raise config.refusal(
            f"attends to a sliding window of {window} tokens, which is shorter than the sequence "
            f"of {sequence}. Only full attention is modelled, so use a sequence of {window} at most"
        )


def _shape_of(config: _Config) -> dict[str, int]:
    architecture = config.architecture
    shape = {size: config.required(size) for size in ("layers", "hidden", "heads", "vocabulary")}
    hidden, heads = shape["hidden"], shape["heads"]
    if (head_size := config.optional("head_size")) is None and hidden % heads:
        problem = f"found {heads}, which does not divide the {config.key_for('hidden')} of {hidden}"
        raise config.error(f"{config.key_for('heads')}: {problem}")
    # A null number of heads, or a null head size, follows from the other sizes.
    shape |= {
        "kv_heads": config.optional("kv_heads") or heads,
        "head_size": head_size or hidden // heads,
    }
    for size, otherwise in (("feed_forward", 4 * hidden), ("positions", 0)):
        default = architecture.defaults.get(architecture.keys.get(size, size))
        shape[size] = config.optional(size) or default or otherwise
    shape["gated"] = architecture.gated
    shape["tied"] = config.flag("tie_word_embeddings", default=architecture.tied)
    shape["biases"] = not architecture.gated
    return shape | _particulars(config, shape)


def _particulars(config: _Config, shape: Mapping[str, int]) -> dict[str, int]:
    """Return the parts of the shape that an architecture states in its own way."""
    match config.model_type:
        case "gpt_bigcode" if config.flag("multi_query", default=True):
            return {"kv_heads": 1}
        case "llama" | "granite":
            return {"biases": config.flag("mlp_bias", default=False)}
        case "starcoder2":
            return {"biases": config.flag("use_bias", default=True)}
        case "opt":
            if (width := config.count("word_embed_proj_dim")) not in (None, shape["hidden"]):
                raise config.refusal(
                    f"projects its embeddings from a word_embed_proj_dim of {width} to a "
                    f"hidden_size of {shape['hidden']}, which is not modelled"
                )
            # OPT's table of positions starts with two unused rows.
            biases = config.flag("enable_bias", default=True)
            return {"positions": shape["positions"] + 2, "biases": biases}
        case "mpt":
            return _mpt_particulars(config, shape)
    return {}


def _mpt_particulars(config: _Config, shape: Mapping[str, int]) -> dict[str, int]:
    """Return MPT's options, including those that only MosaicML's own code implements."""
    ratio = config.values.get("expansion_ratio")
    if ratio is not None and (type(ratio) not in (int, float) or not 0 < ratio < 2**22):
        raise config.error(f"expansion_ratio: found {_show(ratio)}, expected a number such as 4")
    width = config.count("ffn_config.ffn_hidden_size") or int((ratio or 4) * shape["hidden"])
    found = {
        "feed_forward": width,
        "gated": config.values.get("ffn_config.ffn_type") == "mptglu",
        "biases": not config.flag("no_bias", default=True),
    }
    match config.values.get("attn_config.attn_type"):
        case "multiquery_attention":
            found["kv_heads"] = 1
        case "grouped_query_attention":
            found["kv_heads"] = config.count("attn_config.kv_n_heads") or shape["heads"]
    is_relative = config.flag("attn_config.alibi", default=True)
    is_relative |= config.flag("attn_config.rope", default=False)
    if not is_relative and config.flag("learned_pos_emb", default=True):
        found["positions"] = config.count("max_seq_len") or 2048
    return found

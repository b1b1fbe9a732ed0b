"""Conversion of safetensors folders: the forms that a checkpoint comes in, and those that must be refused."""

import json
import shutil
import struct
from pathlib import Path

import gguf
import gguf_files
import llama_cpp
import logits
import numpy as np
import pytest
import safetensors.torch
import tiny_models
import torch

WINDOW = {"use_sliding_window": True, "sliding_window": 100, "layer_types": None}


class Checkpoint:
    """A private copy of a tiny model, to be edited."""

    def __init__(self, build, scratch, variant, dtype):
        self.build = build
        self.folder = shutil.copytree(tiny_models.folder(variant, dtype), scratch / "model")
        self.weights = self.folder / "model.safetensors"
        self.output = scratch / "model.gguf"

    def configure(self, *removed, **changes):
        path = self.folder / "config.json"
        config = json.loads(path.read_text()) | changes
        path.write_text(json.dumps({key: value for key, value in config.items() if key not in removed}))

    def load(self):
        return safetensors.torch.load(self.weights.read_bytes())

    def store(self, tensors):
        safetensors.torch.save_file({name: value.clone() for name, value in tensors.items()}, self.weights)

    def edit_header(self, edit, padding=0):
        data = self.weights.read_bytes()
        end = 8 + struct.unpack_from("<Q", data)[0]
        header = json.loads(data[8:end])
        edit(header)
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8 + padding)
        self.weights.write_bytes(struct.pack("<Q", len(text)) + text + data[end:])

    def shard(self):
        self.weights.unlink()
        tiny_models.save(self.folder, shard_size="100KB")
        return sorted(self.folder.glob("*.safetensors"))

    def convert(self, mix=""):
        return logits.convert(self.build, self.folder, self.output, mix).read_bytes()

    def assert_refused(self, cause, mix=""):
        with pytest.raises(logits.BurroError, match=cause):
            self.convert(mix)
        assert not self.output.exists()


@pytest.fixture
def checkpoint(sanitized, tmp_path):
    return lambda variant="llama", dtype="float32": Checkpoint(sanitized, tmp_path, variant, dtype)


@pytest.mark.parametrize(("dtype", "kept"), [("float32", "F32"), ("float16", "F16"), ("bfloat16", "BF16")])
def test_matrices_keep_their_type_and_vectors_become_f32(checkpoint, dtype, kept):
    model = checkpoint("gpt2-odd", dtype)
    model.convert()
    source, found = model.load(), gguf_files.tensors(model.output)
    for name, expected, kind in [
        ("token_embd.weight", source["transformer.wte.weight"], kept),
        ("blk.1.ffn_up.weight", source["transformer.h.1.mlp.c_fc.weight"].T, kept),
        ("blk.1.ffn_up.bias", source["transformer.h.1.mlp.c_fc.bias"], "F32"),
        ("position_embd.weight", source["transformer.wpe.weight"], "F32"),
    ]:
        assert found[name].tensor_type.name == kind
        np.testing.assert_array_equal(gguf.dequantize(found[name].data, found[name].tensor_type), expected.float())
    assert gguf.LlamaFileType(gguf_files.keys(model.output)["general.file_type"]).name.endswith(f"_{kept}")


@pytest.mark.parametrize("variant", ["llama", "gpt2"])
def test_tensors_of_many_jobs_keep_their_order(sanitized, tmp_path, variant):
    sizes = {"llama": {"head_dim": 384, "num_attention_heads": 16}, "gpt2": {"n_inner": 9001}}[variant]
    folder = tiny_models.save(tmp_path / "model", variant, hidden_size=96, **sizes)
    found = gguf_files.tensors(logits.convert(sanitized, folder, tmp_path / "model.gguf"))
    source = safetensors.torch.load_file(folder / "model.safetensors")
    if variant == "gpt2":
        np.testing.assert_array_equal(found["blk.0.ffn_up.weight"].data, source["transformer.h.0.mlp.c_fc.weight"].T)
    else:
        halves = source["model.layers.0.self_attn.q_proj.weight"].reshape(16, 2, 192, 96)
        np.testing.assert_array_equal(found["blk.0.attn_q.weight"].data, halves.transpose(1, 2).reshape(-1, 96))


@pytest.mark.parametrize(
    ("variant", "mix", "expected"),
    [
        ("llama-wide", "Q8_0", {"Q8_0"}),
        ("llama-wide", "q4_k_m", {"Q4_K", "Q6_K"}),
        ("qwen3moe-wide", "q4_k_m", {"Q4_K", "Q5_K", "Q6_K", "Q8_0"}),
        ("gpt2", "q4_k_m", {"Q5_0", "Q8_0", "Q4_K", "Q6_K"}),
        ("llama-odd", "q4_k_m", {"F16"}),
    ],
)
def test_quantised_tensors_are_close_to_their_sources(checkpoint, tmp_path, variant, mix, expected):
    model = checkpoint(variant, "bfloat16")
    exact = gguf_files.tensors(logits.convert(model.build, model.folder, tmp_path / "exact.gguf"))
    model.convert(mix)
    assert set(gguf_files.types(model.output).values()) == expected | {"F32"}
    for name, tensor in gguf_files.tensors(model.output).items():
        ours, truth = (gguf.dequantize(t.data, t.tensor_type) for t in (tensor, exact[name]))
        assert np.linalg.norm(ours - truth) <= 0.08 * np.linalg.norm(truth), name


@pytest.mark.parametrize(
    ("norm", "matrix"), [("model.norm", "output"), ("model.layers.1.input_layernorm", "blk.1.attn_v")]
)
def test_columns_that_a_norm_amplifies_get_less_error(checkpoint, norm, matrix):
    model = checkpoint("llama-wide")
    tensors = model.load()
    tensors[f"{norm}.weight"][[5, 100, 201]] = 30
    model.store(tensors)
    model.convert()
    exact = gguf_files.tensors(model.output)[f"{matrix}.weight"].data.copy()
    model.convert("q4_k_m")
    found = gguf_files.tensors(model.output)[f"{matrix}.weight"]
    errors = (gguf.dequantize(found.data, found.tensor_type) - exact) ** 2
    assert errors[:, [5, 100, 201]].mean() < 0.5 * errors.mean()


@pytest.mark.parametrize("with_index", [True, False])
def test_shards_give_the_same_file(checkpoint, with_index):
    model = checkpoint()
    expected = model.convert()
    shards = model.shard()
    assert len(shards) > 2
    (model.folder / "._model-00001-of-00005.safetensors").write_bytes(b"\0\5\26\7")
    if with_index:
        shutil.copy(shards[0], model.folder / "consolidated.safetensors")
    else:
        (model.folder / "model.safetensors.index.json").unlink()
    assert model.convert() == expected


def test_unaligned_tensors_give_the_same_file(checkpoint):
    model = checkpoint("gpt2")
    expected = model.convert("q8_0")
    model.edit_header(lambda header: None, padding=1)
    assert model.convert("q8_0") == expected


def test_gpt2_without_its_prefix_and_with_masks_gives_the_same_file(checkpoint):
    model = checkpoint("gpt2")
    expected = model.convert()
    masks = {"h.0.attn.bias": torch.ones(1, 1, 8, 8, dtype=torch.bool), "h.0.attn.masked_bias": torch.tensor(-1e4)}
    model.store({name.removeprefix("transformer."): value for name, value in model.load().items()} | masks)
    assert model.convert() == expected


def test_fused_experts_give_the_same_file(checkpoint):
    model = checkpoint("qwen3moe")
    expected = model.convert()
    assert "model.layers.0.mlp.experts.5.up_proj.weight" in model.load()
    model.store(tiny_models.build("qwen3moe").state_dict())
    assert "model.layers.0.mlp.experts.gate_up_proj" in model.load()
    model.configure("num_local_experts", num_experts=6)
    assert model.convert() == expected


@pytest.mark.parametrize(("variant", "type_key"), [("llama3", "rope_type"), ("llama-linear", "type"), ("llama", None)])
def test_the_rope_keys_of_transformers_4_give_the_same_file(checkpoint, variant, type_key):
    model = checkpoint(variant)
    expected = model.convert()
    scaling = json.loads((model.folder / "config.json").read_text())["rope_parameters"]
    theta, kind = scaling.pop("rope_theta"), scaling.pop("rope_type")
    model.configure("rope_parameters", rope_theta=theta, rope_scaling=type_key and scaling | {type_key: kind})
    assert model.convert() == expected


@pytest.mark.parametrize(
    ("prefix", "head"), [("language_model.model.", "language_model.lm_head."), ("model.language_model.", "lm_head.")]
)
def test_a_text_model_beside_a_tower_gives_the_same_file(checkpoint, prefix, head):
    model = checkpoint("mistral3")
    expected, path = model.convert(), model.folder / "config.json"
    whole = {"model_type": "mistral3", "architectures": ["Mistral3ForConditionalGeneration"]}
    path.write_text(json.dumps(whole | {"text_config": json.loads(path.read_text())}))
    tensors = {name.replace("model.", prefix).replace("lm_head.", head): value for name, value in model.load().items()}
    model.store(tensors | {"vision_tower.ln_pre.weight": torch.ones(8)})
    assert model.convert() == expected


def test_gemma3_as_transformers_4_saved_it_gives_the_same_file(checkpoint):
    model = checkpoint("gemma3")
    expected = model.convert()
    rope = {"rope_theta": 2000, "rope_local_base_freq": 90, "rope_scaling": {"rope_type": "linear", "factor": 4}}
    model.configure("rope_parameters", "layer_types", sliding_window_pattern=3, **rope)
    path = model.folder / "config.json"
    path.write_text(json.dumps({"model_type": "gemma3", "text_config": json.loads(path.read_text())}))
    model.store({f"language_model.{name}": value for name, value in model.load().items()})
    assert model.convert() == expected


def test_a_config_saved_on_windows_gives_the_same_file(checkpoint):
    model = checkpoint()
    expected = model.convert()
    path = model.folder / "config.json"
    path.write_text(path.read_text() + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert model.convert() == expected


def test_a_tied_head_is_kept_only_if_it_differs(checkpoint):
    model = checkpoint("llama3")
    expected, tensors = model.convert(), model.load()
    embedding = tensors.pop("model.embed_tokens.weight")
    model.store(tensors | {"lm_head.weight": embedding})
    assert model.convert() == expected
    model.store(tensors | {"lm_head.weight": embedding, "model.embed_tokens.weight": embedding})
    assert model.convert() == expected
    model.store(tensors | {"lm_head.weight": -embedding, "model.embed_tokens.weight": embedding})
    model.convert()
    np.testing.assert_array_equal(gguf_files.tensors(model.output)["output.weight"].data, -embedding)


def test_a_window_that_is_switched_off_is_left_out(checkpoint):
    model = checkpoint("qwen2")
    expected = model.convert()
    model.configure("layer_types", sliding_window=16, max_window_layers=0)
    assert model.convert() == expected
    model.configure(use_sliding_window=True, max_window_layers=2)
    assert model.convert() == expected


@pytest.mark.parametrize(
    ("variant", "changes", "cause"),
    [
        ("llama", {"model_type": "mamba", "architectures": ["MambaForCausalLM"]}, "MambaForCausalLM.*not supported"),
        ("llama", {"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification.*not supported"),
        ("llama", {"model_type": None, "architectures": None}, "model_type is missing"),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, r"already quantised \(awq\)"),
        ("llama", {"hidden_act": "relu"}, "hidden_act is relu"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 4}}, "RoPE scaling dynamic"),
        ("llama", {"rope_scaling": tiny_models.LONG_ROPE | {"partial_rotary_factor": 1}}, "RoPE scaling longrope"),
        ("phi3-longrope", {"rope_parameters": tiny_models.LONG_ROPE | {"long_factor": [1]}}, "list of 6 positive"),
        ("gemma3", {"final_logit_softcapping": 30.0}, "soft cap"),
        ("gemma3", {"layer_types": ["full_attention"] + 3 * ["sliding_attention"]}, "follow no period"),
        (
            "gemma",
            {"model_type": "gemma3n_text", "architectures": ["Gemma3nForCausalLM"]},
            "Gemma3nForCausalLM.*not supported",
        ),
        ("phi2", {"qk_layernorm": True}, "qk_layernorm"),
        ("granite", {"logits_scaling": 0}, "logits_scaling must be a positive number"),
        ("llama", {"rope_parameters": {"rope_type": "linear"}}, "factor must be a positive number"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"hidden_size": None}, "hidden_size is missing"),
        ("llama", {"num_attention_heads": 0}, "num_attention_heads must be"),
        ("llama", {"num_hidden_layers": 2**40}, "num_hidden_layers must be"),
        ("llama", {"num_key_value_heads": 3}, "not a multiple of num_key_value_heads"),
        ("llama", {"tie_word_embeddings": "yes"}, "tie_word_embeddings must be true or false"),
        ("llama", {"intermediate_size": 97}, r"gate_proj.weight has the shape \[96, 64\].*implies \[97, 64\]"),
        ("llama", {"num_hidden_layers": 3}, r"model.layers.2.input_layernorm.weight is missing"),
        ("llama", {"num_hidden_layers": 1}, "no place for the tensor model.layers.1"),
        ("llama3", {"tie_word_embeddings": False}, "lm_head.weight is missing"),
        ("llama-biases", {"mlp_bias": False}, "no place for the tensor model.layers.0.mlp.down_proj.bias"),
        ("qwen2", WINDOW | {"max_window_layers": 0}, "use_sliding_window"),
        ("qwen3moe", WINDOW, "use_sliding_window"),
        ("qwen2", WINDOW | {"max_window_layers": 1}, "sliding window in only some layers"),
        ("qwen3", WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}, "window in only some layers"),
        ("qwen3", {"rope_parameters": tiny_models.LLAMA3_ROPE}, "RoPE scaling llama3"),
        ("qwen3", {"attention_bias": True}, "attention_bias"),
        ("qwen3moe", {"mlp_only_layers": [0]}, "experts in only some layers"),
        ("qwen3moe", {"num_experts_per_tok": 7}, "num_experts_per_tok must be"),
        ("gpt2", {"activation_function": "gelu"}, "activation_function is gelu"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
    ],
)
def test_a_config_that_would_run_wrongly_is_refused(checkpoint, variant, changes, cause):
    model = checkpoint(variant)
    model.configure(**changes)
    model.assert_refused(cause)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:100], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: b"\n<!DOCTYPE html><html></html>", "web page"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (lambda data: struct.pack("<Q", 2**31) + data[8:], "the limit is"),
        (lambda data: data[:8] + b"\xff" + data[9:], "not valid JSON"),
    ],
)
def test_a_damaged_file_is_refused(checkpoint, damage, cause):
    model = checkpoint()
    model.weights.write_bytes(damage(model.weights.read_bytes()))
    model.assert_refused(f"model.safetensors: .*{cause}")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dtype": "I32"}, "lm_head.weight has the type I32"),
        ({"shape": [2**62, 2**62]}, "lm_head.weight does not fit its shape"),
        ({"shape": [-1]}, "lm_head.weight has no valid"),
        ({"data_offsets": [8, 0]}, "lm_head.weight has no valid"),
        ({"shape": [100000], "data_offsets": [0, 400000]}, "overlap"),
    ],
)
def test_a_wrong_tensor_entry_is_refused(checkpoint, changes, cause):
    model = checkpoint()
    model.edit_header(lambda header: header["lm_head.weight"].update(changes))
    model.assert_refused(cause)


def test_an_incomplete_folder_is_refused(checkpoint):
    model = checkpoint()
    model.weights.rename(model.folder / "pytorch_model.bin")
    model.assert_refused("PyTorch .bin")
    (model.folder / "pytorch_model.bin").unlink()
    model.assert_refused("no .safetensors files")
    (model.folder / "config.json").unlink()
    model.assert_refused("no config.json")


def test_wrong_shards_are_refused(checkpoint):
    model = checkpoint()
    shards, index = model.shard(), model.folder / "model.safetensors.index.json"
    shutil.copy(shards[0], shards[1])
    model.assert_refused("in two files")
    shards[1].unlink()
    model.assert_refused(f"{shards[1].name} is missing")
    index.write_text(json.dumps({"weight_map": {"lm_head.weight": f"../model/{shards[0].name}"}}))
    model.assert_refused("a file of this folder")


def test_an_unknown_mix_is_refused(checkpoint):
    checkpoint().assert_refused("use q8_0, q4_k_m", "q3_k")


@pytest.mark.parametrize("value", [float("nan"), float("-inf"), 1e9])
def test_a_weight_that_cannot_be_quantised_is_named(checkpoint, value):
    model = checkpoint()
    tensors = model.load()
    tensors["model.layers.0.mlp.up_proj.weight"][-1, -1] = value
    model.store(tensors)
    with pytest.raises(logits.BurroError, match=r"layers\.0\.mlp\.up_proj\.weight cannot be quantised"):
        model.convert("q8_0")


def test_a_full_disk_is_reported(sanitized):
    with pytest.raises(logits.BurroError, match="No space left"):
        logits.convert(sanitized, tiny_models.folder(), Path("/dev/full"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "variant",
    sorted(tiny_models.VARIANTS.keys() - {"qwen3moe-unnormalised", "llama-yarn", "gemma3", "gpt-oss", "deepseek2"}),
)
def test_llama_cpp_runs_the_file_as_transformers_runs_the_folder(checkpoint, variant):
    """llama.cpp always normalises the experts' weights, and applies no window in these families nor YaRN's betas.

    For gpt-oss and DeepSeek V2, see test_expert_families.py.
    """
    model = checkpoint(variant)
    model.convert()
    tokens = tiny_models.tokens()[: tiny_models.VARIANTS[variant][1].get("sliding_window")]
    truth = logits.from_transformers(model.folder, tokens)
    assert logits.kl_divergence(truth, llama_cpp.logits(model.output, tokens)) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("mix", ["q8_0", "q4_k_m", "q4_k_s", "f16"])
@pytest.mark.parametrize(
    ("variant", "layers"),
    [("llama-wide", 9), ("llama3", 80), ("llama-odd", 2), ("qwen3moe-wide", 3), ("qwen3moe", 17), ("gpt2", 12)],
)
def test_each_tensor_gets_the_type_that_llama_quantize_gives_it(release, tmp_path, variant, layers, mix):
    folder = tiny_models.save(tmp_path / "model", variant, num_hidden_layers=layers)
    ours = logits.convert(release, folder, tmp_path / "ours.gguf", mix)
    theirs = llama_cpp.quantize(logits.convert(release, folder, tmp_path / "f32.gguf"), tmp_path / "theirs.gguf", mix)
    assert gguf_files.types(ours) == gguf_files.types(theirs)
    assert gguf_files.keys(ours)["general.file_type"] == gguf_files.keys(theirs)["general.file_type"]

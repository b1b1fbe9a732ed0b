"""The layer that some files have for guessing tokens, against the same layer of transformers."""

import json
import re
import shutil
import subprocess

import cuda_driver
import gguf
import gguf_files
import llama_cpp
import logits
import numpy as np
import pytest
import safetensors.numpy
import tiny_models
import torch
import vulkan_drivers
from server_support import Server, install

F32 = gguf.GGMLQuantizationType.F32
WIDTH = tiny_models.SIZES["hidden_size"]
ONE_LAYER = {
    "qwen35": {"layer_types": [tiny_models.FULL]},
    "qwen35moe": {"layer_types": [tiny_models.FULL]},
    "qwen3next": {"layer_types": [tiny_models.FULL]},
    "glm4moelite": {"first_k_dense_replace": 0, "mlp_layer_types": ["sparse"]},
}
OLLAMAS_NAMES = {"eh_proj": "fc", "enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden"}
OLLAMAS_NAMES |= {"shared_head_norm": "norm"}


class Head(torch.nn.Module):
    """transformers has no heads, but a model of one layer is all of one but its start."""

    def __init__(self, variant):
        super().__init__()
        self.layer = tiny_models.build(variant, num_hidden_layers=1, **ONE_LAYER[variant])
        generator = torch.Generator().manual_seed(2)
        self.eh_proj = torch.nn.Parameter(torch.randn(WIDTH, 2 * WIDTH, generator=generator) / WIDTH**0.5)
        self.enorm, self.hnorm = 1 + 0.3 * torch.randn(2, WIDTH, generator=generator)

    def forward(self, model, states, following):
        epsilon = model.config.rms_norm_eps
        halves = (model.model.embed_tokens(following), self.enorm), (states, self.hnorm)
        both = torch.cat([torch.nn.functional.rms_norm(x, [WIDTH], weight, epsilon) for x, weight in halves], -1)
        return self.layer.model(inputs_embeds=(both @ self.eh_proj.T)[None], use_cache=False).last_hidden_state[0]


def states_of(model, tokens):
    with torch.no_grad():
        return model.model(tokens[None], use_cache=False).last_hidden_state[0]


def tensors_of(build, head, folder):
    """By their names within a layer."""
    head.layer.save_pretrained(folder / "layer")
    tiny_models.save_tokenizer(folder / "layer")
    found = gguf_files.tensors(logits.convert(build, folder / "layer", folder / "layer.gguf"))
    tensors = {name.removeprefix("blk.0."): tensor.data for name, tensor in found.items() if name.startswith("blk.")}
    tensors |= {f"nextn.{name}.weight": getattr(head, name).detach().numpy() for name in ("eh_proj", "enorm", "hnorm")}
    return tensors | {"nextn.shared_head_norm.weight": found["output_norm.weight"].data}


def as_in_ollama(tensors):
    for name, array in tensors.items():
        if match := re.fullmatch(r"ffn_(gate|up|down)_exps.weight", name):
            yield from ((f"mtp.layers.0.mlp.experts.{i}.{match[1]}_proj.weight", one) for i, one in enumerate(array))
        else:
            own = OLLAMAS_NAMES.get(name.split(".")[1])
            yield f"mtp.{own}.weight" if own else f"mtp.layers.0.{name}", array - name.endswith("norm.weight")


def checkpoint(folder, variant, head, spoilt=None):
    """The model's folder, with the head under the names that its makers use."""
    head.layer.save_pretrained(folder / "layer")
    layer = safetensors.numpy.load_file(folder / "layer/model.safetensors")
    own = {name: getattr(head, name).detach().numpy() for name in ("eh_proj", "enorm", "hnorm")}
    own["shared_head_norm"] = layer["model.norm.weight"]
    whole = shutil.copytree(tiny_models.folder(variant), folder / "whole")
    config = json.loads((whole / "config.json").read_text())
    tensors = safetensors.numpy.load_file(whole / "model.safetensors")
    if variant.startswith("qwen"):
        prefix = "mtp.layers.0."
        own |= {name: own[name] - 1 for name in ("enorm", "hnorm")}
        tensors |= {f"mtp.{OLLAMAS_NAMES[name]}.weight": array for name, array in own.items()}
    else:
        prefix = f"model.layers.{config['num_hidden_layers']}."
        config |= {"num_nextn_predict_layers": 1, "scoring_func": "sigmoid"}
        tensors |= {f"{prefix}{name.replace('_norm', '.norm')}.weight": array for name, array in own.items()}
    tensors |= {name.replace("model.layers.0.", prefix): array for name, array in layer.items() if "layers.0." in name}
    if spoilt:
        tensors[prefix + spoilt] = tensors[prefix + spoilt][1:]
    safetensors.numpy.save_file(tensors, whole / "model.safetensors", {"format": "pt"})
    (whole / "config.json").write_text(json.dumps(config))
    return whole


def write(build, folder, variant, head, dialect="llama.cpp"):
    if dialect == "safetensors":
        return logits.convert(build, checkpoint(folder, variant, head), folder / "model.gguf")
    plain = logits.convert(build, tiny_models.folder(variant), folder / "plain.gguf")
    keys, tensors = gguf_files.keys(plain), tensors_of(build, head, folder)
    family = keys["general.architecture"]
    layers = keys[f"{family}.block_count"]
    if dialect == "Ollama":
        changes = {name: (array, F32) for name, array in as_in_ollama(tensors)}
    else:
        changes = {f"blk.{layers}.{name}": (array, F32) for name, array in tensors.items()}
        changes |= {f"{family}.block_count": layers + 1, f"{family}.nextn_predict_layers": 1}
    return gguf_files.rewrite(plain, folder / "model.gguf", changes)


@pytest.mark.parametrize(
    ("variant", "dialect"),
    [
        ("qwen35", "llama.cpp"),
        ("qwen35moe", "Ollama"),
        ("glm4moelite", "llama.cpp"),
        ("qwen35", "safetensors"),
        ("qwen3next", "safetensors"),
        ("glm4moelite", "safetensors"),
    ],
)
def test_a_head_computes_what_its_layer_does_in_transformers(sanitized, tmp_path, variant, dialect):
    model, head, tokens = tiny_models.build(variant), Head(variant), torch.tensor(tiny_models.tokens(20))
    with torch.no_grad():
        expected = model.lm_head(head(model, states_of(model, tokens[:-1]), tokens[1:])).numpy()
    command = [sanitized / "tests/prediction_head", write(sanitized, tmp_path, variant, head, dialect), "reference"]
    found = np.frombuffer(subprocess.check_output([*command, *map(str, tokens.tolist())]), np.float32)
    assert logits.kl_divergence(expected, found.reshape(expected.shape)) < logits.REFERENCE_BOUND


@pytest.mark.parametrize("variant", ["qwen35moe", "glm4moelite"])
def test_a_checkpoint_whose_head_does_not_fit_converts_without_it(sanitized, tmp_path, variant):
    pruned = checkpoint(tmp_path, variant, Head(variant), spoilt="mlp.gate.weight")
    plain = logits.convert(sanitized, tiny_models.folder(variant), tmp_path / "plain.gguf")
    assert logits.convert(sanitized, pruned, tmp_path / "pruned.gguf").read_bytes() == plain.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("variant", ONE_LAYER)
def test_a_head_is_converted_as_by_llama_cpp_and_loads_there(release, tmp_path, variant):
    folder, tokens = checkpoint(tmp_path, variant, Head(variant)), tiny_models.tokens(20)
    ours, theirs = (
        logits.convert(release, folder, tmp_path / "ours.gguf"),
        llama_cpp.convert_weights(folder, tmp_path / "theirs.gguf"),
    )
    prefix = f"blk.{tiny_models.build(variant).config.num_hidden_layers}."
    found, expected = (
        {name: tensor.data for name, tensor in gguf_files.tensors(file).items() if name.startswith(prefix)}
        for file in (ours, theirs)
    )
    assert found.keys() == expected.keys() and f"{prefix}nextn.eh_proj.weight" in found
    for name, array in expected.items():
        np.testing.assert_allclose(found[name].ravel(), array.ravel(), atol=1e-6, err_msg=name)
    plain = logits.convert(release, tiny_models.folder(variant), tmp_path / "plain.gguf")
    assert np.array_equal(llama_cpp.logits(ours, tokens), llama_cpp.logits(plain, tokens))


REQUEST = {"prompt": "Day 102"}  # its reply is long, and has no near ties
OPTIONS = {"temperature": 0, "num_predict": 40, "num_thread": 1, "presence_penalty": 100}


def learn_by_heart(model, head, prompt_count, tokens):
    """Its states become like the model's, since a draft's second guess starts from one."""
    states, reply = states_of(model, tokens)[prompt_count - 1 : -1], tokens[prompt_count:]
    optimiser = torch.optim.Adam(head.parameters(), 0.02)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # several would wait for each other while other tests run
    for _ in range(100):
        found = head(model.requires_grad_(False), states[:-1], reply[:-1])
        loss = torch.nn.functional.cross_entropy(model.lm_head(found), reply[1:]) + (found - states[1:]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def trained(release, tmp_path_factory):
    """A model whose head knows the reply to REQUEST. That repeats no token, so nothing else can guess it."""
    folder, model, head = tmp_path_factory.mktemp("trained"), tiny_models.build("qwen35"), Head("qwen35")
    plain = logits.convert(release, tiny_models.folder("qwen35"), folder / "plain.gguf")
    install(folder / "store", "tiny", plain.read_bytes())
    with Server(release, folder) as server:
        reply = server.ask(**REQUEST, options=OPTIONS)
    learn_by_heart(model, head, reply["prompt_eval_count"], torch.tensor(reply["context"]))
    return write(release, folder, "qwen35", head).read_bytes(), reply["response"]


@pytest.mark.parametrize("device", ["cpu", *(pytest.param(gpu, marks=pytest.mark.slow) for gpu in ("vulkan", "cuda"))])
def test_a_head_that_knows_the_reply_spares_most_steps(sanitized, release, tmp_path, trained, device):
    weights, text = trained
    install(tmp_path / "store", "tiny", weights)
    drivers = {"cpu": dict, "vulkan": vulkan_drivers.lavapipe, "cuda": cuda_driver.driver}[device]()
    build = sanitized if device == "cpu" else release
    with Server(build, tmp_path, BURRO_SPECULATION="fixed", BURRO_DEVICE=device, **drivers) as server:
        reply = server.ask(**REQUEST, options=OPTIONS)
        assert f"its prediction head is on {device}" in server.log
    assert reply["response"] == text and reply["draft_accepted_count"] > 0.6 * reply["eval_count"]


def test_a_head_that_is_not_whole_is_left_out_with_the_reason(release, tmp_path):
    whole = write(release, tmp_path, "qwen35", Head("qwen35"), "Ollama")
    model = gguf_files.rewrite(whole, tmp_path / "broken.gguf", {"mtp.layers.0.attn_k.weight": None})
    result = subprocess.run([release / "burro", "run", model, "Hi", "-o", "num_predict=2"], capture_output=True)
    assert result.returncode == 0 and b"head is not used: the tensor mtp.layers.0.attn_k.weight is" in result.stderr

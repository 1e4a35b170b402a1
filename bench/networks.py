"""The models, with seeded weights: built in PyTorch, and exported for those that read ONNX."""

import importlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from shapes import BERT_VOCABULARY, HEAD, LLAMA_LAYERS, LLAMA_VOCABULARY, MELS, PROMPT, SHARED_HEADS, TOKENS

Inputs = dict[str, NDArray[Any]]
Random = np.random.Generator


@dataclass(frozen=True)
class Network:
    #: Takes the module `architectures`, which imports PyTorch.
    build: Callable[[Any], Any]
    inputs: Callable[[Random, int], Inputs]
    gpu_batches: tuple[int, ...] = (1, 64)
    cpu_batches: tuple[int, ...] = (1, 8)
    #: Its products take bytes, so a last bit of difference before one can become a whole step.
    is_int8: bool = False


def noise(random: Random, *shape: int) -> NDArray[Any]:
    """Of float16 numbers, so that one expected result serves both dtypes."""
    return random.standard_normal(shape, np.float32).astype(np.float16)


def images(random: Random, batch: int) -> Inputs:
    return {"image": noise(random, batch, 3, 224, 224)}


def spectrograms(random: Random, batch: int) -> Inputs:
    return {"mels": noise(random, batch, MELS, 256)}


def sentences(random: Random, batch: int) -> Inputs:
    lengths = random.integers(TOKENS // 2, TOKENS, (batch, 1))
    return {
        "ids": random.integers(0, BERT_VOCABULARY, (batch, TOKENS)),
        "mask": (np.arange(TOKENS) < lengths).astype(np.int64),
    }


def prompts(random: Random, batch: int) -> Inputs:
    return {"ids": random.integers(0, LLAMA_VOCABULARY, (batch, PROMPT))}


def last_tokens(random: Random, batch: int) -> Inputs:
    cache = noise(random, batch, SHARED_HEADS, PROMPT - 1, HEAD)
    return {"ids": random.integers(0, LLAMA_VOCABULARY, (batch, 1))} | {
        f"past_{number}": np.roll(cache, number, 2) for number in range(2 * LLAMA_LAYERS)
    }


def classifier(name: str) -> Network:
    return Network(lambda models: models.from_torchvision(name), images)


NETWORKS = {
    "minilm": Network(lambda models: models.MiniLM(), sentences),
    "minilm_int8": Network(lambda models: models.MiniLM(), sentences, gpu_batches=(), is_int8=True),
    "vit_b16": classifier("vit_b_16"),
    "llama": Network(lambda models: models.Llama(), prompts, (1, 4), (1, 2)),
    "llama_step": Network(lambda models: models.Llama(), last_tokens, (1, 16)),
    "resnet18": classifier("resnet18"),
    "resnet50": classifier("resnet50"),
    "mobilenet_v3": classifier("mobilenet_v3_large"),
    "convnext_t": classifier("convnext_tiny"),
    "unet": Network(lambda models: models.enlivened(models.UNet()), images, (1, 16), (1, 4)),
    "vocoder": Network(lambda models: models.Vocoder(), spectrograms, (1, 16), (1, 4)),
}


def network_inputs(name: str, batch: int, dtype: str) -> Inputs:
    inputs = NETWORKS[name].inputs(np.random.default_rng(0), batch)
    return {key: x.astype(dtype) if x.dtype.kind == "f" else x for key, x in inputs.items()}


def make_network(name: str, dtype: str, device: str) -> Any:
    models = importlib.import_module("architectures")
    models.torch.manual_seed(0)
    return NETWORKS[name].build(models).eval().to(device, getattr(models.torch, dtype))


def network_path(folder: Path, name: str, dtype: str) -> Path:
    return folder / f"{name}_{dtype}.onnx"


def export_network(folder: Path, name: str, dtype: str) -> None:
    torch = importlib.import_module("torch")
    torch.set_num_threads(2)  # Many are exported at once.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = network_inputs(name, 2, dtype)
    path = network_path(folder, name, dtype)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.backends.mha.set_fastpath_enabled(False)  # Its fused operator has no ONNX form.
        torch.onnx.export(
            make_network(name, dtype, device),
            tuple(torch.from_numpy(values).to(device) for values in inputs.values()),
            str(path),
            input_names=list(inputs),
            dynamic_axes={input_name: {0: "batch"} for input_name in inputs},
            opset_version=17,
            dynamo=False,
        )
    if NETWORKS[name].is_int8:
        # Without VNNI, ONNX Runtime's sums of products saturate unless the weights have seven bits.
        quantization = importlib.import_module("onnxruntime.quantization")
        quantization.quantize_dynamic(path, path, per_channel=True, reduce_range=True)

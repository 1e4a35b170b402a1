"""The two models, with seeded weights: built in PyTorch, and exported for those that read ONNX."""

import importlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NETWORKS = ("minilm", "resnet18")
TOKENS = 128
VOCABULARY = 30522
WIDTH = 384
HEADS = 12


def network_inputs(name: str, batch: int, dtype: str) -> dict[str, NDArray[Any]]:
    random = np.random.default_rng(0)
    if name == "resnet18":
        return {"image": random.standard_normal((batch, 3, 224, 224)).astype(np.float16).astype(dtype)}
    lengths = random.integers(TOKENS // 2, TOKENS, (batch, 1))
    return {
        "ids": random.integers(0, VOCABULARY, (batch, TOKENS)),
        "mask": (np.arange(TOKENS) < lengths).astype(np.int64),
    }


def make_minilm(torch: Any) -> Any:
    """The shape of all-MiniLM-L6-v2: a BERT encoder of six layers."""
    nn = torch.nn

    class Layer(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.query, self.key, self.value, self.merge = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
            self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
            self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

        def forward(self, x: Any, mask: Any) -> Any:
            heads = [
                part(x).view(-1, TOKENS, HEADS, WIDTH // HEADS).transpose(1, 2)
                for part in (self.query, self.key, self.value)
            ]
            context = nn.functional.scaled_dot_product_attention(*heads, attn_mask=mask)
            x = self.first_norm(x + self.merge(context.transpose(1, 2).reshape(-1, TOKENS, WIDTH)))
            return self.second_norm(x + self.narrow(nn.functional.gelu(self.widen(x))))

    class Encoder(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(TOKENS, WIDTH)
            self.norm = nn.LayerNorm(WIDTH)
            self.layers = nn.ModuleList(Layer() for _ in range(6))

        def forward(self, ids: Any, mask: Any) -> Any:
            x = self.norm(self.words(ids) + self.places.weight)
            penalty = (1.0 - mask[:, None, None, :].to(x.dtype)) * -10000.0
            for layer in self.layers:
                x = layer(x, penalty)
            return x

    return Encoder()


def make_network(name: str, dtype: str, device: str) -> Any:
    torch = importlib.import_module("torch")
    torch.manual_seed(0)
    network = (
        make_minilm(torch) if name == "minilm" else importlib.import_module("torchvision").models.resnet18()
    )
    return network.eval().to(device, getattr(torch, dtype))


def network_path(folder: Path, name: str, dtype: str) -> Path:
    return folder / f"{name}_{dtype}.onnx"


def export_network(folder: Path, name: str, dtype: str) -> None:
    torch = importlib.import_module("torch")
    device = "cuda" if dtype == "float16" else "cpu"
    inputs = network_inputs(name, 2, dtype)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            make_network(name, dtype, device),
            tuple(torch.from_numpy(values).to(device) for values in inputs.values()),
            str(network_path(folder, name, dtype)),
            input_names=list(inputs),
            dynamic_axes={input_name: {0: "batch"} for input_name in inputs},
            opset_version=17,
            dynamo=False,
        )

"""The models of networks.py in PyTorch, with random weights under which no layer dies out or overflows."""

import importlib
from typing import Any

from shapes import BERT_VOCABULARY, HEAD, LLAMA_LAYERS, LLAMA_VOCABULARY, MELS, PROMPT, SHARED_HEADS, TOKENS

torch: Any = importlib.import_module("torch")
nn = torch.nn
functional = nn.functional
Module: Any = nn.Module
Tensor = Any


class BertLayer(Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        width = self.merge.in_features
        heads = [
            part(x).view(-1, TOKENS, self.heads, width // self.heads).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        ]
        context = functional.scaled_dot_product_attention(*heads, attn_mask=mask)
        x = self.first_norm(x + self.merge(context.transpose(1, 2).reshape(-1, TOKENS, width)))
        return self.second_norm(x + self.narrow(functional.gelu(self.widen(x))))


class MiniLM(Module):
    """The shape of all-MiniLM-L6-v2: a BERT encoder of six layers."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(BERT_VOCABULARY, width), nn.Embedding(TOKENS, width)
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(BertLayer(width, 12) for _ in range(6))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.places.weight)
        penalty = (1.0 - mask[:, None, None, :].to(x.dtype)) * -10000.0
        for layer in self.layers:
            x = layer(x, penalty)
        return x


class RmsNorm(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.5 + torch.rand(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def rotated(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    return x * cosines + torch.cat((-x[..., HEAD // 2 :], x[..., : HEAD // 2]), -1) * sines


class LlamaLayer(Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.heads = width // HEAD
        self.query, self.merge = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, SHARED_HEADS * HEAD, bias=False) for _ in range(2))
        self.gate, self.widen = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.narrow = nn.Linear(hidden, width, bias=False)
        self.first_norm, self.second_norm = RmsNorm(width), RmsNorm(width)

    def forward(self, x: Tensor, turns: list[Tensor], past: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        tokens = 1 if past else PROMPT
        normal = self.first_norm(x)
        query = rotated(self.query(normal).view(-1, tokens, self.heads, HEAD).transpose(1, 2), *turns)
        key = rotated(self.key(normal).view(-1, tokens, SHARED_HEADS, HEAD).transpose(1, 2), *turns)
        value = self.value(normal).view(-1, tokens, SHARED_HEADS, HEAD).transpose(1, 2)
        if past:
            key, value = torch.cat((past[0], key), 2), torch.cat((past[1], value), 2)
        if torch.onnx.is_in_onnx_export():  # As Transformers exports it.
            copies = self.heads // SHARED_HEADS
            shared = [part[:, :, None].expand(-1, -1, copies, -1, -1).flatten(1, 2) for part in (key, value)]
            # For `is_causal` the exporter would add a float32 mask to float16 scores, which ONNX forbids.
            mask = None if past else x.new_full((tokens, tokens), -torch.inf).triu(1)
            context = functional.scaled_dot_product_attention(query, *shared, attn_mask=mask)
        else:
            context = functional.scaled_dot_product_attention(
                query, key, value, is_causal=tokens > 1, enable_gqa=True
            )
        x = x + self.merge(context.transpose(1, 2).reshape(-1, tokens, self.heads * HEAD))
        normal = self.second_norm(x)
        return x + self.narrow(functional.silu(self.gate(normal)) * self.widen(normal)), key, value


class Llama(Module):
    """Gives the scores of the next token and the cache. With a cache, it takes the one token after that."""

    def __init__(self, width: int = 1024) -> None:
        super().__init__()
        self.words = nn.Embedding(LLAMA_VOCABULARY, width)
        self.layers = nn.ModuleList(LlamaLayer(width, 2816) for _ in range(LLAMA_LAYERS))
        self.norm = RmsNorm(width)
        self.scores = nn.Linear(width, LLAMA_VOCABULARY, bias=False)
        angles = torch.outer(torch.arange(PROMPT), 1e4 ** (-torch.arange(0, HEAD, 2) / HEAD)).repeat(1, 2)
        self.register_buffer("cosines", angles.cos())
        self.register_buffer("sines", angles.sin())

    def forward(self, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        turns = [table[-1:] if past else table for table in (self.cosines, self.sines)]
        x = self.words(ids)
        cache = []
        for number, layer in enumerate(self.layers):
            x, *entries = layer(x, turns, past[2 * number : 2 * number + 2])
            cache += entries
        return self.scores(self.norm(x[:, -1])), *cache


def twice_filtered(channels: int, outputs: int) -> Any:
    return nn.Sequential(
        *(nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


class UNet(Module):
    """Pools on the way down, and on the way up joins transposed convolutions to what it kept."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(twice_filtered, (3, *widths), widths))
        self.spread = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.up = nn.ModuleList(twice_filtered(2 * width, width) for width in widths[-2::-1])
        self.classes = nn.Conv2d(widths[0], 8, 1)

    def forward(self, x: Tensor) -> Tensor:
        kept: list[Tensor] = []
        for block in self.down:
            x = block(functional.max_pool2d(x, 2) if kept else x)
            kept.append(x)
        for spread, block, early in zip(self.spread, self.up, kept[-2::-1], strict=True):
            x = block(torch.cat((early, spread(x)), 1))
        return self.classes(x)


class Vocoder(Module):
    """The shape of HiFi-GAN V3, as in a piper voice: transposed and dilated convolutions along time."""

    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.first = nn.Conv1d(MELS, width, 7, padding=3)
        self.spread, self.stages = nn.ModuleList(), nn.ModuleList()
        for rate in (8, 8, 4):
            width //= 2
            self.spread.append(nn.ConvTranspose1d(2 * width, width, 2 * rate, rate, rate // 2))
            nn.init.normal_(self.spread[-1].weight, 0, (2 * width) ** -0.5)
            chains = [
                [nn.Conv1d(width, width, size, dilation=step, padding=size // 2 * step) for step in steps]
                for size, steps in ((3, (1, 2)), (5, (2, 6)), (7, (3, 12)))
            ]
            self.stages.append(nn.ModuleList(map(nn.ModuleList, chains)))
        self.last = nn.Conv1d(width, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for spread, chains in zip(self.spread, self.stages, strict=True):
            x = spread(functional.leaky_relu(x, 0.1))
            ends = []
            for chain in chains:
                y = x
                for layer in chain:
                    y = y + layer(functional.leaky_relu(y, 0.1))
                ends.append(y)
            x = sum(ends[1:], ends[0]) / len(ends)
        return torch.tanh(self.last(functional.leaky_relu(x)))


def enlivened(network: Any) -> Any:
    """Gives an image model biases, scales and statistics like a trained one's.

    Untrained, some have layers of zeros, and the values of others fade below float16's range.
    """
    for name, parameter in network.named_parameters():
        if name.endswith(("layer_scale", "bn3.weight")):
            nn.init.uniform_(parameter, 0.1, 0.3)
        elif not parameter.any():
            nn.init.normal_(parameter, 0, 0.02)
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    network.eval()
    for norm in norms:
        norm.train().momentum = 1
        # Most values then pass the activation. Otherwise each layer would magnify the rounding errors.
        nn.init.uniform_(norm.bias, 0.5, 1.5)
    if norms:
        with torch.no_grad():
            network(torch.randn(4, 3, 128, 128))
    return network


def from_torchvision(name: str) -> Any:
    return enlivened(importlib.import_module("torchvision").models.get_model(name))

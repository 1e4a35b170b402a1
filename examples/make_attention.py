"""Writes attention.onnx and attention.npz beside this file. Needs numpy and onnx.

The model is one float16 attention head, named and annotated as PyTorch's exporter would. It scales the
query-key product after computing it. In the inputs, one query and one key are large, so their product,
102400, overflows float16 although the scaled score, 25600, would fit.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

QUERIES, KEYS, WIDTH, VALUE_WIDTH = 4, 6, 16, 8
SCOPE = "/layer.2/attn/"


def node(op_type: str, name: str, inputs: list[str], output: str, line: int, code: str) -> onnx.NodeProto:
    made = helper.make_node(op_type, inputs, [output], SCOPE + name)
    trace = (
        '  File "model/modeling.py", line 348, in forward\n'
        "    hidden = layer.attn(query, key, value)\n"
        f'  File "model/modeling.py", line {line}, in forward\n'
        f"    {code}\n"
    )
    made.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    return made


def make_model() -> onnx.ModelProto:
    product = "scores = query @ key.T"
    nodes = [
        node("Transpose", "Transpose", ["key"], "key_t", 212, product),
        node("MatMul", "MatMul", ["query", "key_t"], "scores", 212, product),
        node("Mul", "Mul", ["scores", "scale"], "scaled", 213, "scores = scores * self.scale"),
        node("Softmax", "Softmax", ["scaled"], "weights", 214, "weights = scores.softmax(dim=-1)"),
        node("MatMul", "MatMul_1", ["weights", "value"], "context", 215, "return weights @ value"),
    ]
    half = onnx.TensorProto.FLOAT16
    graph = helper.make_graph(
        nodes,
        "attention",
        [
            helper.make_tensor_value_info("query", half, ["queries", WIDTH]),
            helper.make_tensor_value_info("key", half, ["keys", WIDTH]),
            helper.make_tensor_value_info("value", half, ["keys", VALUE_WIDTH]),
        ],
        [helper.make_tensor_value_info("context", half, ["queries", VALUE_WIDTH])],
        [numpy_helper.from_array(np.array(WIDTH**-0.5, np.float16), "scale")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def main() -> None:
    folder = Path(__file__).parent
    model = make_model()
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, folder / "attention.onnx")

    random = np.random.default_rng(0)
    query = random.standard_normal((QUERIES, WIDTH)).astype(np.float16)
    key = random.standard_normal((KEYS, WIDTH)).astype(np.float16)
    value = random.standard_normal((KEYS, VALUE_WIDTH)).astype(np.float16)
    query[2] = key[3] = 80
    np.savez(folder / "attention.npz", query=query, key=key, value=value)


if __name__ == "__main__":
    main()

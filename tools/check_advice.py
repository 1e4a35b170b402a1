"""Takes float16 advice for flan-t5 or a piper voice from three inputs, and tries it on others.

The float32 models run in ONNX Runtime. flan-t5's mixed ones run in ONNX's reference evaluator, which rounds
each node but is too slow for the voice. Exits with 1 if one has a fault or is more than 2% off. flan-t5 needs
`pip install 'tokenizers<1'`.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import pellucid as pel
from check_shipped_models import PIPER
from export_models import default_folder, export
from huggingface_hub import hf_hub_download
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

CHOOSING = [
    "translate English to German: The house is wonderful.",
    "What is the capital of France?",
    "summarize: The committee met on Tuesday to discuss the budget, and agreed to postpone the vote.",
]
OTHERS = [
    "Hi",
    "Übersetze ins Englische: Das Wetter ist heute außergewöhnlich schön, und wir gehen in den Park.",
    "Quelle est la différence entre un chat et un chien ?",
    "¿Dónde está la biblioteca más cercana?",
    "Traduceți în engleză: Astăzi este o zi frumoasă.",
    "东京是日本的首都。",
    "Привет, как дела?",
    "def f(x): return x**2 + 3*x - 7",
    "1234567890 " * 12,
    "a " * 100,
    "!!! ??? ... ;;;",
    "Answer step by step: If a train travels 60 miles in 1.5 hours, what is its average speed? " * 3,
    "The first farmers watched the sky to know when to sow, and later scholars kept records of it. " * 20,
    "Is this review positive or negative? I hated every minute of it.",
    "Ciao, come stai? Spero che tu stia bene.",
    "Wie viele Einwohner hat Berlin? " * 8,
    "Write a poem about the sea.",
    "Je pense, donc je suis. " * 20,
    "THE QUICK BROWN FOX JUMPS OVER THE LAZY DOG",
    "Premise: A man is eating. Hypothesis: Someone has food. Does the premise entail the hypothesis?",
]
#: In the phonetic alphabet. The first three choose.
SENTENCES = [
    "ðə hˈaʊs ɪz wˈʌndɚfəl.",
    "wˈʌt ɪz ðə kˈæpɪɾəl ʌv fɹˈæns?",
    "ðə kəmˈɪɾi mˈɛt ˌɔn tˈuːzdeɪ, ænd ɐɡɹˈiːd tə wˈeɪt.",
    "hˈaɪ.",
    "ɹˈaɪt ɐ pˈoʊɪm ɐbˌaʊt ðə sˈiː.",
    "aɪ hˈeɪɾᵻd ˈɛvɹi mˈɪnɪt ʌv ɪt!",
    "ʃiː sˈɛlz sˈɪks ʃˈɛlz baɪ ðə ʃˈɔːɹ.",
    "ðə fˈɜːst fˈɑːɹmɚz wˈɑːtʃt ðə skˈaɪ tə nˈoʊ wˌɛn tə sˈoʊ.",
]

Inputs = dict[str, Any]


class MatMul(OpRun):
    """NumPy's own product of halves also sums in float32, but takes minutes."""

    op_domain = ""

    def _run(self, a: Any, b: Any) -> Any:
        return ((a.astype(np.float32) @ b.astype(np.float32)).astype(a.dtype),)


def seconds_for(work: Callable[[], object]) -> float:
    """Processor time, once the kernels are compiled."""
    work()
    start = time.process_time()
    work()
    return time.process_time() - start


def reference_of(model: pel.Model) -> Callable[[Inputs], Any]:
    with tempfile.TemporaryDirectory() as scratch:
        model.save(f"{scratch}/mixed.onnx")
        evaluator = ReferenceEvaluator(f"{scratch}/mixed.onnx", new_ops=[MatMul])
    return lambda inputs: evaluator.run(None, inputs)[0]  # type: ignore[index]


def first_output_of(model: pel.Model) -> Callable[[Inputs], Any]:
    return lambda inputs: np.asarray(next(iter(model.execute(inputs).values())))


def holds(
    path: Path, input_sets: list[Inputs], runner_of: Callable[[pel.Model], Callable[[Inputs], Any]]
) -> bool:
    model = pel.Model(path)
    choosing, others = input_sets[: len(CHOOSING)], input_sets[len(CHOOSING) :]
    advice = model.precision(choosing)
    seconds = seconds_for(lambda: model.precision(choosing))
    plain = seconds_for(lambda: [np.asarray(x) for each in choosing for x in model.execute(each).values()])
    if advice.mixed is None:
        print(advice)
        return False
    run_mixed, exact = runner_of(advice.mixed), onnxruntime.InferenceSession(path)
    errors = []
    for inputs in others:
        with np.errstate(all="ignore"):
            actual, expected = run_mixed(inputs), exact.run(None, inputs)[0]
        is_alike = actual.shape == expected.shape
        errors.append(np.abs(actual - expected).max() / np.abs(expected).max() if is_alike else np.inf)
    faults = sum(not advice.mixed.check(inputs).clean for inputs in others)
    print(
        f"{path.name}: keeps {len(advice.keep_float32)} nodes and narrows {advice.narrow_weights:.0%} of the",
        f"weights, in {seconds:.1f} s, or {seconds / plain:.0f} plain runs of each prompt;",
        f"on the others, {faults} faults and at most {np.max(errors):.2%} off,",
        f"with a median of {np.median(errors):.2%}",
    )
    return faults == 0 and bool(np.max(errors) <= 0.02)


def check_voice() -> int:
    numbers = json.loads(Path(hf_hub_download(PIPER[0], f"{PIPER[1]}.json")).read_text())["phoneme_id_map"]
    input_sets = []
    for sentence in SENTENCES:
        ids = np.array([[numbers[letter][0] for letter in "_".join(f"^{sentence}$")]])
        # With no noise, since each runtime has random numbers of its own.
        input_sets.append(
            {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], "f4")}
        )
    return int(not holds(Path(hf_hub_download(*PIPER)), input_sets, first_output_of))


def check_t5(folder: Path) -> int:
    from tokenizers import Tokenizer  # type: ignore[import-not-found]

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    encoder = onnxruntime.InferenceSession(folder / "encoder_model.onnx")
    to_encode, to_decode = [], []
    for prompt in CHOOSING + OTHERS:
        tokens = np.array([tokenizer.encode(prompt).ids])
        to_encode.append({"input_ids": tokens, "attention_mask": np.ones_like(tokens)})
        to_decode.append(
            {
                "input_ids": np.insert(tokens[:, -32:-1], 0, 0, axis=1),
                "encoder_attention_mask": np.ones_like(tokens),
                "encoder_hidden_states": encoder.run(None, to_encode[-1])[0],
            }
        )
    results = [
        holds(folder / "encoder_model.onnx", to_encode, reference_of),
        holds(folder / "decoder_model.onnx", to_decode, reference_of),
    ]
    return int(not all(results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "name", nargs="?", default="flan-t5-small", choices=["flan-t5-small", "flan-t5-base", "piper"]
    )
    parser.add_argument("--folder", type=Path, default=default_folder(), help="default: %(default)s")
    chosen = parser.parse_args()
    sys.exit(check_voice() if chosen.name == "piper" else check_t5(export(chosen.name, chosen.folder)))

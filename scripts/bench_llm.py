"""`llm` beside LiteRT-LM and beside a bare interpreter. Each check exits 1 if its target is missed.

    python -m scripts.bench_llm generate small|open|large MODEL.tflite [FOLDER_OF_LITERT_LM]
    python -m scripts.bench_llm rates MODEL.litertlm FOLDER_OF_LITERT_LM [THREADS]
    python -m scripts.bench_llm context MODEL.litertlm FOLDER_OF_LITERT_LM
    python -m scripts.bench_llm parts MODEL
    python -m scripts.bench_llm memory MODEL.tflite

The folder holds the programs of the `litert-lm` package. With it, `generate` also writes MODEL.litertlm.
`open` is `small` with a placeholder for its context, far above the one that its bundle asks for.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from tests.support.llm import Llama

OURS = [sys.executable, "-m", "delegatebench"]
ANSWER, ROUNDS, CONTEXT, PLACEHOLDER = 64, 5, 1024, 32003
SIZES: dict[str, dict[str, int]] = {  # The shapes of SmolLM2 135M, and nearly those of TinyLlama 1.1B.
    "small": {"layers": 30, "width": 576, "heads": 9, "kv_heads": 3, "hidden": 1536, "vocabulary": 49152},
    "large": {"layers": 20, "width": 2048, "heads": 32, "kv_heads": 4, "hidden": 5632, "vocabulary": 32000},
}
BARE = """
import sys
from ai_edge_litert.interpreter import Interpreter
from tests.support.llm import logits_by_hand
logits_by_hand(Interpreter(sys.argv[1], num_threads=1), list(range(256)), 128, 8)
"""
LOADING = """
import sys
import litert_lm
litert_lm.set_min_log_severity(litert_lm.LogSeverity.VERBOSE)
litert_lm.Engine(sys.argv[1], cache_dir=":nocache")
"""


def generate(size: str, path: str, programs: str | None = None) -> bool:
    shape: dict[str, Any] = SIZES["small" if size == "open" else size]
    stored = PLACEHOLDER if size == "open" else CONTEXT
    llama = Llama(**shape, context=stored, prefills=(128,), weights="int8", composite_norms=True)
    llama.save(Path(path))
    if programs:
        with tempfile.TemporaryDirectory() as folder:
            words = {f"w{number}": number for number in range(llama.vocabulary)}
            tokenizer, metadata = Path(folder, "tokenizer.json"), Path(folder, "metadata.pbtext")
            tokenizer.write_text(
                json.dumps({"model": {"type": "WordLevel", "vocab": words, "unk_token": "w3"}})
            )
            metadata.write_text(
                "start_token { token_ids { ids: 1 } } stop_tokens { token_ids { ids: 2 } } "
                f"max_num_tokens: {CONTEXT} llm_model_type {{ generic_model {{ }} }}"
            )
            sections = [
                *("llm_metadata", "--path", metadata),
                *("hf_tokenizer", "--path", tokenizer),
                *("tflite_model", "--path", path, "--model_type", "prefill_decode"),
                *("output", "--path", Path(path).with_suffix(".litertlm")),
            ]
            output_of([Path(programs, "litert-lm-builder"), *sections])
    return True


def rates(bundle: str, programs: str, threads: str = "1") -> bool:
    """Whole processes in turn. Each times one generation, after a warm-up of its own.

    LiteRT-LM keeps its default weight cache, which it writes beside the bundle. It is slower without. Its
    benchmark ignores the bundle's context, so it is given that.
    """
    theirs = [Path(programs, "litert-lm"), "benchmark", bundle, "--backend", "cpu"]
    theirs += ["-d", str(ANSWER), "--cpu-thread-count", threads]
    flags = ["--decode-tokens", str(ANSWER), "--threads", threads]
    found: dict[str, list[tuple[float, float]]] = {"prefill": [], "decode": []}
    for _ in range(ROUNDS):
        ours = report_of(bundle, *flags)["llm"]
        log = output_of([*theirs, "-p", str(ours["prompt_tokens"]), "--max-num-tokens", str(ours["context"])])
        for phase, pairs in found.items():
            (rate,) = re.findall(rf"{phase} speed: +([\d.]+)", log, re.IGNORECASE)
            pairs.append((ours[f"{phase}_tokens_per_s"], float(rate)))
    print(
        f"{ours['prompt_tokens']} tokens of prompt and {ANSWER} of answer, in a context of {ours['context']}"
    )
    medians = {}
    for phase, pairs in found.items():
        ratios = [a / b for a, b in pairs]
        medians[phase] = median(ratios)
        ours, other = (median(side) for side in zip(*pairs, strict=True))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{phase}: {ours:.1f} tokens/s, LiteRT-LM {other:.1f}: {medians[phase]:.2f} ({spread})")
    return abs(medians["decode"] - 1) <= 0.15  # Prefill depends on each package's build of XNNPACK.


def context(bundle: str, programs: str) -> bool:
    """The size that LiteRT-LM logs in place of the placeholder, for an app that asks for none."""
    command = [Path(programs, "python"), "-c", LOADING, bundle]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    stored, theirs = re.findall(r"magic_number=(\d+), target_number=(\d+)", log)[0]
    ours = report_of(bundle, "--decode-tokens", "1")["llm"]["context"]
    print(f"a placeholder of {stored} runs at {ours}, and in LiteRT-LM at {theirs}")
    return bool(ours == int(theirs))


def parts(path: str) -> bool:
    found = report_of(path, "--profile")["results"][0]["measurements"][0]
    share = sum(row["ms"] for row in found["profile"] if row["part"]) / sum(
        row["ms"] for row in found["profile"]
    )
    rest = found["memory"]["unexplained_mb"] / found["peak_rss_mb"]
    print(f"{share:.1%} of decode is attributed; {rest:.1%} of {found['peak_rss_mb']:.0f} MB is unexplained")
    return bool(share >= 0.9 and abs(rest) <= 0.1)


def memory(path: str) -> bool:
    bare = peak_mb([sys.executable, "-c", BARE, path])
    ours = peak_mb([*OURS, "llm", path, "--prompt-tokens", "128", "--decode-tokens", "8", "--runs", "1"])
    print(f"llm: {ours:.0f} MB, {ours / bare:.2f} times a bare interpreter's {bare:.0f} MB", flush=True)
    began = time.monotonic()
    diff = peak_mb([*OURS, "diff", path])
    print(f"diff: {diff:.0f} MB, in {time.monotonic() - began:.0f} s")
    return ours < 1.3 * bare and diff < 4000


def report_of(path: str, *flags: str) -> Any:
    once = ["--runs", "1", "--min-secs", "0"]
    return json.loads(output_of([*OURS, "llm", path, *once, *flags, "--format", "json"]))


def output_of(command: list[Any]) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def peak_mb(command: list[str]) -> float:
    """The most that it and its workers held at one time. A page that two of them map counts twice."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(
                peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
            )
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{command} ended with status {process.returncode}")
    return peak / 1e6


if __name__ == "__main__":
    checks: dict[str, Any] = {
        "generate": generate,
        "rates": rates,
        "context": context,
        "parts": parts,
        "memory": memory,
    }
    sys.exit(not checks[sys.argv[1]](*sys.argv[2:]))

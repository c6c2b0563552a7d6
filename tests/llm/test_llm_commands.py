import subprocess
import sys
import time
from itertools import count

import numpy as np
import pytest

from delegatebench.cli.output import progress
from delegatebench.evaluate.sequence import Forced, sequence_figures
from delegatebench.progress import announce
from delegatebench.reports.formats import FORMATS, render
from delegatebench.results.saved import load_report
from tests.support.bundles import litertlm, zipped
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.external import without_weights
from tests.support.faults import run_in_process
from tests.support.llm import Llama
from tests.support.runtimes import arithmetic

ONCE = ("--runs", "1", "--min-secs", "0")
SMALL = Llama(layers=1)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_in_process(monkeypatch)
    return tmp_path


@pytest.fixture
def llama(here):
    return SMALL.save(here / "llama.tflite")


def test_rates_follow_from_the_times_of_the_calls(here, monkeypatch):
    monkeypatch.setattr("delegatebench.runtime.timing.perf_counter_ns", count(step=2_000_000).__next__)
    path = Llama(layers=1, prefills=(32, 8, 2)).save(here / "llama.tflite")
    report = cli_json("llm", path, "--prompt-tokens", "10", "--decode-tokens", "5", *ONCE)
    rates = report["llm"]
    assert [tuple(call.values()) for call in rates["prefill_calls"]] == [
        ("prefill_8", 8, 7),
        ("prefill_2", 2, 2),
    ]
    headline = [rates[name] for name in ("prefill_tokens_per_s", "decode_tokens_per_s", "first_token_ms")]
    assert headline == pytest.approx([10 / 0.004, 500, 6])
    assert [each["tokens"] for each in rates["by_context"]] == [1, 13, 25, 36, 48]
    runs = {
        result["signature"]: [each["runs"] for each in result["measurements"]] for result in report["results"]
    }
    assert runs == {"decode": [5], "prefill_32": [], "prefill_8": [1], "prefill_2": [1]}
    assert all(result["placement"]["coverage"]["delegated_nodes"] for result in report["results"])


@pytest.mark.parametrize("engine", ["litert", "numpy"])
def test_the_profile_is_by_part_and_every_format_shows_it(here, engine):
    path = Llama(composite_norms=True).save(here / "llama.tflite")
    cli("llm", path, *ONCE, "--profile", "--engine", engine, "-o", "llm.json")
    report = load_report("llm.json")
    assert {row.part for row in report.results[0].headline.profile} == {
        "embedding", "attention", "feed-forward", "norm", "head",
    }  # fmt: skip
    assert all(render(report, name) for name in FORMATS)
    for name in ("table", "html"):
        assert "feed-forward" in render(report, name) and "tokens/s" in render(report, name)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what is resident")
def test_memory_is_split_and_the_parts_explain_the_peak(tmp_path):
    llama = Llama(layers=2, width=512, hidden=4096, context=4096, weights="int8")
    path = tmp_path / "llama.litertlm"
    path.write_bytes(litertlm([("tf_lite_prefill_decode", llama.model().source.as_bytes())]))
    (found,) = cli_json("llm", path, "--prompt-tokens", "8", "--decode-tokens", "2", *ONCE)["results"][0][
        "measurements"
    ]
    memory, weights_mb = found["memory"], path.stat().st_size / 1e6
    assert memory["state"] == {"mb": 4 * 256 * 4096 * 4 / 1e6, "source": "computed"}
    assert memory["mapped_weights"] == {"mb": pytest.approx(weights_mb, rel=0.1), "source": "measured"}
    assert weights_mb < memory["packed_weights"]["mb"] < 2.5 * weights_mb
    assert abs(memory["unexplained_mb"]) < 0.1 * found["peak_rss_mb"]


@pytest.mark.parametrize("how", ["litertlm", "task", "flag"])
def test_a_separate_embedder_is_found(here, how):
    split = Llama(layers=1, takes_embeddings=True)
    members = {"tf_lite_embedder": split.embedder(), "tf_lite_prefill_decode": split.model()}
    contents = {name: model.source.as_bytes() for name, model in members.items()}
    if how == "flag":
        embedder, path = (saved(model, here, f"{name}.tflite") for name, model in members.items())
        assert "nothing turns one token into 32 values" in unwrapped(cli("llm", path, status=2).stderr)
        assert cli_json("llm", path, "--embedder", embedder, *ONCE)["llm"]["embedders"] == [str(embedder)]
        return
    is_zip = how == "task"
    (here / "bundle").write_bytes(
        zipped({k.upper(): v for k, v in contents.items()}) if is_zip else litertlm([*contents.items()])
    )
    assert cli_json("llm", "bundle", *ONCE)["llm"]["embedders"][0].lower() == "bundle#tf_lite_embedder"
    whole = SMALL.save(here / "whole.tflite")
    assert cli_json("accuracy", "bundle", "--reference", whole, "--samples", "4")["sequence"]["error"] == 0


def test_another_kind_of_model_is_told_what_was_looked_for(here):
    assert 'has a signature "decode"' in unwrapped(cli("llm", saved(arithmetic(), here), status=2).stderr)


def test_logits_of_no_use_get_a_warning(here):
    broken = Llama(layers=1)
    broken.stored["head"] = np.full(96 * 32, np.nan, np.float32).view(np.uint8).data
    codes = [each["code"] for each in cli_json("llm", broken.save(here / "nan.tflite"), *ONCE)["warnings"]]
    assert "unsound_logits" in codes


def test_run_compare_and_sweep_give_tokens_per_second(llama, one_round):
    (found,) = cli_json("run", llama, "--engine", "litert", *QUICK)["results"][0]["measurements"]
    assert found["tokens_per_s"] == pytest.approx(8000 / found["latency_ms"]["median"])
    decode = ("--signature", "decode", *QUICK)
    assert "tokens/s against" in unwrapped(
        cli("compare", llama, "-c", "cpu", "-c", "xnnpack", *decode).stdout
    )
    assert "Tokens/s" in cli("sweep", llama, "--vary", "threads=1,2", *decode).stdout


def test_a_gate_holds_each_phase_to_its_rate(llama, here):
    def checks(*arguments, status):
        report = cli_json("gate", *arguments, status=status)
        return {(each["name"], each["status"]) for each in report["checks"] if "tokens" in each["name"]}

    limits = ("--min-prefill-tokens-per-s", "1", "--min-decode-tokens-per-s", "1e9")
    expected = {("min_prefill_tokens_per_s", "pass"), ("min_decode_tokens_per_s", "fail")}
    assert checks(llama, *limits, *QUICK, status=1) == expected
    cli("llm", llama, *ONCE, "-o", "llm.json")
    assert checks("llm.json", *limits, status=1) == expected
    for arguments in ([saved(arithmetic(), here)], [llama, "--signature", "prefill_8"]):
        assert checks(*arguments, *limits[2:], *QUICK, status=2) == {("min_decode_tokens_per_s", "error")}


def test_a_gate_reads_the_baselines_own_weights_from_git(here):
    def write(llama):
        content, weights = without_weights(llama.model(), "weights.bin")
        (here / "llama.tflite").write_bytes(content)
        (here / "weights.bin").write_bytes(weights)

    write(SMALL)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm old"):
        subprocess.run(["git", *command.split()], check=True)
    broken = Llama(layers=1)
    broken.stored["head"] = np.full(96 * 32, np.nan, np.float32).view(np.uint8).data
    write(broken)
    untimed = (f"--max-{name}=off" for name in ("slowdown", "startup-slowdown", "memory-growth"))
    assert "NaN" in cli("gate", "llama.tflite", "--baseline", "git:HEAD", *untimed, status=1).stdout


def test_diff_follows_a_sequence(llama):
    report = cli_json("diff", llama, "--signature", "decode")
    assert (report["sequence"]["steps"], report["sequence"]["same_token"], report["samples"]) == (16, 1, 3)
    assert 0 < report["sequence"]["error"] < 1e-5


def test_diff_fails_on_a_cache_that_is_lost_between_calls_though_each_call_is_right(llama, monkeypatch):
    monkeypatch.setattr(
        "delegatebench.runtime.carrying.SharedBuffers.view",
        lambda self, position: np.zeros(48 * 16 * 4, np.uint8) if position < 2 else None,
    )
    report = cli_json("diff", llama, "--signature", "decode", status=1)
    assert not report["failed_samples"]
    assert "along the sequence" in report["results"][0]["measurements"][0]["agreement"]["detail"]


def test_accuracy_gives_perplexity_on_a_text_and_blames_layers(llama, here):
    quantized = Llama(layers=1, weights="int8").save(here / "int8.tflite")
    np.save("text.npy", np.arange(40).reshape(1, 40))
    report = cli_json("accuracy", quantized, "--reference", llama, "--data", "text.npy")
    found = report["sequence"]
    assert (found["prompt_tokens"], found["steps"]) == (20, 20)
    assert 0 < found["error"] < 0.05
    assert found["perplexity"] == pytest.approx(found["reference_perplexity"], rel=0.05)
    assert report["layers"][0]["op"] == "FULLY_CONNECTED"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.array([1, 96]), "it has the token 96"),
        (np.ones(9), "token ids"),
        (np.ones((3, 3), int), "token ids"),
    ],
)
def test_data_that_is_no_text_is_refused(llama, data, message):
    np.save("text.npy", data)
    assert message in unwrapped(
        cli("accuracy", llama, "--reference", llama, "--data", "text.npy", status=2).stderr
    )


def test_the_figures_of_a_sequence():
    ours, theirs = np.log([[0.5, 0.5], [0.8, 0.2]]), np.log([[0.5, 0.5], [0.2, 0.8]])
    found = sequence_figures(Forced(np.array([0, 0, 1]), 1), ours, theirs, is_text=True)
    assert (found.same_token, found.worst_step) == (0.5, 2)
    assert (found.worst_kl, found.mean_kl) == pytest.approx((0.6 * np.log(4), 0.3 * np.log(4)))
    assert (found.perplexity, found.reference_perplexity) == pytest.approx((0.1**-0.5, 0.4**-0.5))


def test_long_work_shows_progress_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr("delegatebench.cli.output.LOG_INTERVAL_SECS", 0.01)
    with progress():
        announce("Working")
        deadline = time.monotonic() + 30
        while "s] Working" not in capsys.readouterr().err:
            assert time.monotonic() < deadline
            time.sleep(0.01)

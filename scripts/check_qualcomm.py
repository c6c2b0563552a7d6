"""Holds the qualcomm backend against the installed SDK: python -m scripts.check_qualcomm FOLDER...

For every model in the folders, it compares our partitions with those of apply_plugin_main run by hand. It
runs `fix --freeze` on each that is split or does not compile. A few models are held to a known outcome.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import delegatebench as db
from delegatebench.backends.qualcomm import SDK
from delegatebench.errors import DelegateBenchError
from delegatebench.partitioning.plan import Plan
from tests.support.qualcomm_oracle import differences

KNOWN: dict[str, Callable[[Plan], bool]] = {
    "resnet18_dyn8": lambda plan: (plan.coverage.known_macs or 0) < 0.05,
    "minilm_wo4": lambda plan: plan.fails_whole,
}
CURABLE = ("lyra_quantizer_multisig_f32", "pose_classifier_dynamic", "minilm_f32")


def is_whole(plan: Plan | None) -> bool:
    return bool(
        plan
        and plan.coverage.partitions == 1
        and (plan.coverage.known_macs or 0) >= 0.99
        and not plan.fails_whole
    )


def is_cured(path: Path) -> bool:
    try:
        fixed = db.fix(path, "qualcomm", freeze=True).model
    except DelegateBenchError as error:
        print(f"  fix: {error}")
        return False
    return all(is_whole(each.placement) for each in db.coverage(fixed, "qualcomm", signature="all").results)


def check(path: Path, cures: list[bool], *, may_fix: bool) -> list[str]:
    faults = differences(path)
    plan = db.partition(db.load_model(path), db.load_config("qualcomm"))
    if path.stem in KNOWN and not KNOWN[path.stem](plan):
        faults.append("its known outcome is not met")
    if plan.fails_whole and db.gate(path, "qualcomm", max_partitions=10**6).ok:
        faults.append("it does not compile, and passes a gate")
    if (may_fix and not is_whole(plan)) or path.stem in CURABLE:
        cures.append(is_cured(path))
        faults += ["fix does not cure it"] if path.stem in CURABLE and not cures[-1] else []
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument(
        "--quick", action="store_true", help="fix only the models that are known to be curable"
    )
    arguments = parser.parse_args()
    if not SDK.is_installed:
        sys.exit(f"The SDK is not installed. See: {SDK.install_command}")
    paths = sorted(path for folder in arguments.folders for path in folder.glob("*.tflite"))
    cures: list[bool] = []
    wrong = 0
    for path in paths:
        try:
            faults = check(path, cures, may_fix=not arguments.quick)
        except DelegateBenchError as error:
            faults = [str(error)]
        print(f"{path}: {'; '.join(faults) or 'as expected'}", flush=True)
        wrong += bool(faults)
    print(f"{len(paths) - wrong} of {len(paths)} are as expected. fix cures {sum(cures)} of {len(cures)}.")
    if absent := sorted({*KNOWN, *CURABLE} - {path.stem for path in paths}):
        print(f"Not in these folders, so not checked: {', '.join(absent)}")
    sys.exit(bool(wrong or not paths))

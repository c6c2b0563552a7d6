"""The half of check_advice.py that runs in the quantizer's Python: it quantizes as a list of jobs says."""

import json
import sys
from pathlib import Path

import numpy as np
from ai_edge_quantizer import quantizer, recipe

CALIBRATION_SAMPLES = 24


def main(jobs_file):
    for job in json.loads(Path(jobs_file).read_text()):
        qt = quantizer.Quantizer(job["model"])
        try:
            for command in job["commands"]:
                exec(command, {"qt": qt, "recipe": recipe})
            ranges = None
            if qt.need_calibration:
                arrays = dict(np.load(job["data"]))
                count = min(CALIBRATION_SAMPLES, *map(len, arrays.values()))
                samples = [{key: rows[n : n + 1] for key, rows in arrays.items()} for n in range(count)]
                ranges = qt.calibrate({"serving_default": samples}, num_threads=1)
            result = qt.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
            result.export_model(job["output"], overwrite=True)
        except Exception as error:
            Path(job["output"]).with_suffix(".error").write_text(repr(error))


if __name__ == "__main__":
    main(sys.argv[1])

"""The options that compare, gate, sweep and report share."""

import click

from delegatebench.cli import flags as shared
from delegatebench.reports.formats import BENCHMARK_FORMAT, FORMATS

output_options = shared.output_options((*FORMATS, BENCHMARK_FORMAT))
threshold_option = click.option(
    "--threshold", metavar="P%", help="The smallest difference in latency that matters.  [default: 5%]"
)
run_noise_option = click.option(
    "--run-noise", metavar="P%", help="How far two saved runs may differ by chance.  [default: 10%]"
)
timing_options = shared.together(
    shared.engine_options,
    shared.config_options,
    shared.input_options,
    shared.sampling_options,
    output_options,
)

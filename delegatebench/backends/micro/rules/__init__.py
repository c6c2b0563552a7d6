"""Why a node stops TFLite Micro, or comes out wrong there."""

from . import refusals, wrong_results

RULES = (*refusals.RULES, *wrong_results.RULES)

"""The contract's JSON."""

import json

from delegatebench.results.report import Envelope


def render(report: Envelope) -> str:
    # ASCII only, so that neither a terminal nor a locale can misread a name.
    return json.dumps(report.to_dict(), allow_nan=False, indent=1) + "\n"

"""Upstream's tools have no flags or settings for Ethos-U: its options are Vela's flags.

In their logs it is a delegate library, which is given a compiled file and counts that file's nodes.
"""

from delegatebench.backends.upstream import Upstream

UPSTREAM = Upstream(rank=21, aliases=("ethosu", "vela"))

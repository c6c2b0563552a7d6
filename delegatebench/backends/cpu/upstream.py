"""No delegate, in upstream's settings."""

from delegatebench.backends.upstream import Upstream

UPSTREAM = Upstream(aliases=("none",), delegate="NONE")

"""Hexagon in upstream's flags, settings and logs."""

from delegatebench.backends.upstream import Upstream, Values

_MOST = {"max_delegated_partitions": "partitioning.max_delegated_partitions"}
_FEWEST = {"min_nodes_per_partition": "partitioning.min_nodes_per_partition"}


def _read_settings(fields: Values, has_table: bool, notes: list[str]) -> Values:
    if not has_table and fields.pop("max_delegated_partitions", 0) > 0:
        notes.append("Without a hexagon_settings block, Hexagon ignores max_delegated_partitions.")
    return {}


UPSTREAM = Upstream(
    rank=2,
    switches=("use_hexagon",),
    flags={"hexagon_profiling": "options.print_graph_profile", **_MOST, **_FEWEST},
    delegate="HEXAGON",
    tables=("hexagon_settings",),
    fields=_MOST,
    read_settings=_read_settings,
    log_names=("hexagon",),
)

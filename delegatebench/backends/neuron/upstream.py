"""Neuron in upstream's settings and logs. As a stable delegate, it has no flags."""

from delegatebench.backends.upstream import Upstream

UPSTREAM = Upstream(
    rank=4,
    aliases=("mtk_neuron",),
    delegate="MTK_NEURON",
    tables=("mtk_neuron_settings", "compilation_caching_settings"),
    fields={"stable_delegate_loader_settings.delegate_path": "options.library"},
    log_names=("neuron",),
)

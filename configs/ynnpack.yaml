# YNNPACK, LiteRT's experimental CPU delegate.
#   delegatebench coverage MODEL --config configs/ynnpack.yaml
# No published ai-edge-litert links it, so its placement is predicted, and only the numpy engine runs it.
backend: ynnpack
threads: 1

# The delegate's own defaults. LiteRT's enable_ynnpack turns on the first two.
options:
  static_shape: false             # compile for fixed input shapes; each resize is then a rebuild
  fast_math: false                # allow faster, less exact approximations
  consistent_arithmetic: false    # the same results on every CPU that one build runs on
  no_excess_precision: false      # never compute in a wider type than a tensor declares

# As in LiteRT, XNNPACK is offered what YNNPACK leaves. With cpu, the builtin kernels run it.
fallback: xnnpack

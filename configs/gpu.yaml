# LiteRT's own GPU accelerator (ML Drift), on phones and desktops. It takes only the partition with the
# most nodes. For an app that still uses TfLiteGpuDelegateV2, use `android-gpu`. Every value below is the
# default.
#
#   delegatebench coverage MODEL --config configs/gpu.yaml    # needs no GPU
#   delegatebench run MODEL --config configs/gpu.yaml         # times this host's GPU, if it has one
backend: gpu

options:
  precision: default    # fp16; or fp32, or fp16_with_fp32_accum
  wait_type: default    # or passive, active, do_not_wait; latency always lasts until the outputs are read

# Who is offered the nodes that the GPU leaves: xnnpack or cpu. `threads` is theirs.
fallback: xnnpack
threads: 1

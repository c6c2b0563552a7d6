# LiteRT's own GPU accelerator. Its placement is observed, so it needs a GPU or a software driver.
#   delegatebench run MODEL --config configs/gpu.yaml
backend: gpu

options:
  precision: default    # fp16; or fp32, or fp16_with_fp32_accum
  wait_type: default    # or passive, active, do_not_wait; latency always lasts until the outputs are read

# Who is offered the nodes that the GPU leaves: xnnpack or cpu. `threads` is theirs.
fallback: xnnpack
threads: 1

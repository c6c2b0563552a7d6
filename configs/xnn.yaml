# XNNPACK with its defaults, on one thread. Only `backend` is required.
#   delegatebench run MODEL --config configs/xnn.yaml
backend: xnnpack
threads: 1

options:
  # A list replaces the default, so keep qs8 and qu8 when you add a flag:
  #   force_fp16                         compute float32 ops in fp16
  #   dynamic_fully_connected            accept FULLY_CONNECTED with run-time float32 weights
  #   disable_dynamically_quantized_ops  refuse float inputs with integer weights
  #   disable_subgraph_reshaping         take static shapes only
  #   slow_consistent_arithmetic         give the same results on every CPU
  #   transient_indirection_buffer       use less memory for convolutions, and more time
  flags: [qs8, qu8]
  # Keep packed weights between runs, for a faster start. The path is relative to this file.
  # weight_cache_file_path: model.xnnpack_cache

# What-ifs for the prediction; the real delegate has no such options.
# partitioning:
#   exclude_ops: [SOFTMAX]
#   exclude_nodes: [12]

# These are the defaults. `runs` and `min_secs` are both minimums.
benchmark:
  runs: 50
  warmup: 1
  # min_secs: 1.0  # Unset, a local run stops sooner once its median has settled.
  max_secs: 150
  seed: 0

# Inputs are seeded random values unless you describe them, by name or position.
# inputs:
#   image: {shape: [1, 224, 224, 3], range: [0, 255]}    # or file: cat.npy

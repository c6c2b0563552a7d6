# The classic Android GPU delegate, TfLiteGpuDelegateV2, which apps add to an Interpreter. For LiteRT's
# CompiledModel, use `gpu`. Every value below is the default.
#
#   delegatebench coverage MODEL --config configs/android-gpu.yaml
backend: android-gpu
fallback: xnnpack                     # who is offered the other nodes: xnnpack or cpu

partitioning:
  max_delegated_partitions: 1         # it keeps those with the most nodes

options:
  # The place of max_precision decides the arithmetic: first is float32, second is fp16 with float32 sums,
  # and third is fp16. The others are min_latency and min_memory_usage.
  inference_priority1: max_precision
  inference_priority2: auto
  inference_priority3: auto
  # allow_precision_loss: true        # replaces the priorities; benchmark_model's default
  enable_quantization: true           # take 8-bit nodes, and run them in float
  force_backend: unset                # OpenCL, then OpenGL; or opencl, or opengl, which has fewer ops
  has_opencl: true                    # false for a phone on which the app cannot load OpenCL

  # These act only on the device.
  inference_preference: fast_single_answer    # or sustained_speed
  # serialization_dir: /data/local/tmp/cache  # keeps compiled kernels, under model_token
  # model_token: my_model

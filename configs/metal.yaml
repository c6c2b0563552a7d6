# Apple GPUs, by the rules of LiteRT's Metal delegate. It takes only the partition with the most
# nodes. To measure a Mac's GPU, use `--config gpu` instead. Every value below is the default.
#
#   delegatebench coverage MODEL --config configs/metal.yaml
backend: metal
fallback: xnnpack                 # who is offered the other nodes: xnnpack or cpu

options:
  allow_precision_loss: false     # store and compute in float16; benchmark_model defaults to true
  enable_quantization: true       # take 8-bit nodes, and run them in float

  # This acts only on the device.
  wait_type: passive              # passive, active, do_not_wait or aggressive

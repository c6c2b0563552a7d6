# Apple's Neural Engine, by the rules of LiteRT's Core ML delegate.
# It takes only float nodes. Every value below but the last is the default.
#
#   delegatebench coverage MODEL --config configs/coreml.yaml
backend: coreml
fallback: xnnpack                 # who is offered the other nodes: xnnpack or cpu

partitioning:
  max_delegated_partitions: 0     # the largest are kept; 0 means all
  min_nodes_per_partition: 2      # 0 means 2; a graph that it takes whole may be smaller

options:
  coreml_version: 3               # 2 takes RESHAPE, and no batch

  # This acts only on the device.
  enabled_devices: all            # as benchmark_model; the default is with_neural_engine

# Qualcomm's Hexagon DSP, by the rules of LiteRT's deprecated Hexagon delegate (not QNN's).
# It takes only int8 and uint8 nodes. Every value below is the default.
#
#   delegatebench coverage MODEL --config configs/hexagon.yaml
backend: hexagon
fallback: xnnpack                 # who is offered the other nodes: xnnpack or cpu

partitioning:
  max_delegated_partitions: 4     # the largest are kept; 0 means 4, and the delegate caps it at 16
  min_nodes_per_partition: 2      # 0 means 2, so a lone node stays off the DSP

options:
  print_graph_debug: false        # list the partitions of the predicted plan
  print_graph_profile: false      # time each node in the numpy engine: host time, not the DSP's

  # A batch size that changes between runs, for a model that the delegate takes whole.
  enable_dynamic_batch_size: false

  # These act only on the device.
  max_batch_size: 0               # with a dynamic batch, larger batches run in pieces of this size
  input_batch_dimensions: []      # the batch axis of each input, or -1 for none: [0]
  output_batch_dimensions: []     # the same, for each output
  powersave_level: 0              # 0 is the fastest
  debug_level: 0                  # 0 logs nothing

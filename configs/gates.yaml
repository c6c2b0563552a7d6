# A suite of gates on the sample models. docs/guides/gate.md describes every key.
#   delegatebench gate configs/gates.yaml
#   delegatebench gate configs/gates.yaml --baseline git:main
#
# Paths are relative to this file. Flags beat the file.

# With a baseline, a node newly left behind also fails, as do an added partition and a slowdown over 5%.
# baseline: git:origin/main
# data: images.npy          # Real samples. With labels, top-1 may drop by 1 point.
# labels: labels.txt
# strict: true              # An inconclusive check fails too.

# What stands at the top is the default for every gate below.
max_size_mb: 1

gates:
  # Placement is predicted, so it needs no hardware. Each model is checked under each config.
  - models: ../models/tiny_cnn_int8.tflite
    configs: [xnn.yaml, hexagon, metal, neuron]    # Files, or backends' names.
    min_coverage: 99%       # By MACs.
    max_partitions: 1
    must_delegate: [CONV_2D, DEPTHWISE_CONV_2D]

  - models: ../models/tiny_cnn_f32.tflite
    configs: [xnnpack, ynnpack, metal, neuron]
    min_node_coverage: 100%

  # Budgets run the model on this host. Leave them room: milliseconds differ from one runner to the next.
  - models: [../models/tiny_cnn_*.tflite, ../models/cheap_tail.tflite]
    configs: xnn.yaml
    max_latency_ms: 100
    max_memory_mb: 500
    outputs_agree: true
    # max_init_ms: 50
    # max_slowdown: 10%     # Needs a baseline. "off" leaves timing out.

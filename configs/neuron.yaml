# MediaTek NPUs, by the rules of ChromiumOS's Neuron delegate on runtime version 8.
# Every value that is set below is the default.
#
#   delegatebench coverage MODEL --config configs/neuron.yaml
backend: neuron
fallback: xnnpack                       # who is offered the other nodes: xnnpack or cpu

options:
  allow_fp16_precision_for_fp32: false  # let float32 nodes compute in float16

  # Caching needs both.
  # cache_dir: neuron-cache
  # model_token: my-model

  # The vendor's stable-delegate library, with which the litert engine runs the real delegate.
  # library: libtensorflowlite_mtk_neuron_delegate.so

  # These act only on the device. With the first three, it may refuse nodes that the rules accept.
  operation_check_mode: no_operation_check  # or per_node_operation_check, pre_operation_check
  compile_options: []
  accelerator_names: []
  execution_preference: fast_single_answer  # or low_power, sustained_speed, turbo_boost
  execution_priority: high              # or low, medium
  optimization_hints: []                # any of low_latency, deep_fusion, batch_processing
  inference_deadline_ms: 0              # 0 is none; the delegate wraps values above 65535
  inference_abort_time_ms: 0            # the same
  use_ahwb: false                       # share inputs and outputs through hardware buffers
  use_cacheable_buffer: true
  neuron_config_path: ""

# Qualcomm's NPUs, through LiteRT's QNN compiler plugin. Without the SDK (`delegatebench sdk list`), the
# coverage is an upper bound. Every value below is the default.
#
#   delegatebench coverage MODEL --config configs/qualcomm.yaml
backend: qualcomm
fallback: xnnpack                 # who is offered the other nodes: xnnpack or cpu

options:
  use_int64_bias_as_int32: true   # a 16x8 layer whose bias does not fit int32 is then refused

  # These act in the SDK's compiler.
  soc_model: null                 # SM8650, the Snapdragon 8 Gen 3
  optimization_level: O3
  use_conv_hmx: true              # faster, and less exact on shallow convolutions
  use_fold_relu: true
  vtcm_size: 0                    # 0 is all of the NPU's fast memory
  num_hvx_thread: 0               # 0 is all of them
  enable_weight_sharing: false    # between signatures

  # These act only on the device.
  htp_performance_mode: default   # burst is the fastest
  profiling: "off"
  log_level: info

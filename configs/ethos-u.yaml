# An Arm Ethos-U NPU, through Arm's own compiler, Vela: pip install 'delegatebench[ethos-u]'
# Each option is the flag of Vela with that name. Every value below is the default.
#
#   delegatebench coverage MODEL --config configs/ethos-u.yaml
#   delegatebench gate MODEL --config configs/ethos-u.yaml --max-npu-cycles 5000000 --max-sram-kib 384
backend: ethos-u
fallback: cpu                         # TensorFlow Lite Micro runs the other nodes

options:
  accelerator_config: ethos-u55-256   # u55-32 to -256, u65-256 or -512, or u85-128 to -2048
  optimise: Performance               # Size spends cycles to need the least SRAM
  tensor_allocator: HillClimb

  # Cycles and SRAM depend on these. Without them Vela chooses, and the report says what it chose.
  # system_config: Ethos_U55_High_End_Embedded
  # memory_mode: Shared_Sram
  # config: board.ini                 # your own file, with the two sections that are named above
  # arena_cache_size: 393216          # the bytes of SRAM that Vela may spend on speed

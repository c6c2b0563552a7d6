# TFLite Micro, for microcontrollers. Its own interpreter is asked: pip install 'delegatebench[micro]'
# It has no options and no fallback, so one node that it lacks stops the model.
#
#   delegatebench coverage MODEL --config configs/micro.yaml
backend: micro

# A vendor's delegate library. Loading it runs its code, so a config alone never does:
#   delegatebench run MODEL --config configs/external.yaml --allow-library
backend: external

options:
  # Paths are relative to this file.
  library: /usr/lib/libvendor_delegate.so

  # For the external ABI (tflite_plugin_create_delegate): the library's own keys and values.
  # library_options:
  #   device: usb

  # Or, for the stable ABI (TFL_TheStableDelegate): upstream's TFLiteSettings JSON.
  # Its delegate_path is used when `library` is not set.
  # settings_file: settings.json

# Who is offered the nodes that the delegate leaves: xnnpack or cpu.
fallback: xnnpack

"""The real runtimes: ai-edge-litert, and the older tflite-runtime."""

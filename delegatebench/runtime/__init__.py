"""The worker's side: it drives a real runtime on plain data, and reports what it saw as plain data.

A board gets a copy of this package. It may import only the standard library, numpy and the runtime.
"""

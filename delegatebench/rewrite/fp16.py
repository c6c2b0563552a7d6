"""What a constant must be within to survive fp16. A file that is fixed for float32 gets run in fp16 too."""

LARGEST = 65504.0
SMALLEST = 2.0**-14  # Below it are the subnormal numbers, which some GPUs flush to 0.
WHOLE_NUMBERS = 2048  # It holds every one up to this.

"""Half-precision arithmetic, computed in float32 and rounded. Delegates differ in how they sum."""

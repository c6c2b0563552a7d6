"""`benchmark-model`: the steps of upstream's tool, on the real engine."""

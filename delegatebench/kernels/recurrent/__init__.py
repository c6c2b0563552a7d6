"""Ops that carry state from one step to the next: LSTM, RNN and SVDF."""

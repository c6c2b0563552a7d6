"""`fix`: rewrite a model so that a delegate takes it, and prove that it is the same."""

"""Language models: the signatures that LiteRT-LM expects of one, and what each of its nodes is for."""

"""Which lengths a rewrite may rely on. LiteRT resizes any input, whether or not its shape has a -1."""

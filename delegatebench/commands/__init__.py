"""One module or folder per command: a short recipe of the layers below."""

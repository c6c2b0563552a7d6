"""Which delegate library to load, and what to pass to it."""

from pathlib import Path

from delegatebench.backends.options import Effect, Option, Where

_ANYTHING = (Effect.SUPPORT, Effect.NUMERICS, Effect.START_UP)
_ENGINES = (Where.LITERT, Where.TFLITE_RUNTIME)

OPTIONS = (
    Option(
        "library",
        Path,
        None,
        "external_delegate_path",
        "The delegate's shared library, by path or by bare name. Loading it needs --allow-library.",
        _ANYTHING,
        _ENGINES,
        is_library=True,
    ),
    Option(
        "library_options",
        dict[str, str | bool | int | float],
        {},
        "external_delegate_options",
        "Keys and values for a library with the external ABI, which gets them as text.",
        _ANYTHING,
        _ENGINES,
    ),
    Option(
        "settings_file",
        Path,
        None,
        "stable_delegate_settings_file",
        "TFLiteSettings, as FlatBuffers JSON, for a library with the stable ABI. "
        "Its delegate_path names the library unless `library` does.",
        _ANYTHING,
        _ENGINES,
    ),
)

"""Which of the user's shared libraries a config names, and what its delegate is to be told."""

from pathlib import Path

from delegatebench.backends.backend import Attachment
from delegatebench.backends.options import OptionValues
from delegatebench.config.fields import is_bare_name, library_path
from delegatebench.config.schema import Config
from delegatebench.config.settings_conversion import to_settings
from delegatebench.config.tflite_settings import Settings, encode_settings, load_settings
from delegatebench.engines.link import Link
from delegatebench.errors import ConfigError, EngineUnavailableError
from delegatebench.files import expanded
from delegatebench.runtime.jobs import DelegateRequest, Library


def uses_library(config: Config) -> bool:
    return config.delegate.attachment is Attachment.LIBRARY


def library_unavailable(config: Config, allow_library: bool) -> EngineUnavailableError | None:
    if not uses_library(config):
        return None
    named = config.options["library"] or config.options.get("settings_file")
    if not named:
        return EngineUnavailableError(
            f"{config.backend} runs through a delegate library.", fix="Set options.library to its path."
        )
    if not allow_library:
        return EngineUnavailableError(
            f"loading the delegate of {named} runs its code.", fix="Pass --allow-library if you trust it."
        )
    return None


def library_requests(config: Config, link: Link) -> list[DelegateRequest]:
    """One, or none if the backend is no library's."""
    if not uses_library(config):
        return []
    path, options, settings = resolved_library(config)
    library = Library(
        path=link.library_path(path),
        options=options,
        settings=encode_settings(settings or {}).hex(),
        has_settings=settings is not None,
    )
    return [DelegateRequest(backend=config.backend, library=library)]


def resolved_library(config: Config) -> tuple[Path, dict[str, str], Settings | None]:
    """Its path, its options for the external ABI, and its settings for the stable one."""
    if "settings_file" not in config.options:  # The backend's own options are the settings.
        return _located(config.options["library"]), {}, to_settings(config)
    return _from_options(config.options)


def _from_options(options: OptionValues) -> tuple[Path, dict[str, str], Settings | None]:
    library, settings = options["library"], None
    if file := options["settings_file"]:
        if options["library_options"]:
            raise ConfigError(
                "library_options is for the external ABI and settings_file for the stable. Drop one."
            )
        settings = load_settings(Path(file))
        named = settings.get("stable_delegate_loader_settings", {}).get("delegate_path")
        if not (library or named):
            raise ConfigError(
                f"{file} has no stable_delegate_loader_settings.delegate_path. Set options.library."
            )
        library = library or library_path(named, expanded(file).parent)
    texts = {key: _option_text(key, value) for key, value in options["library_options"].items()}
    return _located(library), texts, settings


def _located(library: str) -> Path:
    """Absolute, but for a bare name."""
    return Path(library) if is_bare_name(library) else expanded(library).absolute()


def _option_text(key: str, value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\0" in key + text:
        raise ConfigError("options.library_options holds a NUL character, which a library cannot take.")
    return text

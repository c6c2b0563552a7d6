"""What upstream's flags, settings and logs call a backend. Its own `upstream.py` exports one, as UPSTREAM."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from delegatebench.backends.options import OptionValues

Values: TypeAlias = dict[str, Any]  # By flag, by dotted settings field or by a config's dotted key.


@dataclass(frozen=True)
class Upstream:
    """A `read_` function pops what it reads, may add notes, and returns a config's values."""

    rank: int = 100  # The lowest comes first: in lists, and among backends that claim one flag or name.
    aliases: tuple[str, ...] = ()

    switches: tuple[str, ...] = ()  # The flags that apply the delegate.
    flags: Mapping[str, str] = field(default_factory=dict)  # Each flag's key in a config.
    new_flags: Values = field(default_factory=dict)  # Those that only a vendor's build has, with defaults.
    telltales: tuple[str, ...] = ()  # Flags that tell it from the others that share its switch.
    apps: tuple[str, ...] = ()  # The benchmark apps, "android" or "ios", in which that switch means it.
    flag_prefix: str = ""  # Flags that start with this do nothing without its switch.
    write_flags: Callable[[Values, OptionValues], None] = lambda flags, options: None
    read_flags: Callable[[Values, list[str]], Values] = lambda flags, notes: {}
    litert_flags: Mapping[str, str] = field(default_factory=dict)  # As `flags`, in LiteRT's own program only.
    flags_note: str = ""  # Shown with an exported command.
    is_optional: bool = False  # Whether a build of LiteRT may leave it out.

    delegate: str | None = None  # Its value of the settings' `delegate`. None: settings cannot hold it.
    settings_note: str = ""  # Shown with exported settings.
    tables: tuple[str, ...] = ()  # Its own comes first. A field sets the option of the same name.
    fields: Mapping[str, str] = field(default_factory=dict)  # Any other field's key in a config.
    write_settings: Callable[[OptionValues], Values] = lambda options: {}
    read_settings: Callable[[Values, bool, list[str]], Values] = lambda fields, has_table, notes: {}

    log_names: tuple[str, ...] = ()  # Parts of the names that logs give it, in lower case.
    kernel: str = ""  # Its name in the line "Replacing N node(s) with delegate".
    announcement: str = ""  # What the runtime logs on creating it.

"""Declaration and introspection of config keys.

A key is a field of a `Section` that is annotated with `describe_key(...)`. The decoder and the generated reference both
read that declaration. Fields without it are computed by the loader and cannot be set in the file.
"""

from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec


class KeyOptions(NamedTuple):
    """The parts of a key's declaration that `msgspec.Meta` has no parameter for."""

    expected: str | None = None
    """Completes "must be ..." in an error. Numbers, booleans and literals derive it from their type."""
    default_text: str | None = None
    """The default as the reference prints it, if it depends on other keys or on the host."""
    example: float | None = None
    """A valid number for error messages, if the default is not a number."""
    secret: bool = False
    """If True, the value appears in neither an error nor `repr`."""
    parse: Callable[[str], object] | None = None
    """Converts the text before validation. Raises ValueError for invalid text."""
    accepts_off: bool = False
    """If True, `off` sets this optional scalar to None."""
    empty_is_off: bool = False
    """If True, this optional section is disabled, not enabled, by its key with no value."""


def describe_key(
    description: str, *, ge: float | None = None, le: float | None = None, pattern: str | None = None, **options: Any
) -> msgspec.Meta:
    """Return the annotation that makes a field a config key.

    `description` is Markdown, `ge` and `le` are inclusive limits, `pattern` must match the whole value, and `options`
    are fields of `KeyOptions`.
    """
    extra = {"options": KeyOptions(**options)}
    if pattern:
        return msgspec.Meta(description=description, pattern=rf"\A(?:{pattern})\Z", extra=extra)
    return msgspec.Meta(description=description, ge=ge, le=le, extra=extra)


class KeySpec(NamedTuple):
    field_name: str
    value_type: Any
    """The field's type, without its annotation and without None."""
    is_optional: bool
    default: Any
    """`msgspec.NODEFAULT` if the field is required or has a default factory."""
    meta: msgspec.Meta
    options: KeyOptions

    @property
    def is_section(self) -> bool:
        return isinstance(self.value_type, type) and issubclass(self.value_type, Section)

    @property
    def choices(self) -> tuple[str, ...]:
        """The allowed values of a literal, or of each item in a tuple of literals."""
        item_type = get_args(self.value_type)[0] if get_origin(self.value_type) is tuple else self.value_type
        return get_args(item_type) if get_origin(item_type) is Literal else ()


class Section(msgspec.Struct, frozen=True):
    """A mapping in the config file. The docstring of each subclass introduces its table in the reference."""

    def __repr__(self) -> str:
        secret_fields = {spec.field_name for spec in get_key_specs(type(self)).values() if spec.options.secret}
        fields = (f"{name}={getattr(self, name)!r}" for name in self.__struct_fields__ if name not in secret_fields)
        return f"{type(self).__name__}({', '.join(fields)})"


_key_specs_cache: dict[type[Section], dict[str, KeySpec]] = {}


def get_key_specs(section_type: type[Section]) -> Mapping[str, KeySpec]:
    """Return the keys of `section_type` by their names in the file, in declaration order."""
    if section_type not in _key_specs_cache:
        specs = {field.encode_name: _build_key_spec(field) for field in msgspec.structs.fields(section_type)}
        _key_specs_cache[section_type] = {key: spec for key, spec in specs.items() if spec}
    return _key_specs_cache[section_type]


def _build_key_spec(field: msgspec.structs.FieldInfo) -> KeySpec | None:
    members = get_args(field.type) if get_origin(field.type) in (Union, UnionType) else (field.type,)
    if get_origin(members[0]) is not Annotated:
        return None
    value_type, meta = get_args(members[0])
    return KeySpec(field.name, value_type, NoneType in members, field.default, meta, meta.extra["options"])

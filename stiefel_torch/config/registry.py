"""The names that a config may use for code: ours, and those that installed packages register by entry point.

A config never names a class, so running one from a stranger runs none of the stranger's code.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import AfterValidator, GetCoreSchemaHandler

from stiefel_torch.errors import StiefelError

OWN = "own"  # what a run's config says of a part that was given in Python, since a config cannot hold code
OWN_IS_MISSING = (
    f"{OWN!r} in a config marks a loss, penalty, optimizer, manifold or head that was given in Python: "
    "pass it to StiefelFactors again, or name a built-in one"
)


class Registry(Mapping[str, Any]):
    """Maps names to objects. As a setting's annotation, `Annotated[str, registry]`, it accepts just those names.

    Args:
        group: The entry-point group in which other packages add names. They cannot replace a built-in one.
        built_in: Our own objects, or their paths as "module:name". A path is imported only when it is looked up.
        takes_own: Whether a setting may also be `OWN`, which cannot be looked up.
    """

    def __init__(self, group: str, built_in: Mapping[str, Any], takes_own: bool = False) -> None:
        self.group = group
        self.built_in = built_in
        self._takes_own = takes_own

    @cached_property
    def _installed(self) -> dict[str, EntryPoint]:
        return {point.name: point for point in sorted(entry_points(group=self.group), key=lambda point: point.name)}

    def __getitem__(self, name: str) -> Any:
        if name in self.built_in:
            entry = self.built_in[name]
            return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
        if name == OWN and self._takes_own:
            raise StiefelError(OWN_IS_MISSING)
        point = self._installed[name]
        try:
            return point.load()
        except (ImportError, AttributeError) as error:
            raise StiefelError(
                f"{name!r} in [{self.group}] is {point.value}, which cannot be loaded: {error}"
            ) from None

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self._installed

    def __iter__(self) -> Iterator[str]:
        return iter({**self.built_in, **self._installed})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return AfterValidator(self._checked).__get_pydantic_core_schema__(source, handler)

    def _checked(self, name: str) -> str:
        # An AssertionError, unlike a ValueError, is reported under the setting's key.
        if name not in self and not (name == OWN and self._takes_own):
            raise AssertionError(f"{', '.join(map(repr, self))}, or a name that a package registers in [{self.group}]")
        return name

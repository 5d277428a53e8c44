"""Optional dependencies."""

from importlib.util import find_spec

from intraop.errors import InputError


def require(extra: str, *modules: str) -> None:
    """Refuse, with the install command, unless the modules of an extra are there."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"This job needs the {extra} extra ({', '.join(missing)} is not installed). "
            f'Install it from the checkout with: pip install ".[{extra}]"'
        )

"""Tells edits to a package.json that only name the source from those that change dependencies."""

import json
import posixpath

from .manifest import TEST_PATH, Manifest, entry_points, parsed, texts

_NAMING = ("version", "main", "module", "exports", "imports", "bin", "types", "typings", "files")
_DEPENDENCIES = (
    *("dependencies", "devDependencies", "peerDependencies", "optionalDependencies"),
    *("overrides", "resolutions", "pnpm", "workspaces", "catalog", "catalogs"),
)
_LOCKS = (
    *("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "bun.lock", "bun.lockb"),
    *("pnpm-lock.yaml", "pnpm-workspace.yaml"),
)


def changes_dependencies(path: str, old: bytes, new: bytes) -> bool:
    name = posixpath.basename(path)
    if name != "package.json":
        return name in _LOCKS
    before, after = parsed(old or b"{}"), parsed(new or b"{}")
    if before is None or after is None:
        return True
    return any((before.get(key) or None) != (after.get(key) or None) for key in _DEPENDENCIES)


def with_new_packaging(old: bytes, new: bytes) -> bytes:
    before, after = parsed(old), parsed(new)
    if before is None or after is None:
        return old
    mixed = {key: value for key, value in before.items() if key not in _NAMING}
    for key in _NAMING:
        if key in ("imports", "exports") and _is_alias_table(before.get(key)):
            mixed[key] = _aliases(before, key, after.get(key))
        elif key in after:
            mixed[key] = after[key]
    if _same(mixed, before):
        return old
    if _same(mixed, after):
        return new
    return json.dumps(mixed, indent=2).encode()


def _same(first: Manifest, second: Manifest) -> bool:
    """Below the top, order counts: Node and Jest both take the first entry that matches."""
    return json.dumps(sorted(first.items())) == json.dumps(sorted(second.items()))


def _is_alias_table(value: object) -> bool:
    return isinstance(value, dict) and any(name.startswith((".", "#")) for name in value)


def _aliases(before: Manifest, key: str, new: object) -> Manifest:
    """Today's aliases, except that a test still finds each of its helpers where it did."""
    kept = {}
    for name, target in before[key].items():
        if _serves_tests(name, target, before):
            kept[name] = target
    if not isinstance(new, dict) or not _is_alias_table(new):
        new = {".": new} if new and key == "exports" else {}
    # A longer name would be chosen before a kept one that has a wildcard.
    reserved = tuple(name.partition("*")[0] for name in kept if "*" in name)
    allowed = {}
    for name, target in new.items():
        if name in kept or not name.startswith(reserved):
            allowed[name] = target
    return allowed | kept


def _serves_tests(name: str, target: object, manifest: Manifest) -> bool:
    """Whether tests may load a helper by this alias. True unless it leads only to the package's own
    code."""
    if TEST_PATH.search(f"{name}/{json.dumps(target)}".replace('"', "/")):
        return True
    shipped = ["src", "lib", *entry_points(manifest), *texts(manifest.get("files"))]
    homes = {posixpath.normpath(path).partition("/")[0] for path in shipped}
    for path in texts(target):
        if not path.startswith("./") or posixpath.normpath(path).partition("/")[0] not in homes:
            return True
    return False

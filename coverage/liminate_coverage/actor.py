"""The resolver as an Apify Actor: `python -m liminate_coverage.actor`. Needs the `apify` extra."""

import asyncio
import json
from pathlib import Path
from typing import Any

from . import CoverageError, read_json, resolve

try:
    from apify import Actor, Configuration
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"The Actor needs the `apify` extra: {error}. In the project's folder, run: "
        'pip install ".[apify]"',
        name=error.name,
    ) from None

__all__ = ["main"]

_MAX_BYTES = 64 * 1024


async def main() -> None:
    """Resolve the run's input and end the process, with status 1 if the input is bad."""
    data = _local_input(Actor.configuration)
    async with Actor:
        # Local storage is emptied as it is opened. A failure must not leave the last run's report.
        await Actor.open_dataset()
        if data is None:  # The platform hands over JSON that it has already parsed.
            text = json.dumps(await Actor.get_input(), separators=(",", ":"), ensure_ascii=False)
            data = text.encode(errors="backslashreplace")
        try:
            report = resolve(_request_in(data)).model_dump(mode="json")
        except CoverageError as error:
            await Actor.fail(status_message=json.dumps(error.to_json()))
            return
        await Actor.push_data(report)
        await Actor.set_value("OUTPUT", report)


def _request_in(data: bytes) -> Any:
    if len(data) > _MAX_BYTES:
        message = "The input is over the Actor's limit of 64 KiB. Use the command line for more."
        raise CoverageError("INVALID_INPUT", message)
    given = read_json(data)
    if not isinstance(given, dict) or set(given) != {"request"}:
        message = 'The input must be {"request": REQUEST}, with no other key.'
        raise CoverageError("INVALID_INPUT", message)
    return given["request"]


def _local_input(configuration: Configuration) -> bytes | None:
    """The input file's own bytes. The SDK's reader would keep the last of two repeated keys."""
    if configuration.is_at_home:
        return None
    key = configuration.input_key
    store = Path(configuration.storage_dir, "key_value_stores", "default")
    for path in (store / f"{key}.json", store / key):
        if path.is_file():
            _describe(path, key)
            return _start_of(path)
    # Like the SDK, look in the working folder if the store has no input.
    for path in (Path(f"{key}.json"), Path(key)):
        if path.is_file():
            return _start_of(path)
    return None


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_BYTES + 1)


def _describe(path: Path, key: str) -> None:
    """Write the record's metadata. The SDK would parse the file to do so, and crash on a BOM."""
    metadata = path.with_name(f"{path.name}.__metadata__.json")
    if not metadata.exists():
        record = {"key": key, "content_type": "application/json", "size": path.stat().st_size}
        metadata.write_text(json.dumps(record), encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())

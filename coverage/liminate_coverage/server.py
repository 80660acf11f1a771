"""The resolver over HTTP, as an ASGI app. Needs the `server` extra."""

from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from . import CoverageError, read_json, report_schema, request_schema, resolve

__all__ = ["create_app"]

_ERROR_SCHEMA = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message", "path"],
            "properties": {key: {"type": "string"} for key in ("code", "message", "path")},
        }
    },
}


def create_app(max_bytes: int = 16 * 1024 * 1024) -> Starlette:
    """Make an app to serve, or to mount in another.

    Args:
        max_bytes: The longest request body that it accepts. A longer one gets status 400.

    Returns:
        An ASGI app with the routes `POST /v1/coverage`, `GET /health` and `GET /openapi.json`.

    Raises:
        ValueError: `max_bytes` is not a whole number of 1 or more.
    """
    if type(max_bytes) is not int or max_bytes < 1:
        raise ValueError(f"max_bytes must be a whole number of 1 or more, not {max_bytes!r}.")
    document = _openapi(max_bytes)

    async def coverage(request: Request) -> Response:
        try:
            body = await _read_body(request, max_bytes)
        except ClientDisconnect:
            return Response(status_code=400)  # Nobody is left to read it.
        # In a thread, so that a large request does not hold up the host's other routes.
        return await run_in_threadpool(_answer, body, max_bytes)

    async def health(request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def openapi(request: Request) -> Response:
        prefix = request.scope.get("root_path") or "/"  # Where the app is mounted.
        return JSONResponse({**document, "servers": [{"url": prefix}]})

    return Starlette(
        routes=[
            Route("/v1/coverage", coverage, methods=["POST"]),
            Route("/health", health),
            Route("/openapi.json", openapi),
        ]
    )


async def _read_body(request: Request, max_bytes: int) -> bytes:
    """The body, or just enough of it to see that it is too long."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk[: max_bytes + 1 - len(body)]
        if len(body) > max_bytes:
            break
    return bytes(body)


def _answer(body: bytes, max_bytes: int) -> Response:
    try:
        if len(body) > max_bytes:
            raise CoverageError(
                "INVALID_INPUT",
                f"The request is over the limit of {max_bytes:,} bytes. Raise it with "
                "`serve --max-bytes N`, or `create_app(max_bytes=N)`.",
            )
        report = resolve(read_json(body))
    except CoverageError as error:
        return JSONResponse(error.to_json(), status_code=400)
    return JSONResponse(report.model_dump(mode="json"))


def _openapi(max_bytes: int) -> dict[str, Any]:
    schemas: dict[str, Any] = {"Error": _ERROR_SCHEMA}
    for name, schema in (("Request", request_schema()), ("Report", report_schema())):
        # Both schemas define an invariant, and not alike, so their parts get a prefix.
        moved = _with_refs_to(f"#/components/schemas/{name}.", schema)
        schemas[name] = moved
        for key, part in moved.pop("$defs", {}).items():
            schemas[f"{name}.{key}"] = part
    coverage = {
        "operationId": "resolveCoverage",
        "summary": "List the checks that nobody has made yet.",
        "requestBody": {"required": True, **_body(f"At most {max_bytes:,} bytes.", "Request")},
        "responses": {"200": _body("The report.", "Report"), "400": _body("Bad input.", "Error")},
    }
    health = {"operationId": "health", "responses": {"200": {"description": "The server is up."}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Coverage resolver", "version": "1"},
        "paths": {"/v1/coverage": {"post": coverage}, "/health": {"get": health}},
        "components": {"schemas": schemas},
    }


def _body(description: str, schema: str) -> dict[str, Any]:
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {"description": description, "content": content}


def _with_refs_to(prefix: str, part: Any) -> Any:
    """In an OpenAPI document `#` is the document, so a schema's own references must move."""
    if isinstance(part, dict):
        return {key: _with_refs_to(prefix, value) for key, value in part.items()}
    if isinstance(part, list):
        return [_with_refs_to(prefix, item) for item in part]
    if isinstance(part, str):
        return part.replace("#/$defs/", prefix)
    return part

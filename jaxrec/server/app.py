"""The endpoints. They keep nothing between requests, and log nothing of one."""

import importlib.metadata
import json
import re
import sys
import traceback
from collections.abc import Awaitable, Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import fastapi
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from jaxrec import limits
from jaxrec.errors import InputError, unknown
from jaxrec.requests import decode_request
from jaxrec.runs import Model
from jaxrec.server import schemas
from jaxrec.server.lanes import Overloaded
from jaxrec.server.served import MANY_PAIRS, Served

_PAGE = Path(__file__).with_name("page")
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}
_SMALL_BODY = 2**14  # A larger one is read off the event loop, and is slow work.


def create_app(models: Mapping[str, Model], names: Collection[str] = ()) -> fastapi.FastAPI:
    """Compiles all that the models can be asked for, so it takes a while.

    Args:
        models: By the name that a request's `run` gives.
        names: If any, the only host names that a request may be addressed to. Otherwise a web
            page could reach a server on loopback, by pointing a name of its own at 127.0.0.1.
    """
    runs = {name: Served(model) for name, model in models.items()}
    version = importlib.metadata.version("jaxrec")
    app = fastapi.FastAPI(title="jaxrec", version=version, docs_url=None, redoc_url=None)
    app.router.route_class = _guarded({name.lower() for name in names})
    app.add_exception_handler(HTTPException, lambda _, error: _refusal(error))

    def find(name: Any) -> Served:
        if name is None and len(runs) > 1:
            raise InputError(f"run is needed: choose from {', '.join(runs)}")
        if name is not None and not (isinstance(name, str) and name in runs):
            raise HTTPException(404, str(unknown("run", str(name)[:200], runs)))
        return runs[next(iter(runs)) if name is None else name]

    async def read(http: fastapi.Request, parse: Callable[[Served, dict[str, Any]], Any]) -> Any:
        """The run that the body names, what `parse` makes of the rest, and whether it is large."""

        def parsed() -> tuple[Served, Any, bool]:
            fields = decode_request(body)
            return (run := find(fields.pop("run", None))), parse(run, fields), large

        large = len(body := await _body(http)) > _SMALL_BODY
        return await run_in_threadpool(parsed) if large else parsed()

    @app.post("/recommend", **schemas.operation(schemas.ANSWER, schemas.REQUEST))
    async def recommend(http: fastapi.Request) -> fastapi.Response:
        """Every field is optional. One that the run's task cannot use is an error."""
        run, request, large = await read(http, lambda run, fields: run.model.request(fields))
        if request.explain and request.k > limits.HTTP_EXPLAINED:
            raise InputError(f"with explain, k may be {limits.HTTP_EXPLAINED} at most")
        answer = await run.recommend(request, large, http.is_disconnected)
        return fastapi.Response(answer, media_type="application/json")

    @app.post("/predict", **schemas.operation(schemas.PREDICTIONS, schemas.PAIRS))
    async def predict(http: fastapi.Request) -> fastapi.Response:
        """A rating model's rating of each pair, in order."""
        run, (pairs,), large = await read(http, _only("pairs"))
        if not isinstance(pairs, list) or len(pairs) > limits.HTTP_PAIRS:
            raise InputError(f"pairs must be a list of {limits.HTTP_PAIRS:,} pairs at most")
        slow = large or len(pairs) > MANY_PAIRS
        ratings = await run.call(lambda: run.model.predict(pairs), slow, http.is_disconnected)
        return _json({"predictions": ratings, "unknown": ratings.unknown})

    @app.post("/attention", **schemas.operation(schemas.ATTENTION, schemas.PAIR))
    async def attention(http: fastapi.Request) -> fastapi.Response:
        """The two documents that `daml` reads for a pair, and its attention on each word."""
        run, pair, _ = await read(http, _only("user", "item"))
        found = await run.call(lambda: run.model.attention(*pair))
        return _json({"user": found.user.to_dict(), "item": found.item.to_dict()})

    @app.post("/mentions", **schemas.operation(schemas.MENTIONS, schemas.DIALOGUE))
    async def mentions(http: fastapi.Request) -> fastapi.Response:
        """What a dialogue model recognises in each turn, and how much each mention weighs."""
        run, (turns,), large = await read(http, _only("turns"))
        return _json(await run.call(lambda: run.model.mentions(turns), large, http.is_disconnected))

    @app.get("/search", **schemas.operation(schemas.FOUND))
    async def search(
        q: Annotated[str, fastapi.Query(max_length=200)] = "",
        kind: Literal["items", "attributes", "users"] = "items",
        k: Annotated[int, fastapi.Query(ge=1, le=100)] = 10,
        run: str | None = None,
    ) -> fastapi.Response:
        """The titles or ids that hold all the words of `q`, whatever their case and accents."""
        served = find(run)
        found = await served.call(lambda: served.model.search(q, kind, k))
        return _json({"found": [one._asdict() for one in found]})

    @app.get("/health", **schemas.operation(schemas.HEALTH))
    async def health() -> fastapi.Response:
        """It answers only once everything is compiled."""
        listed = [{"name": name, "model": m.name, "task": m.task} for name, m in models.items()]
        return _json({"runs": listed})

    @app.get("/", include_in_schema=False)
    async def page() -> fastapi.Response:
        return FileResponse(_PAGE / "index.html", headers=_PAGE_HEADERS)

    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


def _only(*names: str) -> Callable[[Served, dict[str, Any]], list[Any]]:
    def values(_: Served, fields: dict[str, Any]) -> list[Any]:
        if others := fields.keys() - names:
            raise unknown("field", min(others)[:200], names)
        if missing := [name for name in names if fields.get(name) is None]:
            raise InputError(f"{missing[0]} is needed")
        return [fields[name] for name in names]

    return values


async def _body(http: fastapi.Request) -> bytes:
    body = bytearray()
    async for part in http.stream():
        body += part
        if len(body) > limits.HTTP_BYTES:
            raise HTTPException(413, f"the body is over the limit of {limits.HTTP_BYTES:,} bytes")
    return bytes(body)


def _json(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Any:
    """In ASCII, as an unknown id may be half of a surrogate pair."""
    return fastapi.Response(json.dumps(value), status, headers, "application/json")


def _refusal(error: Exception) -> fastapi.Response:
    match error:
        case HTTPException():
            return _json({"error": error.detail}, error.status_code, error.headers)
        case RequestValidationError():
            faults = (f"{one['loc'][-1]}: {one['msg']}" for one in error.errors())
            return _json({"error": "; ".join(faults)}, 400)
        case InputError() | ClientDisconnect():
            return _json({"error": str(error)[:1000]}, 400)
        case Overloaded():
            return _json({"error": "too many requests are waiting"}, 503, {"Retry-After": "1"})
    # Without the error's own message, which may quote the request.
    print(*traceback.format_tb(error.__traceback__), type(error).__name__, sep="", file=sys.stderr)
    return _json({"error": "the server failed: see its log"}, 500)


def _guarded(names: Collection[str]) -> type[APIRoute]:
    class Route(APIRoute):
        def get_route_handler(self) -> Callable[[fastapi.Request], Any]:
            handle: Callable[[fastapi.Request], Awaitable[Any]] = super().get_route_handler()

            async def guarded(http: fastapi.Request) -> fastapi.Response:
                host = re.sub(r":\d*$", "", http.headers.get("host", "localhost")).lower()
                try:
                    if names and host not in names:
                        raise HTTPException(
                            403, f"to answer to {host!r}, serve with --names={host}"
                        )
                    return await handle(http)
                except Exception as error:
                    return _refusal(error)

            return guarded

    return Route

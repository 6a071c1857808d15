"""One run as the server holds it: warmed up, with a lane for each cost of request."""

import json
from collections.abc import Callable
from typing import Any

from jaxrec.evaluation.chunks import FEW
from jaxrec.requests import Request
from jaxrec.runs import Model
from jaxrec.server.lanes import Gone, Lane

_QUICK_WAITING, _SLOW_WAITING = 512, 32
_LONG_LIST = 128
MANY_PAIRS = 32


class Served:
    def __init__(self, model: Model) -> None:
        self.model = model
        model.warm_up()
        at_once = FEW if model.task in ("sequence", "interactive") else 1
        self._rankings = Lane(self._answers, at_once, _QUICK_WAITING)
        self._lookups = Lane(_call, FEW, _QUICK_WAITING)
        self._slow = Lane(_call, 1, _SLOW_WAITING)

    async def recommend(self, request: Request, large: bool, gone: Gone | None = None) -> str:
        """As JSON."""
        if large or self._is_slow(request):
            return await self.call(lambda: self._answers([request])[0], True, gone)
        return await self._rankings(request)

    async def call[T](
        self, function: Callable[[], T], slow: bool = False, gone: Gone | None = None
    ) -> T:
        return await (self._slow(function, gone) if slow else self._lookups(function))

    def _answers(self, requests: list[Request]) -> list[str]:
        return [json.dumps(answer.to_dict()) for answer in self.model.recommend_many(requests)]

    def _is_slow(self, request: Request) -> bool:
        if request.k > _LONG_LIST:
            return True
        if self.model.task == "dialogue":
            return request.reply is not False and getattr(self.model.settings, "generator", True)
        if self.model.task == "rating":
            return (
                request.explain
                or request.candidates is None
                or len(request.candidates) > MANY_PAIRS
            )
        return request.explain


def _call(functions: list[Callable[[], Any]]) -> list[Any]:
    return [function() for function in functions]

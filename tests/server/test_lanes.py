import asyncio
import threading
import types

import pytest

from jaxrec.requests import Answer, Request
from jaxrec.server.app import _refusal
from jaxrec.server.lanes import Lane, Overloaded
from jaxrec.server.served import Served


def test_a_lane_batches_keeps_errors_apart_and_refuses_past_its_queue():
    batches = []

    def work(numbers):
        batches.append(numbers)
        return [6 // number for number in numbers]

    async def crowd():
        lane = Lane(work, at_once=3, most_waiting=5)
        return await asyncio.gather(*map(lane, [1, 2, 3, 0, 6, 9]), return_exceptions=True)

    *found, failed, last, refused = asyncio.run(crowd())
    assert (found, last, batches[:2]) == ([6, 3, 2], 1, [[1, 2, 3], [0, 6]])
    assert isinstance(failed, ZeroDivisionError) and isinstance(refused, Overloaded)
    assert _refusal(refused).status_code == 503


def test_no_work_is_done_for_a_client_that_has_gone():
    async def gone():
        return True

    async def both():
        lane = Lane(lambda inputs: done.extend(inputs) or inputs, at_once=1, most_waiting=5)
        return await asyncio.gather(lane("left", gone), lane("stayed"), return_exceptions=True)

    done = []
    assert asyncio.run(both())[1:] == done == ["stayed"]


def test_a_reply_under_way_holds_up_no_ranking():
    release = threading.Event()

    def answer(requests):
        if requests[0].reply is not False:
            release.wait(60)
        return [Answer([], {})]

    async def both():
        served = Served(
            types.SimpleNamespace(
                task="dialogue", settings=None, warm_up=list, recommend_many=answer
            )
        )
        reply = asyncio.create_task(served.recommend(Request(), False))
        await asyncio.sleep(0)
        await served.recommend(Request(reply=False), False)
        waiting = not reply.done()
        release.set()
        await reply
        return waiting

    assert asyncio.run(both())


def test_a_failure_is_logged_without_the_users_text(capsys):
    with pytest.raises(KeyError) as caught:
        {}["private " + "words"[:]]
    assert _refusal(caught.value).status_code == 500
    logged = capsys.readouterr().err
    assert "KeyError" in logged and "private words" not in logged

"""A provider reads the fields that were checked, however its parser treats names."""

import json

import aiohttp
import pytest


def body_with(api, before="", after=""):
    usual = json.dumps(api.body(stream=False))[1:-1]
    return "{" + ",".join(filter(None, (before, usual, after))) + "}"


@pytest.mark.parametrize(
    "earlier", ['"model":"dear"', '"mod\\u0065l":"dear"', '"stream":true', '"user":"x","user":"y"']
)
@pytest.mark.parametrize("last", ["", '"cut":"\\ud83d"'], ids=["plain", "half a pair"])
async def test_only_the_last_of_a_repeated_field_goes_out(start, a, api, earlier, last):
    proxy = await start()
    body = body_with(api, earlier, last)
    async with proxy.http.post(proxy.url + api.path, data=body) as response:
        assert response.status == 200
    assert json.loads(a.requests[0].body, object_pairs_hook=list) == json.loads(
        json.dumps(json.loads(body)), object_pairs_hook=list
    )


@pytest.mark.parametrize(
    ("other", "name"),
    [
        ('"Model":"dear"', "model"),
        ('"STREAM":true', "stream"),
        ('"\\u017ftream":true', "stream"),
        ('"top_p":1,"Top_P":0', "top_p"),
    ],
)
async def test_a_field_in_another_case_is_refused(start, a, api, other, name):
    proxy = await start()
    async with proxy.http.post(proxy.url + api.path, data=body_with(api, after=other)) as response:
        assert response.status == 400
        assert f"just one `{name}`" in await response.text()
    assert not a.requests


@pytest.mark.parametrize(("name", "values"), [("stream", ["false", "true"]), ("model", ["m", "x"])])
async def test_a_form_that_repeats_a_checked_field_is_refused(start, a, name, values):
    proxy = await start(route={"endpoints": ["audio"]})
    form = aiohttp.FormData({} if name == "model" else {"model": "m"})
    for value in values:
        form.add_field(name, value)
    form.add_field("file", b"sound", filename="a.mp3")
    async with proxy.http.post(f"{proxy.url}/v1/audio/transcriptions", data=form) as response:
        assert response.status == 400
        assert f"just one `{name}`" in await response.text()
    assert not a.requests

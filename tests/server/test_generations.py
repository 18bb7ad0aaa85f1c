import gc
import weakref

from proxy.app import create_app
from proxy.config import parse_config
from proxy.server.process import GENERATIONS
from tests.support.formats import CHAT
from tests.support.rig import config_for
from tests.support.runs import until


async def test_a_config_is_freed_once_a_reload_has_replaced_it(a, b, aiohttp_client):
    def read():
        return parse_config(config_for(a, b, state="memory"))

    def is_freed():
        gc.collect()
        return replaced() is None

    client = await aiohttp_client(create_app(read(), reread=read))
    generations = client.app[GENERATIONS]
    await generations.reload()  # The first config may stay, as it set the process up.
    replaced = weakref.ref(generations.current.config)
    async with client.post(CHAT.path, json=CHAT.body(stream=False)) as response:
        assert response.status == 200
    await generations.reload()
    await until(is_freed)

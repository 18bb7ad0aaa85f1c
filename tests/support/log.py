"""A proxy's log lines, which a test can wait on."""

import asyncio


class Log:
    def __init__(self):
        self.log = []
        self._changed = asyncio.Event()
        self._closed = None

    def record(self, line):
        self.log.append(line)
        self._changed.set()

    def close(self, reason):
        self._closed = reason
        self._changed.set()

    def lines(self, event):
        return [line for line in self.log if line["event"] == event]

    async def logged(self, event, count=1):
        """Waits for `count` such lines, and returns all that there are."""
        async with asyncio.timeout(30):
            while len(self.lines(event)) < count:
                assert self._closed is None, self._closed
                self._changed.clear()
                await self._changed.wait()
        return self.lines(event)

    async def turn(self, number=1):
        """The log line of the request that was the `number`th to end."""
        return (await self.logged("request.finished", number))[number - 1]

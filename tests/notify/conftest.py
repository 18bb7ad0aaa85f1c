import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram

from tests.notify.inbox import Inbox


@pytest.fixture
async def inbox(aiohttp_server, monkeypatch):
    """In this process, it also stands in for the services whose hosts Apprise has built in."""
    inbox = Inbox()
    server = await aiohttp_server(inbox.app)
    inbox.host = f"127.0.0.1:{server.port}"
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{inbox.host}/slack")
    monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://{inbox.host}/discord")
    monkeypatch.setattr(NotifyTelegram, "notify_url", f"http://{inbox.host}/telegram/")
    yield inbox
    inbox.open.set()

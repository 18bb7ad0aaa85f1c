"""The console in a real browser, found by roles and names as a person would find it."""

from playwright.async_api import expect

from tests.support.rig import TOKEN


class Tab:
    def __init__(self, page):
        self.page, self.main = page, page.get_by_role("main")
        self.urls, self._logged, self._excused = [], [], []
        page.on("console", lambda it: it.type == "error" and self._logged.append(it.text))
        page.on("pageerror", lambda error: self._logged.append(str(error)))
        page.on("request", lambda request: self.urls.append(request.url))

    @property
    def errors(self):
        return [it for it in self._logged if not any(words in it for words in self._excused)]

    async def sign_in(self, proxy, token=TOKEN):
        await self.page.goto(f"{proxy.url}/console")
        await self.type_token(token)
        await expect(self.page.get_by_role("heading", name="Routes")).to_be_visible()

    async def type_token(self, token):
        await self.page.get_by_label("Admin token").fill(token)
        await self.page.keyboard.press("Enter")

    async def go(self, *links):
        for name in links:
            await self.page.get_by_role("link", name=name).first.click()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def group(self, name):
        return self.page.get_by_role("group", name=name)

    def approval(self, command):
        return self.page.get_by_role("article").filter(has_text=command)

    async def shows(self, *texts):
        for text in texts:
            await expect(self.main).to_contain_text(text)

    def excuse(self, words):
        """For what the browser logs when a call fails. The page polls, so more may follow."""
        self._excused.append(words)

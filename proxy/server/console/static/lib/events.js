// The proxy's event stream. EventSource cannot send a header, and a token must not be in a URL.

import { send } from "./api.js";

// The proxy sends a comment every 15 seconds, so a longer silence means that the line is dead.
const SILENCE_MS = 35_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 5000;

/** Follows events of these types, and reconnects for as long as the page is open. */
export async function follow(types, { onOpen, onEvent, onLost }) {
  let wait = FIRST_RETRY_MS;
  for (;;) {
    const line = new AbortController();
    let watchdog;
    const expectMore = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => line.abort(), SILENCE_MS);
    };
    try {
      expectMore();
      const response = await send(`events?types=${types.join(",")}`, { signal: line.signal });
      wait = FIRST_RETRY_MS;
      onOpen();
      for await (const text of lines(response.body)) {
        expectMore();
        if (text.startsWith("data: ")) onEvent(JSON.parse(text.slice("data: ".length)));
      }
      onLost();
    } catch (error) {
      onLost(error);
    }
    clearTimeout(watchdog);
    line.abort();
    await new Promise((resolve) => setTimeout(resolve, wait));
    wait = Math.min(wait * 2, LONGEST_RETRY_MS);
  }
}

async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const whole = (rest + read.value).split("\n");
    rest = whole.pop();
    yield* whole;
  }
}

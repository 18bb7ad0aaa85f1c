"""The aiohttp side: middleware that decides, and handlers that stay thin."""

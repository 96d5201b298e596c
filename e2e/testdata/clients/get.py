"""Prints the answer at a URL. The arguments are a library, the URL and perhaps a User-Agent."""
import asyncio
import importlib
import sys

name, url = sys.argv[1:3]
headers = {"User-Agent": sys.argv[3]} if sys.argv[3] else {}
library = importlib.import_module(name)


async def by_aiohttp():
    async with library.ClientSession() as session, session.get(url, headers=headers) as response:
        return await response.text()


if name == "urllib.request":
    print(library.urlopen(library.Request(url, headers=headers)).read().decode())
elif name == "aiohttp":
    print(asyncio.run(by_aiohttp()))
else:
    print(library.get(url, headers=headers).text)

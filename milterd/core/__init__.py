"""The pure core: no sockets, files, clock or asyncio."""

"""Prepares one call, then answers pickled requests about it until its input ends."""

import os
import pickle
import pkgutil
import sys
from contextlib import suppress
from importlib.metadata import version

from ..stopwatch import seconds, timed


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the peer prints must not mix with the replies

    def reply(value: object) -> None:
        pickle.dump(value, replies)
        replies.flush()

    prepare, *arguments = pickle.load(sys.stdin.buffer)
    call = pkgutil.resolve_name(prepare)(*arguments)
    reply(None)
    services = {"timed": lambda: timed(call), "seconds": lambda: seconds(call), "version": version}
    while True:
        request, *arguments = pickle.load(sys.stdin.buffer)
        reply(services[request](*arguments))


if __name__ == "__main__":
    with suppress(EOFError, KeyboardInterrupt):
        serve()

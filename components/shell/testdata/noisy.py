"""A bolt that prints all the time. The first argument names its library."""

import importlib
import os
import sys

print("a banner", flush=True)
print('{"level": "info", "pid": 1}', flush=True)
print("buffered", end="")
os.write(1, b"no newline {")

library = importlib.import_module(sys.argv[1])


class Noisy(library.Bolt):
    def process(self, tup):
        # Some of this fills a buffer, which is then written in the middle of a line.
        print("working on", {"n": tup.values[0]}, "." * 100, end="")
        self.emit(tup.values[0] if sys.argv[1] == "gale" else tup.values)


Noisy().run()

"""The bolt that the part shell times. For each line it emits its number of words, anchored, and acks."""

from typing import Any

from pystorm.bolt import Bolt


class Words(Bolt):  # type: ignore[misc]  # pystorm has no types
    def process(self, tup: Any) -> None:
        self.emit([len(tup.values.line.split())])


if __name__ == "__main__":
    Words().run()

"""The bolt of pystorm_bolt.py, on Gale's own module."""

import gale


class Words(gale.Bolt):
    def process(self, tup: gale.Tuple) -> None:
        self.emit(len(tup["line"].split()))


if __name__ == "__main__":
    Words().run()

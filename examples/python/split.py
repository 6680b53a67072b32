"""Splits each line into words."""

import gale


class Split(gale.Bolt):
    def process(self, tup: gale.Tuple) -> None:
        for word in tup["line"].split():
            self.emit(word)


if __name__ == "__main__":
    Split().run()

"""Makes up readings for three meters, and then ends."""

import gale


class Readings(gale.Spout):
    made = 0

    def next(self) -> None:
        if self.made == self.conf["readings.count"]:
            self.end()
            return
        self.made += 1
        self.emit(f"meter-{self.made % 3}", self.made * 37 % 1000)


Readings().run()

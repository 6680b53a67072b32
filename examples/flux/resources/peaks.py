"""Logs each meter's highest reading when the input ends or pauses."""

import gale


class Peaks(gale.Bolt):
    def open(self) -> None:
        self.peaks: dict[str, int] = {}

    def process(self, tup: gale.Tuple) -> None:
        meter, watts = tup
        self.peaks[meter] = max(watts, self.peaks.get(meter, 0))

    def flush(self) -> None:
        for meter, watts in sorted(self.peaks.items()):
            print(meter, "peaked at", watts)


Peaks().run()

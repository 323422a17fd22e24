"""A whole history in buckets that grow finer towards each alarm, down to single readings."""

from bisect import bisect, insort
from collections import defaultdict, deque

import numpy as np

from offnorm.signals.charts import Samples, Times
from offnorm.web.buckets import Buckets

RECENT_SAMPLES = 400_000  # held back, since an alarm may yet ask for their detail


class Closeups:
    """Around a focus, a bucket is as wide as its distance from it divided by its sharpness."""

    def __init__(self, widest: int) -> None:
        self._widest = 1 << round(np.log2(max(widest, 1)))
        self._foci: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        self._recent: deque[Samples] = deque()
        self._held = 0
        self._buckets = Buckets()

    def __len__(self) -> int:
        return len(self._buckets)

    def add(self, samples: Samples) -> None:
        while self._recent and self._held - len(self._recent[0].times) >= RECENT_SAMPLES:
            self._settle_oldest()
        if len(samples.times):
            self._recent.append(samples)
            self._held += len(samples.times)

    def focus(self, chart: int, time: int, sharpness: int) -> None:
        insort(self._foci[chart, sharpness], time)

    def finish(self) -> Buckets:
        while self._recent:
            self._settle_oldest()
        return self._buckets

    def _settle_oldest(self) -> None:
        samples = self._recent.popleft()
        self._held -= len(samples.times)
        self._buckets.add(samples, self._steps(samples))

    def _steps(self, samples: Samples) -> int | Times:
        since, until = int(samples.times.min()), int(samples.times.max())
        steps = None
        for (chart, sharpness), times in self._foci.items():
            reach = self._widest * sharpness
            if not (near := times[bisect(times, since - reach) : bisect(times, until + reach)]):
                continue
            if steps is None:
                steps = np.full(len(samples.times), self._widest)
            own = np.flatnonzero(samples.charts == chart)
            foci = np.array(near)
            nearest = foci[np.searchsorted((foci[1:] + foci[:-1]) // 2, samples.times[own])]
            width = np.clip(abs(samples.times[own] - nearest) / sharpness, 1, self._widest)
            steps[own] = np.minimum(steps[own], 1 << np.log2(width).astype(np.int64))
        return self._widest if steps is None else steps

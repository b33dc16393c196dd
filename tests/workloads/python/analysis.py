"""A numpy job that never ends: k-means, a spectrum, a fit and some statistics."""

import numpy as np

random = np.random.default_rng(1)


def cluster(points):
    centres = points[:8]
    for _ in range(5):
        nearest = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array([points[nearest == i].mean(axis=0) for i in range(len(centres))])
    return centres


def describe(signal):
    trend = np.polyfit(np.arange(len(signal)), signal, 3)
    spectrum = np.abs(np.fft.rfft(signal))
    return trend, np.percentile(spectrum, [5, 50, 95]), np.histogram(signal, 50), np.unique(signal)


while True:
    cluster(random.normal(size=(4000, 6)))
    describe(random.normal(size=50000))

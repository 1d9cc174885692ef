"""Textbook dynamic time warping over lists: the tests' answer and the benchmarks' baseline."""

import math


def plain_dtw(first, second):
    above = [0.0] + [math.inf] * len(second)
    for p in first:
        row = [math.inf]
        for j, q in enumerate(second):
            row.append(math.dist(p, q) + min(above[j], above[j + 1], row[j]))
        above = row
    return above[-1]


def plain_soft_dtw(first, second, angle_weight, gamma):
    above = [0.0] + [math.inf] * len(second)
    for x, y, z, angle in first:
        row = [math.inf]
        for j, (u, v, w, other) in enumerate(second):
            turn = (angle - other + math.pi) % math.tau - math.pi
            cost = math.hypot(x - u, y - v, z - w, angle_weight * turn)
            a, b, c = above[j], above[j + 1], row[j]
            low = min(a, b, c)
            total = math.exp((low - a) / gamma) + math.exp((low - b) / gamma)
            row.append(cost + low - gamma * math.log(total + math.exp((low - c) / gamma)))
        above = row
    return above[-1]

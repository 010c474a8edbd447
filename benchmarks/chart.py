"""Draws the range of each family's ratios."""

import statistics

from matplotlib.figure import Figure

from benchmarks.report import times_as_fast

_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
# The factor by which the axis passes the extreme ratios, to make room for their labels.
_MARGIN = 1.9


def _draw_family(ax, height, ratios):
    worst, best = min(ratios), max(ratios)
    ax.plot([worst, best], [height] * 2, color="#c3d7ea", linewidth=7, solid_capstyle="round")
    colours = ["#c0392b" if ratio < 1 else "#1f5f99" for ratio in ratios]
    ax.scatter(ratios, [height] * len(ratios), 12, colours, zorder=3)
    for ratio, offset, side in ((worst, -7, "right"), (best, 7, "left")):
        style = {"textcoords": "offset points", "ha": side, "va": "center", "fontsize": 8}
        ax.annotate(times_as_fast(ratio), (ratio, height), (offset, 0), **style)


def draw(ratios_by_family, path):
    families = sorted(ratios_by_family, key=lambda name: statistics.median(ratios_by_family[name]))
    figure = Figure((7.5, 0.9 + 0.26 * len(families)), layout="constrained")
    ax = figure.subplots()
    for height, family in enumerate(families):
        _draw_family(ax, height, ratios_by_family[family])
    ratios = [ratio for own in ratios_by_family.values() for ratio in own]
    ax.axvline(1, color="grey", linewidth=0.8, zorder=0)
    ax.set_xscale("log")
    ax.set_xticks(_TICKS, [f"{tick:g}" for tick in _TICKS])
    ax.set_yticks(range(len(families)), families)
    ax.set_xlim(min(1, *ratios) / _MARGIN, max(ratios) * _MARGIN)
    ax.set_xlabel("times as fast as the fastest peer (left of the line, steepest is slower)")
    ax.minorticks_off()
    ax.tick_params(left=False)
    ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=100)

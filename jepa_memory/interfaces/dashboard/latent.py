"""The map of the latent space."""

import math

import altair as alt
import pandas as pd
import streamlit as st

from jepa_memory.interfaces.dashboard import display, inspection
from jepa_memory.interfaces.dashboard.inspection import LatentMap, Point
from jepa_memory.interfaces.dashboard.recall import ask
from jepa_memory.interfaces.dashboard.state import Chosen

# Middling in lightness, so that the labels can be read in either theme.
_COLOURS = [
    "#3b82f6",
    "#ea7317",
    "#e5484d",
    "#0d9488",
    "#4d9e2f",
    "#b58900",
    "#a855f7",
    "#db4fa0",
    "#a1694a",
    "#74809a",
]
_WIDTH, _HEIGHT = 600, 540  # fixed, so that the arrow's head can be turned to lie along its shaft


def draw(chosen: Chosen) -> None:
    display.heading(
        "Map", "Dots are facts and diamonds are centroids. The arrow leads from the query to the prediction."
    )
    found = inspection.latent_map(chosen.users, chosen.user, ask(chosen, "map"))
    if found is None:
        display.notice("A map needs at least three facts.")
        display.only_messages(inspection.counts(chosen.users, chosen.user))
        return
    with st.container(horizontal=True, gap="medium"):
        with st.container(border=True, width=_WIDTH + 34):
            st.altair_chart(_chart(found), width=_WIDTH, height=_HEIGHT)
            st.caption(
                f"The latest {len(found.facts)} facts. These two axes keep {found.kept:.0%} of their variance, "
                "so trust the cosines over the distances."
            )
        with st.container(width="stretch"):
            for name, marker in (("query", found.query), ("prediction", found.prediction)):
                if marker:
                    st.markdown(f"**Nearest to the {name}**")
                    for fact, cosine in marker.nearest:
                        display.record(fact, notes=[f"cosine {cosine:.2f}"])
            if found.query and not found.prediction:
                display.notice("No predictor is in use, so there is no arrow.")


def _chart(found: LatentMap) -> alt.LayerChart:
    markers = [marker.point for marker in (found.query, found.prediction) if marker]
    xs, ys = zip(*(point for _, point in found.facts), *markers, strict=True)
    scale = 0.88 * min(_WIDTH / max(max(xs) - min(xs), 1e-6), _HEIGHT / max(max(ys) - min(ys), 1e-6))  # pixels a unit

    def layer(rows: list[tuple[Point, str, str]]) -> alt.Chart:
        table = pd.DataFrame([(*point, *words) for point, *words in rows], columns=["x", "y", "category", "text"])
        return alt.Chart(table).encode(
            alt.X("x:Q", axis=None, scale=_around(xs, _WIDTH / scale)),
            alt.Y("y:Q", axis=None, scale=_around(ys, _HEIGHT / scale)),
        )

    colour = alt.Color("category:N", legend=None, scale=alt.Scale(range=_COLOURS))
    facts = layer([(at, fact.category or "", display.shortened(fact.text, display.BRIEF)) for fact, at in found.facts])
    centroids = layer([(at, name, name) for name, at in found.centroids.items()]).encode(colour)
    layers = [
        facts.mark_circle(size=90, opacity=0.55).encode(colour, tooltip=["text:N", "category:N"]),
        centroids.mark_point(shape="diamond", size=190, filled=True, opacity=1).encode(tooltip=["category:N"]),
        centroids.mark_text(dy=-15, fontSize=13, limit=140, tooltip=None).encode(text="text:N"),
    ]
    ink = "#fafafa" if st.context.theme.type == "dark" else "#1f2333"
    if markers:
        rows = [(point, "", name) for point, name in zip(markers, ("query", "prediction"), strict=False)]
        across, up = markers[-1][0] - markers[0][0], markers[-1][1] - markers[0][1]
        for row, away in zip(rows, (1, -1), strict=False):
            label = layer([row]).mark_text(dy=away * math.copysign(17, up), fontSize=14, fontWeight=600, color=ink)
            layers.append(label.encode(text="text:N"))
        layers.append(layer(rows[:1]).mark_point(size=90, color=ink, strokeWidth=2, opacity=1))
        if found.prediction:
            angle = math.degrees(math.atan2(across, up)) % 360
            head = layer(rows[1:]).mark_point(
                shape="triangle", angle=angle, size=150, filled=True, opacity=1, color=ink
            )
            layers += [layer(rows).mark_line(color=ink, strokeWidth=2), head]
    return alt.LayerChart(layer=layers, padding=0)


def _around(values: tuple[float, ...], span: float) -> alt.Scale:
    middle = (max(values) + min(values)) / 2
    return alt.Scale(domain=[middle - span / 2, middle + span / 2], nice=False)

"""Frames as people hold them."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

NAMES = "state", "action", "next_state"
RESPELLINGS = str, str.upper, str.title, " {} ".format, lambda x: x.replace("_", " ")


@st.composite
def messy(draw, frame, shuffle=True):
    """A frame that says the same as this one."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    frame = frame.sample(frac=1, random_state=rng) if shuffle and draw(st.booleans()) else frame.copy()
    for column in NAMES:
        if draw(st.booleans()):
            frame[column] = [" " * rng.integers(2) + str(x) + " " * rng.integers(3) for x in frame[column]]
    if draw(st.booleans()):
        frame["note"] = "seen"
    frame = frame.reset_index(drop=True)
    if draw(st.booleans()):  # whole numbers become floats
        frame = frame.reindex(np.insert(frame.index, rng.integers(len(frame), size=2), [-1, -2]))
    for column in frame:
        form = draw(st.sampled_from(["same", "category", "nullable", object, str]))
        if form != "same":
            frame[column] = frame[column].convert_dtypes() if form == "nullable" else frame[column].astype(form)
    frame = frame[draw(st.permutations(list(frame)))]
    if draw(st.booleans()):
        frame = frame.set_index(["state", "action"])
    return frame.rename(columns={column: draw(st.sampled_from(RESPELLINGS))(column) for column in frame})


def with_cell(frame, row, column, value):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


STOCK = pd.DataFrame(
    [
        ("empty", "order", "full", 0.75, -2.0),
        ("empty", "order", "low", 0.25, -1.0),
        ("low", "order", "full", 1.0, -1.0),
        ("low", "wait", "empty", 0.5, 3.0),
        ("low", "wait", "low", 0.5, 0.0),
        ("full", "wait", "low", 0.25, 3.0),
        ("full", "wait", "low", 0.25, 5.0),
        ("full", "wait", "full", 0.5, 0.0),
    ],
    columns=[*NAMES, "probability", "reward"],
)


def numbered(frame, first=0):
    numbers = {"empty": 0, "low": 1, "full": 2, "order": 0, "wait": 1}
    return frame.assign(**{column: frame[column].map(numbers) + first for column in NAMES})

"""Logged steps in a DataFrame, which go by a model's names."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxpsrl import _checks
from jaxpsrl._axes import place
from jaxpsrl._record import STATIC, Record
from jaxpsrl.models.frames import Rows
from jaxpsrl.models.setting import Described
from jaxpsrl.models.trajectories import Log, StagedLog, Trajectory


@dataclass(frozen=True, eq=False, repr=False)
class NamedLog(Record):
    """A frame of steps that has been cleaned, and has not yet met the model whose names it uses.

    Attributes:
        digest: of its steps, in whatever order. A sweep knows the log by it.
    """

    rows: Rows = field(metadata=STATIC)
    digest: str

    @classmethod
    def of(cls, frame: pd.DataFrame) -> NamedLog:
        """From the columns state, action, reward and next_state, and stage where that matters."""
        rows = Rows("log", frame, ["state", "action", "next_state"], ["reward"], optional="stage")
        rows.require("reward", lambda x: abs(x) <= _checks.LARGEST, f"finite, and within ±{_checks.LARGEST:g}")
        names = {
            column: pd.util.hash_array(np.array([*map(repr, x.labels), ""], object))[x.codes]
            for column, x in rows.names.items()
        }
        hashes = pd.util.hash_pandas_object(pd.DataFrame(names | rows.numbers), index=False)
        return cls(rows, hashlib.sha256(np.sort(hashes).tobytes()).hexdigest())

    def __repr__(self) -> str:
        return f"<log of {len(self.rows):,} steps>"

    def steps(self, model: Described, belief: Any = None) -> Log:
        """By the numbers of an MDP, a prior or a task, in an order of their own.

        A name that the model lacks, an action that it forbids, or a move that the prior `belief` rules out is refused.
        """
        rows, setting = self.rows, model.setting
        columns: dict[str, Any] = {
            "states": rows.numbered("state", "state", model.state_names),
            "actions": rows.numbered("action", "action", model.action_names),
            "rewards": rows.numbers["reward"],
            "next_states": rows.numbered("next_state", "state", model.state_names),
        }
        by_stage = any(x is not None and x.sizes.stage_dependent for x in (model, belief))
        if by_stage or (setting.mask is not None and setting.mask.ndim == 3):
            if "stage" not in rows.names:
                raise ValueError(
                    "The model changes with the stage, so the log needs a column 'stage', "
                    f"from 0 to {model.horizon - 1}."
                )
            columns["stage"] = rows.numbered("stage", "stage", range(model.horizon))
        steps = (StagedLog if "stage" in columns else Log)(**columns)
        if forbidden := steps.first_forbidden(setting):
            (row,), pair = forbidden
            raise setting.forbids(f"{rows.row(row)} takes", pair)
        if belief is not None and not _checks.is_traced(stray := belief.rules_out(steps)) and np.any(stray):
            row, axes = int(np.argmax(stray)), setting.move_axes(by_stage)
            move = [int(x[row]) for x in (steps.stages, steps.states, steps.actions, steps.next_states)[-len(axes) :]]
            raise ValueError(f"{rows.row(row)} is{place(move, axes)}, a move outside the prior's known support.")
        # Sums of rewards round by their order.
        order = np.lexsort(list(columns.values()))
        return steps.replace(**{name: column[order] for name, column in columns.items()})

    def require_unit_rewards(self, name: str) -> None:
        """As for a `Trajectory`, but it names the row."""
        self.rows.require("reward", lambda x: (x >= 0) & (x <= 1), "from 0 to 1, as Bernoulli rewards are")


def steps_for(prior: Any, log: Trajectory | pd.DataFrame) -> Trajectory:
    """What a prior's `update` was given, as a trajectory."""
    if isinstance(log, Trajectory):
        return log
    named = NamedLog.of(log)
    if prior.bernoulli:
        named.rows.require("reward", lambda x: (x == 0) | (x == 1), "0 or 1 under a prior of Bernoulli rewards")
    return named.steps(prior, prior)

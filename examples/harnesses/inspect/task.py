"""An Inspect task: three epochs of the sums, answered by the canned model."""

from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import match
from inspect_ai.solver import Generate, Solver, TaskState, solver

import canned

SUMS = Path(__file__).parent.parent / "sums.jsonl"


@solver
def canned_answer() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        # One answer in the second epoch goes astray, so that epochs differ.
        astray = (state.sample_id, state.epoch) == (1, 2)
        text = "none" if astray else canned.answer(state.input_text)
        state.output = ModelOutput.from_content(str(state.model), text)
        return state

    return solve


@task
def sums() -> Task:
    dataset = json_dataset(str(SUMS), FieldSpec(input="question", target="answer"))
    return Task(dataset=dataset, solver=canned_answer(), scorer=match("exact"), epochs=3)

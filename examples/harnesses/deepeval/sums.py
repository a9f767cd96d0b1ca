"""A DeepEval run over the sums, answered by the canned model."""

import json
from pathlib import Path

from deepeval.evaluate import evaluate
from deepeval.metrics import BaseMetric, ExactMatchMetric
from deepeval.test_case import LLMTestCase

import canned

SUMS = Path(__file__).parent.parent / "sums.jsonl"


def case(row: dict[str, str]) -> LLMTestCase:
    output = canned.answer(row["question"])
    return LLMTestCase(input=row["question"], actual_output=output, expected_output=row["answer"])


if __name__ == "__main__":
    rows = [json.loads(line) for line in SUMS.read_text().splitlines()]
    metrics: list[BaseMetric] = [ExactMatchMetric()]
    evaluate(test_cases=[case(row) for row in rows], metrics=metrics)

"""A promptfoo provider that asks the canned model."""

import canned


def call_api(prompt: str, options: object, context: object) -> dict[str, str]:
    return {"output": canned.answer(prompt)}

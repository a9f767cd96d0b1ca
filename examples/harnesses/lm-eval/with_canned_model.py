"""The lm_eval command, with one more model: `canned`."""

from lm_eval.__main__ import cli_evaluate
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.api.registry import register_model

import canned


@register_model("canned")
class Canned(LM):
    def __init__(self, **_: object) -> None:
        super().__init__()

    def generate_until(self, requests: list[Instance]) -> list[str]:
        return [canned.answer(request.args[0]) for request in requests]

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        raise NotImplementedError("the canned model only generates")

    def loglikelihood_rolling(self, requests: list[Instance]) -> list[float]:
        raise NotImplementedError("the canned model only generates")


if __name__ == "__main__":
    cli_evaluate()

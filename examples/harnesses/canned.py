"""A stand-in for a model: it does sums and products, and forgets to carry."""


def answer(prompt: str) -> str:
    """Answers the question on the prompt's last line, such as `38 + 47`."""
    left, operator, right = prompt.strip().splitlines()[-1].split()
    if operator == "*":
        return str(int(left) * int(right[-1]))
    columns = zip(left.zfill(3), right.zfill(3), strict=True)
    return str(int("".join(str((int(a) + int(b)) % 10) for a, b in columns)))

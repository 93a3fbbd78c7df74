"""A stand-in for your agent: a function from a data point's inputs to its output."""

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Kenya": "Nairobi", "Peru": "Lima"}


def answer(inputs: dict[str, str]) -> dict[str, str]:
    for country, capital in CAPITALS.items():
        if country in inputs["question"]:
            return {"answer": capital}
    return {"answer": "I do not know"}

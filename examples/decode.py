"""Decodes distilgpt2, and shows that a request's tokens depend on nothing but its own logits."""

from typing import Any

import torch

import samebits as sb

MODEL = "distilbert/distilgpt2"
STEPS = 24
PROMPTS = ["The sea was", "My first computer", "In the morning"]
# Each request has its own seed and settings.
REQUESTS = {
    "seeds": torch.tensor([11, 12, 13]),
    "temperature": torch.tensor([0.7, 1.0, 1.2]),
    "top_k": torch.tensor([40, 50_257, 1000]),
    "top_p": torch.tensor([1.0, 0.9, 0.95]),
    "min_p": torch.tensor([0.0, 0.0, 0.02]),
}


def draw(logits: torch.Tensor, step: int, rows: slice, device: str) -> list[int]:
    settings: dict[str, Any] = {name: x[rows].to(device) for name, x in REQUESTS.items()}
    return list(sb.sample(logits[rows].to(device), steps=step, **settings).tolist())


def draw_every_way(logits: torch.Tensor, step: int, devices: list[str]) -> list[int]:
    tokens = draw(logits, step, slice(None), "cpu")
    for device in devices:
        alone = [draw(logits, step, slice(i, i + 1), device)[0] for i in range(len(logits))]
        if not tokens == alone == draw(logits, step, slice(None), device):
            raise SystemExit(f"step {step} differs on {device}")
    return tokens


@torch.no_grad()
def main() -> None:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    devices = ["cpu", *["cuda"] * (sb.built_with_cuda() and torch.cuda.is_available())]
    ids = torch.tensor(tokenizer(PROMPTS)["input_ids"])
    for step in range(STEPS):
        tokens = draw_every_way(model(ids, logits_to_keep=1).logits[:, -1], step, devices)
        ids = torch.cat([ids, torch.tensor(tokens)[:, None]], 1)
    for row in ids:
        print(repr(tokenizer.decode(row)))
    print(f"The same tokens alone and in a batch, on {' and '.join(devices)}")


if __name__ == "__main__":
    main()

# mypy: disable-error-code="no-any-return, operator, arg-type"
"""A GPT of your own, in fourteen stages. It needs nothing from storylm.

Keep the names that the docstrings give: each weight is saved under its attribute's name.
No linear layer here has a bias, so each is an nn.Linear(numbers in, numbers out, bias=False).
"""

import math
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

END = 0  # the id that stands before and after every story
Ids = list[int]
Cache = list[tuple[Tensor, Tensor]]  # one layer's key and value for each token so far


@dataclass
class Config:
    vocab_size: int
    layers: int = 2
    width: int = 96  # of each position's vector
    head_width: int = 32  # so there are width // head_width heads
    hidden_width: int = 192  # inside the MLP


# ---- Day 2, stage 1: embedding ----
class Bigram(nn.Module):
    """The two ends of a GPT with nothing in between, so it sees only one token."""

    def __init__(self, vocab_size: int, width: int) -> None:
        """Call super().__init__(), as every module must. Then make two layers.

        self.embedding is an nn.Embedding: a vector of `width` numbers for each id.
        self.output is a linear layer from such a vector to one logit for each id.
        """
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, width)
        self.output = nn.Linear(width, vocab_size, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        """From ids (batch, time) to logits (batch, time, vocab_size)."""
        return self.output(self.embedding(ids))


# ---- Day 2, stage 2: average ----
class Average(nn.Module):
    """The simplest way to look back: every token so far gets an equal share."""

    def __init__(self, width: int) -> None:
        """self.value is a linear layer from width to width. It makes what a token hands over."""
        super().__init__()
        self.value = nn.Linear(width, width, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        """Give each position the mean of the values of itself and all earlier positions.

        hidden and the result are both (batch, time, width).
        """
        time = hidden.shape[1]
        seen = torch.ones(time, time).tril()
        shares = seen / seen.sum(dim=-1, keepdim=True)
        return shares @ self.value(hidden)


# ---- Day 2, stage 3: one_head ----
def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Your causal_attention again: scores over the root of head_width, mask, softmax, values.

    All three, and the result, are (..., time, head_width). Count dimensions from the end.
    """
    time, head_width = queries.shape[-2:]
    scores = queries @ keys.transpose(-2, -1) / math.sqrt(head_width)
    future = torch.ones(time, time, dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -math.inf).softmax(dim=-1) @ values


class Head(nn.Module):
    def __init__(self, width: int, head_width: int) -> None:
        """Linear layers from width to head_width: self.query, self.key and self.value."""
        super().__init__()
        self.query = nn.Linear(width, head_width, bias=False)
        self.key = nn.Linear(width, head_width, bias=False)
        self.value = nn.Linear(width, head_width, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        """Self-attention: make all three from hidden (batch, time, width), and attend."""
        return attend(self.query(hidden), self.key(hidden), self.value(hidden))


# ---- Day 2, stage 4: norm_and_rope ----
class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        """self.gain is an nn.Parameter of `width` ones."""
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, vectors: Tensor) -> Tensor:
        """Divide each vector by the root of (its mean square + 1e-6). Multiply by the gain."""
        mean_square = vectors.square().mean(dim=-1, keepdim=True)
        return vectors / (mean_square + 1e-6).sqrt() * self.gain


def rope(vectors: Tensor, start: int) -> Tensor:
    """Rotate vectors (..., time, head_width), whose positions are start, start + 1, and so on.

    Call a vector's first half x and its second half y, each `half` numbers long. The pair
    (x[i], y[i]) turns by the angle position * 10000 ** (-i / half). Return the new halves side by
    side: x * cos(angle) - y * sin(angle), and then y * cos(angle) + x * sin(angle).
    """
    time, head_width = vectors.shape[-2:]
    half = head_width // 2
    positions = torch.arange(start, start + time)
    frequencies = 10000 ** (-torch.arange(half) / half)
    angles = positions.view(time, 1) * frequencies  # (time, half)
    x, y = vectors[..., :half], vectors[..., half:]
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([x * cos - y * sin, y * cos + x * sin], dim=-1)


# ---- Day 2, stage 5: many_heads ----
def split_heads(hidden: Tensor, head_width: int) -> Tensor:
    """(batch, time, width) -> (batch, heads, time, head_width): a slice of each vector per head."""
    batch, time, width = hidden.shape
    return hidden.view(batch, time, width // head_width, head_width).transpose(1, 2)


def join_heads(sliced: Tensor) -> Tensor:
    """The way back: (batch, heads, time, head_width) -> (batch, time, width)."""
    batch, heads, time, head_width = sliced.shape
    return sliced.transpose(1, 2).reshape(batch, time, heads * head_width)


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        """Linear layers from width to width: self.query, self.key, self.value and self.output.

        RMSNorms of head_width: self.query_norm and self.key_norm. Keep head_width for later.
        """
        super().__init__()
        self.head_width = config.head_width
        self.query = nn.Linear(config.width, config.width, bias=False)
        self.key = nn.Linear(config.width, config.width, bias=False)
        self.value = nn.Linear(config.width, config.width, bias=False)
        self.output = nn.Linear(config.width, config.width, bias=False)
        self.query_norm = RMSNorm(config.head_width)
        self.key_norm = RMSNorm(config.head_width)

    def project(self, hidden: Tensor, start: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return queries, keys and values, split into heads. The first two get norm, then rope."""
        queries = split_heads(self.query(hidden), self.head_width)
        keys = split_heads(self.key(hidden), self.head_width)
        values = split_heads(self.value(hidden), self.head_width)
        return rope(self.query_norm(queries), start), rope(self.key_norm(keys), start), values

    def forward(self, hidden: Tensor) -> Tensor:
        """Project from position 0, attend, join the heads, and apply the output layer."""
        queries, keys, values = self.project(hidden, 0)
        return self.output(join_heads(attend(queries, keys, values)))


# ---- Day 2, stage 6: mlp ----
class MLP(nn.Module):
    def __init__(self, width: int, hidden_width: int) -> None:
        """Linear layers: self.gate and self.up, from width to hidden_width, and self.down back."""
        super().__init__()
        self.gate = nn.Linear(width, hidden_width, bias=False)
        self.up = nn.Linear(width, hidden_width, bias=False)
        self.down = nn.Linear(hidden_width, width, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        """SwiGLU: functional.silu of the gate's result, times up's result, goes through down."""
        return self.down(functional.silu(self.gate(hidden)) * self.up(hidden))


# ---- Day 2, stage 7: block ----
class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        """self.attention is an Attention, and self.feed_forward is an MLP.

        Each has an RMSNorm of its own: self.attention_norm and self.feed_forward_norm.
        """
        super().__init__()
        self.attention_norm = RMSNorm(config.width)
        self.attention = Attention(config)
        self.feed_forward_norm = RMSNorm(config.width)
        self.feed_forward = MLP(config.width, config.hidden_width)

    def forward(self, hidden: Tensor) -> Tensor:
        """Attention, then the MLP. Each reads hidden through its norm, and adds to hidden."""
        hidden = hidden + self.attention(self.attention_norm(hidden))
        return hidden + self.feed_forward(self.feed_forward_norm(hidden))


# ---- Day 2, stage 8: gpt ----
class GPT(nn.Module):
    def __init__(self, config: Config) -> None:
        """Four parts: self.embedding, self.blocks, self.final_norm (an RMSNorm) and self.output.

        The first and the last are as in Bigram. self.blocks holds config.layers Blocks.
        """
        super().__init__()
        self.embedding = nn.Embedding(config.vocab_size, config.width)
        self.blocks = nn.ModuleList([Block(config) for _ in range(config.layers)])
        self.final_norm = RMSNorm(config.width)
        self.output = nn.Linear(config.width, config.vocab_size, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        """From ids (batch, time), through those four, to logits (batch, time, vocab_size)."""
        hidden = self.embedding(ids)
        for block in self.blocks:
            hidden = block(hidden)
        return self.output(self.final_norm(hidden))


# ---- Day 3, stage 9: batches ----
def get_batch(tokens: Tensor, batch: int, time: int) -> tuple[Tensor, Tensor]:
    """Cut `batch` windows from one long row of ids, each at its own random place.

    Return inputs and targets, both (batch, time). Each target is the id that follows its input.
    """
    starts = torch.randint(len(tokens) - time, (batch,))
    inputs = torch.stack([tokens[start : start + time] for start in starts])
    targets = torch.stack([tokens[start + 1 : start + time + 1] for start in starts])
    return inputs, targets


# ---- Day 3, stage 10: training_loop ----
def train(model: nn.Module, batches: list[tuple[Tensor, Tensor]], peak_rate: float) -> list[float]:
    """Take one step of torch.optim.AdamW on each (inputs, targets). Return every step's loss.

    functional.cross_entropy wants logits as (positions, vocab_size) and targets as (positions,).
    It learns more if the rate falls from peak_rate to 0: set optimizer.param_groups[0]["lr"].
    """
    optimizer = torch.optim.AdamW(model.parameters(), lr=peak_rate)
    losses = []
    for step, (inputs, targets) in enumerate(batches):
        optimizer.param_groups[0]["lr"] = peak_rate * (1 - step / len(batches))
        logits = model(inputs)
        loss = functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


# ---- Day 3, stage 11: validation ----
@torch.no_grad()
def validation_loss(model: nn.Module, tokens: Tensor, time: int) -> float:
    """The model's mean loss on one long row of ids. Nothing is random, and nothing is learned.

    The windows start at 0, time, 2 * time and so on. Each has `time` inputs and their targets.
    Leave out the ids at the end that are too few for a whole window.
    """
    losses = []
    for start in range(0, len(tokens) - time, time):
        inputs, targets = tokens[start : start + time], tokens[start + 1 : start + time + 1]
        logits = model(inputs.view(1, time))
        losses.append(functional.cross_entropy(logits[0], targets).item())
    return sum(losses) / len(losses)


# ---- Day 4, stage 12: save_and_load ----
def save(model: GPT, path: str) -> None:
    """save_file(weights, path) writes a dict of tensors, such as a module's state_dict()."""
    save_file(model.state_dict(), path)


def load(path: str) -> GPT:
    """Read the dict with load_file, make a GPT of the right Config, and load_state_dict into it.

    The sizes show in the weights: "embedding.weight" is (vocab_size, width),
    "blocks.0.attention.key_norm.gain" is (head_width,), "blocks.0.feed_forward.up.weight" is
    (hidden_width, width), and each layer has one name that ends with "attention_norm.gain".
    """
    weights = load_file(path)
    vocab_size, width = weights["embedding.weight"].shape
    head_width = len(weights["blocks.0.attention.key_norm.gain"])
    hidden_width = len(weights["blocks.0.feed_forward.up.weight"])
    layers = len([name for name in weights if name.endswith("attention_norm.gain")])
    model = GPT(Config(vocab_size, layers, width, head_width, hidden_width))
    model.load_state_dict(weights)
    return model


# ---- Day 5, stage 13: generation_loop ----
def choose(logits: Tensor, temperature: float) -> int:
    """Pick an id from logits (vocab_size,). At temperature 0, it is the likeliest.

    Otherwise draw it from the softmax of logits / temperature: torch.multinomial(probabilities, 1).
    """
    if temperature == 0:
        return int(logits.argmax())
    return int(torch.multinomial((logits / temperature).softmax(dim=-1), 1))


@torch.no_grad()
def generate(model: GPT, prompt: Ids, new: int, temperature: float, context: int) -> Ids:
    """Return a list of the prompt's ids and up to `new` more. Stop at END, and leave it out.

    Each time, the model reads the last `context` ids, and its last position's logits choose one.
    """
    ids = list(prompt)
    for _ in range(new):
        logits = model(torch.tensor([ids[-context:]]))
        token = choose(logits[0, -1], temperature)
        if token == END:
            break
        ids.append(token)
    return ids


# ---- Day 5, stage 14: kv_cache ----
def cached_attention(attention: Attention, hidden: Tensor, cache: Cache) -> Tensor:
    """What attention would give for one more token, from its hidden (batch, 1, width) alone.

    Project at position len(cache), and append (key, value) to the cache. Join all its keys along
    time, and its values. The newest token has no future, so blend with no mask, and no `attend`.
    """
    query, key, value = attention.project(hidden, len(cache))
    cache.append((key, value))
    keys = torch.cat([pair[0] for pair in cache], dim=2)
    values = torch.cat([pair[1] for pair in cache], dim=2)
    scores = query @ keys.transpose(-2, -1) / math.sqrt(query.shape[-1])
    return attention.output(join_heads(scores.softmax(dim=-1) @ values))


def next_logits(model: GPT, token: int, caches: list[Cache]) -> Tensor:
    """Take one id through the model's parts to logits (vocab_size,). Each block has its cache."""
    hidden = model.embedding(torch.tensor([[token]]))
    for block, cache in zip(model.blocks, caches, strict=True):
        hidden = hidden + cached_attention(block.attention, block.attention_norm(hidden), cache)
        hidden = hidden + block.feed_forward(block.feed_forward_norm(hidden))
    return model.output(model.final_norm(hidden))[0, 0]


@torch.no_grad()
def generate_cached(model: GPT, prompt: Ids, new: int, temperature: float) -> Ids:
    """As generate, for a story that fits the context, but each id is read once, by next_logits."""
    caches: list[Cache] = [[] for _ in model.blocks]
    ids = list(prompt)
    for token in ids[:-1]:
        next_logits(model, token, caches)
    for _ in range(new):
        token = choose(next_logits(model, ids[-1], caches), temperature)
        if token == END:
            break
        ids.append(token)
    return ids


# ---- Written for you ----
def main(arguments: list[str]) -> None:
    """python exercises/my_gpt.py [STEPS] trains on data/, saves the weights, and writes a story.

    python exercises/my_gpt.py WEIGHTS TOKENIZER writes one with weights that were saved before.
    """
    if len(arguments) == 2:
        weights, tokenizer = arguments[0], Tokenizer.from_str(Path(arguments[1]).read_text("utf-8"))
    else:
        listed = Path("data/FROZEN.txt").read_text("utf-8").split()
        name = next(word for word in listed if word.endswith(".json"))
        weights, tokenizer = "exercises/my_gpt.safetensors", Tokenizer.from_file("data/" + name)
        ids = np.fromfile("data/train.bin", dtype="<u2", count=20_000_000)
        tokens = torch.tensor(ids.astype(np.int64))
        model = GPT(Config(tokenizer.get_vocab_size()))
        steps = int(arguments[0]) if arguments else 800
        print(f"Training {sum(p.numel() for p in model.parameters()):,} parameters. Please wait.")
        losses = train(model, [get_batch(tokens, 8, 128) for _ in range(steps)], 0.008)
        print(f"The loss went from {losses[0]:.2f} to {losses[-1]:.2f}.")
        save(model, weights)
    prompt = [END, *tokenizer.encode("Once upon a time").ids]
    print(tokenizer.decode(generate(load(weights), prompt, 120, 0.7, 128)))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except NotImplementedError as unwritten:
        print(f"That is as far as it goes, until you write {unwritten}.")
    except FileNotFoundError as error:
        sys.exit(f"{error}\nRun this in the folder that holds data/ and exercises/, after Day 1.")

"""The build thread's finale: a real chat model's weights, run by the learner's own classes."""

import ast
import itertools
import json
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders
from torch import Tensor, nn

from storylm.corpus.download import hub_file
from storylm.errors import CourseError
from storylm.lab.writing import Typewriter
from storylm.share.export import renamed_weights
from storylm.terminal import heading, say
from storylm.tutor import workbook
from storylm.tutor.checking import stages_left
from storylm.tutor.comparing import same
from storylm.tutor.exercises import by_name, with_needs
from storylm.tutor.explaining import explaining_errors
from storylm.tutor.trials import numbers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Its chat template, for one question.
BEFORE = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n<|im_start|>user\n"
)
AFTER = "<|im_end|>\n<|im_start|>assistant\n"
Settings = dict[str, Any]  # the model's config.json


def fetch(file: str) -> str:
    try:
        return hub_file(MODEL, file)
    except CourseError as error:
        raise CourseError(
            f"Can't get {file} of {MODEL}: {error}.\nRun this once with the internet in reach and "
            "HF_HUB_OFFLINE unset. After that it works offline."
        ) from None


def with_their_numbers(text: str, settings: Settings) -> workbook.Code:
    """Run a my_gpt.py as if it had that model's RoPE base and epsilon. The file is not changed."""
    stage, swaps = by_name()["gpt"], {10000: settings["rope_theta"], 1e-6: settings["rms_norm_eps"]}
    tree = workbook.parse(stage, text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            node.value = type(node.value)(swaps.get(node.value, node.value))
    return workbook.run(tree, str(workbook.path_of(stage)))


def adapted_code(settings: Settings) -> workbook.Code:
    """The learner's code with those two numbers. If one can't be found, say where to write it."""
    stage, vectors = by_name()["gpt"], numbers(1, 2, 40, 8)
    text, changes = workbook.read(stage), []
    both = [with_their_numbers(file, settings) for file in (text, workbook.solved_file(stage))]
    for name, change, results in (
        ("rope", "the base as 10000", [code.rope(vectors, 0) for code in both]),
        ("RMSNorm", "the epsilon as 1e-6", [code.RMSNorm(8)(vectors / 1000) for code in both]),
    ):
        if not same(*results):
            places = (
                f", lines {workbook.line_of(found)} to {len(text[: found.end()].splitlines())}"
                for found in workbook.find(text, [name])
            )
            changes.append(f"- In {name}{''.join(places)}, write {change}, with no arithmetic.")
    if changes:
        raise CourseError(
            "Your code is right, but this model needs another RoPE base and another epsilon. To "
            f"swap them in, storylm must find yours in {workbook.path_of(stage)}.\n"
            + "\n".join(changes)
        )
    return both[0]


def chat_model(code: workbook.Code, settings: Settings, theirs: dict[str, Tensor]) -> Any:
    """The learner's GPT, holding the weights of a model that transformers calls Llama."""
    width, heads = settings["hidden_size"], settings["num_attention_heads"]
    sizes = settings["num_hidden_layers"], width, width // heads, settings["intermediate_size"]
    model = code.GPT(code.Config(settings["vocab_size"], *sizes))
    for block in model.blocks:
        block.attention.query_norm = block.attention.key_norm = nn.Identity()  # it has none
    shared = settings["num_key_value_heads"]
    for name, weights in renamed_weights(model).items():
        found = theirs[name.replace("lm_head", "model.embed_tokens")]  # one table serves both ends
        if "k_proj" in name or "v_proj" in name:  # several heads share each: give each a copy
            found = found.view(shared, -1, width).repeat_interleave(heads // shared, dim=0)
        weights.copy_(found.view_as(weights))
    return model.eval()


def prompt_for(question: str, tokenizer: Tokenizer) -> list[int]:
    before, after = tokenizer.encode(BEFORE).ids, tokenizer.encode(AFTER).ids
    tokenizer.encode_special_tokens = True  # a marker in the question is only text
    asked = tokenizer.encode(question).ids
    tokenizer.encode_special_tokens = False
    return [*before, *asked, *after]


@explaining_errors()
@torch.no_grad()
def chat(question: str, max_tokens: int | None, temperature: float | None) -> None:
    max_tokens, temperature = max_tokens or 200, 0.4 if temperature is None else temperature
    stages_left(with_needs("kv_cache"))
    heading("A real chat model, in your GPT")
    if not isinstance(try_to_load_from_cache(MODEL, "model.safetensors"), str):
        say(f"This downloads {MODEL} (269 MB) from huggingface.co, once.")
    settings = json.loads(Path(fetch("config.json")).read_bytes())
    code, tokenizer = adapted_code(settings), Tokenizer.from_file(fetch("tokenizer.json"))
    prompt, context = prompt_for(question, tokenizer), settings["max_position_embeddings"]
    if len(prompt) + max_tokens > context:
        raise CourseError(
            f"This model reads at most {context:,} tokens, and the question takes {len(prompt):,}."
            "\nAsk a shorter one, or lower --max-tokens."
        )
    theirs = load_file(fetch("model.safetensors"))
    model = chat_model(code, settings, theirs)
    say(
        f"Your GPT holds its {sum(map(torch.numel, theirs.values())):,} parameters, in "
        f"{len(model.blocks)} blocks. Your generate_cached reads the question, and then writes:\n"
    )
    choose, end_of_turn, shown, typewriter = code.choose, settings["eos_token_id"], [], Typewriter()
    stream = decoders.DecodeStream(skip_special_tokens=True)  # half a character waits for the rest

    def show(token: int) -> None:
        shown.append(token)
        typewriter.type(stream.step(tokenizer, token) or "")

    def choose_and_show(logits: Tensor, temperature: float) -> Any:
        if (token := choose(logits, temperature)) == end_of_turn:
            return 0  # the learner's END
        show(token)
        return token

    vars(code)["choose"] = choose_and_show
    torch.seed()  # asking again gives another answer
    written = code.generate_cached(model, list(prompt), max_tokens, temperature)[len(prompt) :]
    for token in itertools.takewhile(lambda token: token != end_of_turn, written[len(shown) :]):
        show(token)  # a loop that does not call `choose` has shown nothing yet
    typewriter.type("\n", last=True)
    if len(written) == max_tokens and end_of_turn not in written:
        say(f"\nIt was stopped after {max_tokens} tokens. --max-tokens N allows more.", "dim")

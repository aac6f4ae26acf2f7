import json
import shutil
from pathlib import Path

import gguf
import pytest
import torch
from helpers import TINY, day_one, process, storylm

from storylm.corpus.frozen import open_tokens
from storylm.corpus.practice import practice_stories
from storylm.runs.folder import open_run
from storylm.runs.loading import load_trained
from storylm.sampling.settings import CAREFUL, Sampler

TEXTS = ["Once upon a time , it's  Zoë!\n\n\t42 🐉 物語", " two spaces  ", *practice_stories(2)]
needs_llama = pytest.mark.skipif(
    not shutil.which("llama-completion"), reason="llama.cpp is not on the PATH: see .ci/run"
)


def greedy(trained, prompt, tokens):
    sampler = Sampler(temperature=0, max_tokens=tokens)
    return trained.stories([prompt], sampler)[0]


@torch.no_grad()
def test_transformers_gives_the_same_ids_logits_and_story(trained):
    import transformers

    storylm("day4-checkpoint", "--export", "hf", "--out", "out")
    card = Path("out/README.md").read_text("utf-8")
    assert card.startswith("---\n") and f"{trained.run.summary().val_bits_per_byte:.3f}" in card
    model = transformers.AutoModelForCausalLM.from_pretrained("out")
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    for text in [*TEXTS, "a typed <|endoftext|> is text"]:
        assert tokenizer(text).input_ids == [0, *trained.tokenizer.encode(text)]
        assert tokenizer.decode(trained.tokenizer.encode(text)) == text
    ids = torch.tensor(open_tokens("data/val.bin")[:512].astype(int)).view(2, 256)
    assert (model(ids).logits - trained.model(ids)).abs().max() < 1e-4

    nearly_over = next(s for s in practice_stories() if s.endswith("The end.") and len(s) < 400)
    story = greedy(trained, nearly_over.removesuffix(" end."), 30)
    pipeline = transformers.pipeline("text-generation", "out", device="cpu")
    [written] = pipeline(story.prompt, do_sample=False, repetition_penalty=1.0, max_new_tokens=30)
    assert story.ending == "end" and written["generated_text"] == story.prompt + story.text
    assert len(pipeline("Once upon a time")[0]["generated_text"]) > 50
    settings = model.generation_config
    assert (settings.temperature, settings.repetition_penalty) == (CAREFUL["temperature"], 1.1)


@pytest.mark.parametrize("kind", ["hf", "gguf"])
def test_an_export_replaces_only_an_earlier_export_and_needs_no_data(trained, kind):
    shutil.rmtree("data")
    for _ in range(2):
        assert "Wrote" in storylm("day4-checkpoint", "--export", kind, "--out", "out")
    for precious in ("stories.txt", "runs"):
        assert "--out" in storylm("day4-checkpoint", "--export", kind, "--out", precious, status=1)


def test_a_modelfile_goes_beside_the_gguf_and_replaces_nothing_of_the_learners(tuned):
    export, path = ("day4-checkpoint", "--export", "gguf", "--out", "m.gguf"), Path("m.Modelfile")
    path.write_text("mine")
    assert "m.Modelfile exists" in storylm(*export, status=1) and not Path("m.gguf").exists()
    path.unlink()
    assert "ollama create storyteller -f m.Modelfile" in storylm(*export)
    untuned = path.read_text()
    assert 'FROM "./m.gguf"' in untuned and "<|user|>" not in untuned
    path.write_text(untuned + "# mine")
    assert "kept as" in storylm(*export, "--run", "tuned")
    assert "<|user|> {{ .Content }}<|assistant|>" in path.read_text()
    assert Path("m-old1.Modelfile").read_text() == untuned + "# mine"


def test_the_gguf_file_holds_every_weight(trained):
    storylm("day4-checkpoint", "--export", "gguf")
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader("exports/model.gguf").tensors}
    assert sum(tensor.n_elements for tensor in tensors.values()) == trained.model.config.parameters
    ours = trained.model.blocks[1].attention.key.weight.detach().numpy()
    assert (tensors["blk.1.attn_k.weight"].data == ours).all()


def assert_llama_agrees(trained, prompts):
    storylm("day4-checkpoint", "--export", "gguf", "--out", "m.gguf", "--run", trained.run.folder)
    for text in TEXTS:
        Path("text.txt").write_bytes(text.encode())
        ids = process("llama-tokenize", "-m", "m.gguf", "-f", "text.txt", "--ids", "--log-disable")
        assert json.loads(ids.out) == [0, *trained.tokenizer.encode(text)]
    exact = ("--temp", 0, "-ctk", "f32", "-ctv", "f32", "-fa", "off", "--no-display-prompt")
    exact += ("-no-cnv",)
    for prompt in prompts:
        theirs = process(
            "llama-completion", "-m", "m.gguf", "-p", prompt, "-n", 60, *exact, input=b""
        )
        ours = greedy(trained, prompt, 59)  # llama.cpp's count of tokens can be off by one
        assert ours.text and theirs.out.startswith(ours.text)
        assert ours.ending == "limit" or theirs.out[len(ours.text) :].strip() == "[end of text]"


@pytest.mark.slow
@needs_llama
def test_llama_cpp_gives_the_same_ids_and_greedy_text(trained):
    assert_llama_agrees(trained, ["Once upon a time", TEXTS[-1][:300].rsplit(" ", 1)[0]])


@pytest.mark.slow
@needs_llama
def test_llama_cpp_takes_a_byte_only_vocabulary(frozen):
    day_one(vocab_size=257)
    storylm("day3-train", *TINY, "--steps", 100)
    assert_llama_agrees(load_trained(open_run(None)), ["Once upon a time"])

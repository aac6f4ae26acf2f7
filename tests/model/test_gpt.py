import pytest
import torch
from helpers import storylm
from torch.nn import functional

from storylm.analysis.checks import scrambled
from storylm.model import gpt, shortcuts
from storylm.model.cache import LayerCache
from storylm.recipes import Recipe
from storylm.training import batches

SHAPE = Recipe(layers=2, width=64, batch=1, steps=1).shape(300)


def test_day_two_passes_all_six_checks(frozen):
    assert storylm("day2-model", "--preset", "smoke").out.count("\nok: ") == 6
    assert storylm("day2-model", "a", "--preset", "smoke").out.count("\nok: ") == 6


def no_mask(patch):
    real = functional.scaled_dot_product_attention
    patch.setattr(functional, "scaled_dot_product_attention", lambda *a, is_causal: real(*a))


def no_scaling(patch):
    real = functional.scaled_dot_product_attention
    patch.setattr(
        functional, "scaled_dot_product_attention", lambda *a, **k: real(*a, **k, scale=1)
    )


def deaf(patch):
    patch.setattr(functional, "scaled_dot_product_attention", lambda q, k, v, *a, **more: v)


def unshifted(patch):
    real = batches.windows_at
    patch.setattr(batches, "windows_at", lambda *a: (real(*a)[0],) * 2)


def loud_start(patch):
    patch.setattr(gpt.GPT, "initialise", lambda self, seed: self.output.weight.data.normal_())


def tied(patch):
    patch.setattr(
        gpt.GPT, "initialise", lambda m, seed: setattr(m.output, "weight", m.embedding.weight)
    )


def extra_logits(patch):
    patch.setattr(
        gpt.GPT, "initialise", lambda m, seed: setattr(m, "output", torch.nn.Linear(64, 600))
    )


@pytest.mark.parametrize(
    ("breakage", "claim"),
    [
        (unshifted, "in a real batch"),
        (tied, "73,984 in all"),
        (extra_logits, "every position scores"),
        (loud_start, "its loss is"),
        (no_scaling, "by hand and by the fused kernel"),
        (no_mask, "no earlier prediction moved"),
        (deaf, "no earlier prediction moved"),
    ],
)
def test_each_check_fails_on_a_broken_model(frozen, monkeypatch, breakage, claim):
    breakage(monkeypatch)
    assert f"FAILED: {claim}" in storylm("day2-model", "--preset", "smoke", status=1)


@pytest.mark.parametrize("sizes", [[1] * 256, [100, 1, 1, 50, 104]])
@torch.no_grad()
def test_cached_logits_agree_with_uncached(trained, sizes):
    model = trained.model
    ids = torch.randint(512, (2, 256), generator=torch.Generator().manual_seed(0))
    cache = [LayerCache(256) for _ in model.blocks]
    cached = torch.cat([model(part, None, cache) for part in ids.split(sizes, dim=1)], dim=1)
    assert (cached - model(ids)).abs().max() < 1e-4


def test_rotary_scores_depend_on_distance_only():
    query, key = torch.randn(2, 1, 32, generator=torch.Generator().manual_seed(0)).expand(
        2, 256, 32
    )
    scores = gpt.rotate(query, gpt.rotary_turns(SHAPE)) @ gpt.rotate(key, gpt.rotary_turns(SHAPE)).T
    assert abs(scores[9, 2] - scores[207, 200]) < 1e-3
    assert abs(scores[9, 2] - scores[9, 3]) > 1e-2


def test_quick_norm_gives_the_plain_logits_and_gradients():
    ids, results = torch.arange(40).view(2, 20), []
    for normalise in (gpt.normalise, shortcuts.quick_norm):
        model = scrambled(gpt.GPT(SHAPE, kernels=gpt.Kernels(normalise=normalise)))
        logits = model(ids)
        results.append([logits, *torch.autograd.grad(logits.square().mean(), model.parameters())])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_batched_attention_gives_the_fused_result_and_gradients():
    parts = torch.randn(3, 2, 2, 24, 32, generator=torch.Generator().manual_seed(0))
    results = []
    for attend, dtype in (
        (gpt.fused_attention, torch.float32),
        (shortcuts.batched_attention, torch.bfloat16),
    ):
        heard = attend(*parts.requires_grad_().to(dtype), None).float()
        results.append([heard, *torch.autograd.grad(heard.sum(), parts)])
    torch.testing.assert_close(*results, atol=0.05, rtol=0.02)

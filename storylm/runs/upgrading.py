"""Reading what an earlier release stored: the values that it left out, or gave another meaning."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

from storylm.edits import GPT_FILE, Edits, of_the_model, todays_edits
from storylm.errors import CourseError
from storylm.runs.plan import OVERFIT_MARGIN, tricks_on
from storylm.sampling.settings import OPENINGS
from storylm.training.recipe import SIMPLE_FINISH, Recipe

if TYPE_CHECKING:
    from storylm.runs.folder import Run, Summary

# A setting that a stored recipe does not state had this value when the run was trained.
# An earlier checkpoints/index.json stated only the settings that differed from these.
EARLIER_VALUES: dict[str, Any] = {
    "seed": 0,
    "context": 256,
    "head_width": 32,
    "hidden_multiple": 2,
    "lr": 0.04,
    "embedding_rate": 5.0,
    "output_rate": 0.4,
    "gain_rate": 0.25,
    "momentum": 0.95,
    "adam_momentum": 0.8,
    "muon_rounds": 3,
    "weight_decay": 0.0,
    "table_decay": 0.0008,
    "warmup_steps": 15,
    "decay_share": 0.6,
    "simple_steps": 0,
    "head_start": False,
    "muon": True,
    "sampled_share": 0.9,
    "quick_norm": True,
    "batched_attention": True,
    "reuse_memory": True,
}
RETIRED = {"short_share", "quick_loss", "folded_blocks"}  # settings that no longer exist


def upgrade_recipe(fields: dict[str, Any]) -> dict[str, Any]:
    """For run.json and checkpoints/index.json, which each hold a recipe."""
    stated = {name: value for name, value in fields["recipe"].items() if name not in RETIRED}
    return fields | {"recipe": EARLIER_VALUES | stated}


def upgrade_record(fields: dict[str, Any]) -> dict[str, Any]:
    """For run.json. It once held the starts of some documents, which are dropped here."""
    fields = upgrade_recipe(fields)
    if "edits" in fields:
        return fields
    signature, openings = fields.pop("edit", None), fields.pop("openings", None)
    if signature and not all(map(math.isfinite, signature)):
        raise ValueError("edit: it should hold finite numbers")
    for segment in fields.get("stretches", []):
        segment["versions"]["storylm"] = segment.pop("source_sha256")[:12]
    inputs = fields["inputs"]
    other_text = "start" in inputs and inputs.get("start train.bin") != inputs.get("train.bin")
    return fields | {
        "edits": edits_with(signature, fields) if signature else {},
        "parameters": int(signature[0]) if signature else None,
        "origin": (fields.get("tuning") or {}).get("source"),
        "private": fields["source"] == "files" or other_text,
        "own_text": None if openings is None else bool(openings),
        "from_earlier_release": True,
    }


def edits_with(signature: list[float], fields: dict[str, Any]) -> Edits:
    """An edited model was once known by its size and a few logits. Does today's give the same?"""
    if edits := of_the_model(todays_edits()):
        import torch

        from storylm.fast.stock import fixed_ids, scrambled

        config = Recipe(**fields["recipe"]).config(fields["vocab_size"])
        model, positions = scrambled(config), torch.linspace(0, config.context - 1, 32).long()
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            logits = model(fixed_ids(config, 1, config.context))[0, positions].amax(-1)
        today = [sum(weights.numel() for weights in model.parameters()), *logits.tolist()]
        if all(abs(then - now) < 1e-3 for then, now in zip(signature, today, strict=True)):
            return edits
    return {GPT_FILE: f"{sum(signature):.3f}"}


def upgrade_summary(run: "Run", summary: "Summary") -> "Summary":
    """A summary once scored the last weights, even if the run overfitted and others were used."""
    if summary.scored_step:
        return summary
    summary = dataclasses.replace(summary, scored_step=summary.steps)
    try:
        losses = [row.val_loss for row in run.log() if row.step and row.val_loss]
        if losses and losses[-1] > min(losses) + OVERFIT_MARGIN and not run.record.tuning:
            from storylm.runs.loading import scored  # loads torch

            return scored(run, summary, run.frozen_data(None))
    except (CourseError, OSError):  # without its data, the stored score is all that there is
        pass
    return summary


def was_own_text(run: "Run") -> bool:
    """For a record that does not say whether its text is unlike TinyStories."""
    try:
        return run.record.source == "files" and not run.frozen_data(None).is_like_tinystories
    except CourseError:
        return True


def quotes_text(run: "Run", sample: str) -> bool:
    """The log's samples once began with a passage of the learner's own text."""
    is_old = run.record.private and run.record.from_earlier_release
    return is_old and not sample.startswith(OPENINGS[0])


def carries_over(run: "Run", label: str, recipe: Recipe, other_inputs: set[str]) -> bool:
    """Was it stopped under an earlier release, with the options that give this recipe today?

    The defaults may have changed since then. Such a run resumes with its stored settings.
    """
    then, sizes = run.record.recipe, "layers width batch steps context head_width seed lr".split()
    retuned = {"tuning"} if run.folder.name.startswith(f"{label}-") else set()
    return (
        run.record.from_earlier_release
        and not (run.finished or other_inputs - retuned)
        and all(getattr(then, name) == getattr(recipe, name) for name in sizes)
        and {*tricks_on(then)} ^ {*tricks_on(recipe)} <= {SIMPLE_FINISH}
    )

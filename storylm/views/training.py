"""Showing a run: its plan, its progress and its result."""

from collections.abc import Iterable

from storylm.analysis.baselines import baseline_scores
from storylm.model.gpt import GPT
from storylm.sampling.settings import OPENINGS, Sampler
from storylm.sampling.writing import write_stories
from storylm.store.checkpoints import OVERFIT_MARGIN, load_trained
from storylm.store.frozen import Frozen
from storylm.store.runs import Execution, Row, Run, Summary
from storylm.training.evaluation import Score
from storylm.training.planning import MANY_PASSES, passes
from storylm.training.session import starting_weights
from storylm.training.trainer import Trainer
from storylm.views.plots import loss_curve
from storylm.views.scores import CORPUS_NAMES, scoreboard
from storylm.views.stories import stream_stories
from storylm.views.terminal import duration, heading, line, notice, one_line, progress_bar, say


def show_plan(run: Run, frozen: Frozen, execution: Execution) -> None:
    recipe, source = run.record.recipe, CORPUS_NAMES[run.record.source]
    parameters = recipe.shape(run.record.vocab_size).parameters
    times = passes(recipe, len(frozen.tokens("train")))
    ranks_note = f", {execution.ranks} ranks" if execution.ranks > 1 else ""
    line(f"run:    {run.folder}")
    say(f"model:  {recipe.layers} x {recipe.width} (layers x width), {parameters:,} parameters")
    say(
        f"plan:   {recipe.steps:,} steps of {recipe.batch} x {recipe.context} tokens, "
        f"{times:.2f} passes over {source}"
    )
    precision = "bf16" if execution.bf16 else "fp32"
    say(f"device: {execution.device}, {precision}, {execution.threads} threads{ranks_note}")
    if times > MANY_PASSES:
        notice(
            f"This run reads its text {times:.0f} times over, and may start to memorise it. "
            "The best checkpoint by validation is kept as well as the last."
        )


def follow(rows: Iterable[Row], trainer: Trainer) -> list[Row]:
    """A progress bar, and a line for each evaluation."""
    recipe, loss, seen = trainer.recipe, None, []
    layout = "{percentage:3.0f}%|{bar}| {n}/{total} {desc}, {remaining} left"
    with progress_bar(
        total=recipe.steps, initial=trainer.step, bar_format=layout, smoothing=0.02
    ) as bar:
        for row in rows:
            seen.append(row)
            if row.loss is not None:
                loss = row.loss if loss is None else 0.9 * loss + 0.1 * row.loss
                speed = row.step * recipe.batch * recipe.context / max(row.seconds, 1e-3)
                bar.set_description_str(f"loss {loss:.3f}, {speed:,.0f} tokens/s", refresh=False)
                bar.update(row.step - bar.n)
            if row.val_loss is not None:
                bar.clear()
                glimpse = one_line(row.sample or "")[:44]
                line(f"step {row.step:>5}  validation {row.val_loss:.3f}  {glimpse}")
    return seen


def show_result(run: Run, frozen: Frozen, summary: Summary) -> None:
    heading("The loss curve")
    rows = run.log()
    loss_curve(rows)
    glances = [(row.val_loss, row.step) for row in rows if row.step and row.val_loss is not None]
    if glances and glances[-1][0] > min(glances)[0] + OVERFIT_MARGIN:
        notice(
            f"Overfitting: validation was best at step {min(glances)[1]} and got worse after it, "
            "as the model learned its training text by heart. Days 4 and 5 use that best "
            "checkpoint. More text or fewer --steps would help."
        )
    heading("Is my loss normal?")
    score = Score(summary.val_loss, len(frozen.tokens("val")) - 1, frozen.corpus.val.bytes)
    scoreboard(baseline_scores(frozen) | {"your model": score}, summary.source)
    say(f"Trained on {summary.tokens:,} tokens in {duration(summary.train_seconds)}.")
    line(f"weights_sha256 {summary.weights_sha256}")


def show_first_story(run: Run) -> None:
    """For a continued run: the same prompt and dice, before and after."""
    trained = load_trained(run)
    models = {"A first story": trained.model}
    if start := starting_weights(run):
        before = GPT(trained.model.shape)
        before.load_state_dict(start)
        models = {"Before your text": before, "After your text": trained.model}
    for title, model in models.items():
        heading(title)
        stream_stories(write_stories(model, trained.tokenizer, OPENINGS[:1], Sampler()))

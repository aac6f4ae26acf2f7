"""Showing Day 3's two experiments."""

from storylm.errors import CourseError, command
from storylm.recipes import Recipe
from storylm.store.checkpoints import weights_sha256
from storylm.store.frozen import Frozen
from storylm.store.runs import Execution, Run
from storylm.training.evaluation import validation_loss
from storylm.training.experiments import MEMORISED, memorise, retrain
from storylm.training.loop import GLANCE_TOKENS
from storylm.training.session import current_stretch, stretch_changes
from storylm.views.plots import loss_curve
from storylm.views.terminal import duration, heading, line, require, say, verdict
from storylm.views.training import follow


def show_memorising(recipe: Recipe, frozen: Frozen, execution: Execution) -> None:
    heading("Day 3: memorising one batch")
    trainer, rows = memorise(recipe, frozen, execution)
    loss_curve(follow(rows, trainer))
    seen = validation_loss(trainer.model, trainer.tokens)
    unseen = validation_loss(trainer.model, frozen.tokens("val")[:GLANCE_TOKENS])
    say(f"On stories it has not seen, its loss is {unseen:.3f}. That gap is overfitting.")
    memorised = verdict(seen < MEMORISED, f"its loss on that one batch is {seen:.3f}")
    require([memorised], f"It should fall below {MEMORISED}. Try more --steps, or the usual --lr.")


def show_reproduction(run: Run, frozen: Frozen) -> None:
    summary = run.summary()
    if summary is None:
        resume = command("day3_train", "--run", run.folder)
        raise CourseError(f"{run.folder} has not finished.\nFinish it first:  {resume}")
    heading(f"Day 3: training {run.folder} again")
    say(f"Estimated time: {duration(summary.train_seconds)}. Nothing will be saved.")
    trainer, rows = retrain(run, frozen)
    follow(rows, trainer)
    again = weights_sha256(trainer.model.state_dict())
    line(f"before {summary.weights_sha256}\nnow    {again}")
    if again == summary.weights_sha256:
        verdict(True, "the weights matched, bit for bit")
        return
    causes = stretch_changes(run.record.stretches[0], current_stretch(trainer))
    if not run.record.exact:
        causes.append("the run used a GPU, or was resumed with another execution")
    raise CourseError(
        "The weights did not match.\nThey are only promised to on the same CPU, with the same "
        f"execution and code.\nWhat differs: {'; '.join(causes) or 'nothing that was recorded'}."
    )

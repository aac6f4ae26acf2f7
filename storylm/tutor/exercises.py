"""The exercises: which day each belongs to, its hints, and its classic mistakes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mistake:
    """The solution with `right` changed to `wrong`. Whoever gets its results has made it too."""

    right: str
    wrong: str
    advice: str


@dataclass(frozen=True)
class Exercise:
    name: str
    day: int
    hints: tuple[str, ...]
    mistakes: tuple[Mistake, ...]


ALL = (
    Exercise(
        "is_validation",
        1,
        (
            "story.split() with no argument cuts at any run of whitespace.",
            'hashlib.sha256(words.encode("utf-8")).hexdigest() is a number written in base 16.',
            "int(digest, 16) reads it. Then: % 100 < 5.",
        ),
        (
            Mistake(
                '" ".join(story.split())',
                "story",
                "Collapse the whitespace first, or an extra space could move a story to the other "
                "side.",
            ),
            Mistake("< 5", "<= 5", "0 to 5 is six remainders in a hundred. Below 5 means 0 to 4."),
            Mistake(
                "< 5",
                ">= 5",
                "That is the wrong way round: True is for the rare validation stories.",
            ),
        ),
    ),
    Exercise(
        "count_pairs",
        1,
        (
            "You need two loops: over the words, and over each word's neighbours.",
            "zip(word, word[1:]) gives the neighbours.",
            "pairs[pair] = pairs.get(pair, 0) + count",
        ),
        (
            Mistake(
                "+= count",
                "+= 1",
                "A word that occurs 50 times holds each of its pairs 50 times. Add its count, not "
                "1.",
            ),
            Mistake(
                "+= count",
                "= count",
                "A pair can turn up in several words. Add to its total instead of replacing it.",
            ),
            Mistake(
                "itertools.pairwise(word)",
                "zip(word[::2], word[1::2])",
                "Pairs overlap: l, o, w holds both l+o and o+w.",
            ),
        ),
    ),
    Exercise(
        "apply_merges",
        1,
        (
            "Write one merge first: find the best pair, and join it. Then put that in a loop.",
            "List (rank, place) for each neighbouring pair that is in ranks. min() picks the best.",
            "On a list, pieces[place : place + 2] = [joined] turns two pieces into one.",
        ),
        (
            Mistake(
                "min(known)",
                "known[0]",
                "You merge from left to right. Rank decides: the lowest goes first, wherever it "
                "stands.",
            ),
            Mistake(
                "min(known)",
                "min(known, key=lambda k: -k[0])",
                "You take the highest rank first. Rank 0 was learned first, and goes first.",
            ),
            Mistake(
                "if not known:",
                "if not known or len(pieces) < len(word):",
                "You stop after one merge. A merged piece can be merged again: keep going.",
            ),
        ),
    ),
    Exercise(
        "softmax",
        2,
        (
            "scores.exp() makes everything positive. What must you divide by?",
            "sum(dim=-1, keepdim=True) keeps a dimension of size 1, so that it broadcasts.",
            "Subtract scores.amax(dim=-1, keepdim=True) first. The chances stay the same.",
        ),
        (
            Mistake(
                "weights.sum(dim=-1, keepdim=True)",
                "weights.sum()",
                "You divide by the total of the whole tensor. Each row must add up to 1 by itself.",
            ),
            Mistake(
                " - scores.amax(dim=-1, keepdim=True)",
                "",
                "Right for small scores, but exp(1000) overflows. Subtract each row's largest "
                "score first.",
            ),
        ),
    ),
    Exercise(
        "causal_attention",
        2,
        (
            "Four steps: scores, mask, softmax, and a weighted average of the values.",
            "queries @ keys.transpose(-2, -1) has one row of scores for each query.",
            "torch.ones(time, time, dtype=torch.bool).triu(1) marks the future. Use masked_fill "
            "to put -math.inf there, before the softmax.",
        ),
        (
            Mistake(
                ".masked_fill(future, -math.inf)",
                "",
                "There is no mask, so each position can read the very token that it is meant to "
                "guess.",
            ),
            Mistake(
                " / math.sqrt(head_width)",
                "",
                "The scores are not scaled. Divide them by the square root of head_width.",
            ),
            Mistake(
                "-math.inf",
                "0",
                "A score of 0 still gets a share from softmax. Hide the future with minus "
                "infinity.",
            ),
            Mistake(
                "triu(1)",
                "triu(0)",
                "Your mask hides a position from itself, so the first has nothing to look at.",
            ),
            Mistake(
                "dim=-1",
                "dim=-2",
                "Softmax runs down the columns. It is each query's row that must add up to 1.",
            ),
        ),
    ),
    Exercise(
        "rms_norm",
        2,
        (
            "Read the name backwards: square, then mean, then root.",
            "mean(dim=-1, keepdim=True) gives one number for each vector.",
        ),
        (
            Mistake(
                ".mean(",
                ".sum(",
                "You add the squares up. Take their mean, so that the width doesn't matter.",
            ),
            Mistake(
                "dim=-1, keepdim=True",
                "",
                "You take one mean over everything. Each vector needs its own.",
            ),
            Mistake(
                " + 1e-6", "", "A vector of zeros gets divided by zero. Add 1e-6 under the root."
            ),
        ),
    ),
    Exercise(
        "inputs_and_targets",
        3,
        ("Both are slices of the same windows.", "windows[:, :-1] is all but the last column."),
        (
            Mistake(
                "windows[:, 1:]",
                "windows[:, :-1]",
                "The targets are not shifted, so the model would only learn to repeat what it "
                "reads.",
            ),
            Mistake(
                "windows[:, :-1], windows[:, 1:]",
                "windows[:, 1:], windows[:, :-1]",
                "The two are swapped: that asks for the token before, not the next one.",
            ),
            Mistake(
                "windows[:, :-1], windows[:, 1:]",
                "windows[:-1], windows[1:]",
                "You slice the batch. Time is the second dimension.",
            ),
        ),
    ),
    Exercise(
        "cross_entropy",
        3,
        (
            "logits.log_softmax(dim=-1) is the natural log of every chance.",
            "table[torch.arange(len(targets)), targets] picks one entry from each row.",
        ),
        (
            Mistake(
                "return -",
                "return ",
                "The sign is wrong. The log of a chance is negative, and a loss is its opposite.",
            ),
            Mistake(".mean()", ".sum()", "You add the positions up. Take their mean."),
            Mistake(
                "log_softmax",
                "softmax",
                "You average the chances themselves. Take their log first.",
            ),
            Mistake(
                ".mean()",
                ".mean() / math.log(2)",
                "That is in bits. The loss uses the natural log.",
            ),
            Mistake(
                ".mean()",
                ".mean().detach()",
                "The number is right, but no gradient can flow through it. Keep to tensor "
                "operations, with no .item() or float().",
            ),
        ),
    ),
    Exercise(
        "training_step",
        3,
        (
            "Four things happen: forget, measure, find the slopes, move.",
            "They are optimizer.zero_grad(), compute_loss(), loss.backward() and optimizer.step().",
        ),
        (
            Mistake(
                "optimizer.zero_grad()",
                "pass",
                "The gradients are not cleared, so each step adds to those of all earlier batches.",
            ),
            Mistake(
                "optimizer.step()",
                "pass",
                "The weights never move. They need backward() and then step(), with no "
                "zero_grad() in between.",
            ),
            Mistake(
                "loss.item()",
                "loss",
                "Return loss.item(). The tensor itself drags its whole history along.",
            ),
        ),
    ),
    Exercise(
        "schedule",
        3,
        ("Work out the three numbers, then use min().", "The first is (step + 1) / warmup_steps."),
        (
            Mistake(
                "(step + 1)",
                "step",
                "Step 0 gets a rate of 0, and is wasted. The warm-up starts at 1/warmup_steps.",
            ),
            Mistake("1.0, ", "", "The rate rises above its peak. Cap it at 1."),
            Mistake(
                "(decay_share * steps)",
                "steps",
                "Your rate falls from the very start. It should fall over the last decay_share "
                "only.",
            ),
        ),
    ),
    Exercise(
        "atomic_save",
        4,
        (
            'path.with_name(path.name + ".tmp") is a name in the same folder.',
            "While the file is open: file.flush(), then os.fsync(file.fileno()).",
            "After closing it: os.replace(unfinished, path).",
        ),
        (
            Mistake(
                'path.with_name(path.name + ".tmp")',
                "path",
                "You write straight into the real file. A crash half-way would destroy the old "
                "one.",
            ),
            Mistake(
                "os.fsync(file.fileno())",
                "pass",
                "Without os.fsync, a power cut can leave the new name on an empty file.",
            ),
            Mistake(
                "file.flush()",
                "pass",
                "Flush before os.fsync, or the bytes are still inside Python when the disk is "
                "told.",
            ),
            Mistake(
                "os.replace(",
                "path.unlink(); os.replace(",
                "Between your delete and your rename there is no file at all. os.replace does "
                "both at once.",
            ),
        ),
    ),
    Exercise(
        "bits_per_byte",
        4,
        ("The whole text costs loss * tokens nats.", "One bit is math.log(2) nats."),
        (
            Mistake(" / math.log(2)", "", "That is nats per byte. Divide by ln 2 for bits."),
            Mistake(
                "/ math.log(2)",
                "* math.log(2)",
                "A bit is smaller than a nat, so there are more of them: divide by ln 2.",
            ),
            Mistake(
                " * tokens / math.log(2) / text_bytes",
                " / math.log(2)",
                "That is bits per token. Spread the total over the bytes.",
            ),
        ),
    ),
    Exercise(
        "with_temperature",
        5,
        (
            "It is softmax on a plain list, after one division.",
            "Subtract max(logits) before math.exp.",
        ),
        (
            Mistake(
                "/ temperature",
                "* temperature",
                "You multiply. Divide, so that a low temperature widens the gaps.",
            ),
            Mistake(
                "/ temperature",
                "",
                "The temperature has no effect. It must divide the logits, before exp.",
            ),
            Mistake(
                " - max(logits)",
                "",
                "At a low temperature exp overflows. Subtract the largest logit first.",
            ),
        ),
    ),
    Exercise(
        "top_p",
        5,
        (
            "Walk down the list with a running total.",
            "Keep a chance if the total before it is below p.",
        ),
        (
            Mistake(
                "sum(kept) < p",
                "sum(chances[: len(kept) + 1]) <= p or not kept",
                "You drop the token that crosses p. Keep it: the kept ones must reach p.",
            ),
            Mistake(
                "chance / sum(kept)",
                "chance",
                "The right ones are kept, but they no longer add up to 1.",
            ),
        ),
    ),
    Exercise(
        "pad_left",
        5,
        ("Find the longest length first.", "[padding] * 3 is a list of three paddings."),
        (
            Mistake(
                "[padding] * (longest - len(row)) + row",
                "row + [padding] * (longest - len(row))",
                "That pads on the right, so a short prompt would be continued from its padding.",
            ),
            Mistake(
                "[padding]", "[0]", "You always pad with 0. Use the padding that you are given."
            ),
        ),
    ),
)
BY_NAME = {exercise.name: exercise for exercise in ALL}
DAYS = range(1, 6)


def of_day(day: int) -> list[Exercise]:
    return [exercise for exercise in ALL if exercise.day == day]

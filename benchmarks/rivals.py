"""srplr beside RecBole and RecTools on Toys, on the same cores. Run it on a quiet machine."""

import argparse
import json
import shutil
import statistics
import sys

from harness import HERE, SRPLR, WORK, clock, rival_python, timed, toys_model, user_ms

from srplr.ingest.datasets import fetch

RECBOLE_NAMES = {"sasrec": "SASRec", "sasrec-l": "SASRec", "gru4rec": "GRU4Rec", "caser": "Caser"}
TOYS_TARGETS, TOYS_ITEMS, DIM = 109_361, 11_924, 64


def evaluated(*options: object) -> tuple[dict, float]:
    done = timed(*SRPLR, "evaluate", "toys", "--json", "--quiet", *options)
    return json.loads(done.output), done.peak_gb


def product_seconds() -> float:
    """An epoch's three softmax products at d = 64, at this machine's rate for square matrices."""
    import torch

    from srplr.nn.base import has_bfloat16

    dtype = torch.bfloat16 if has_bfloat16(torch.device("cpu")) else torch.float32
    a, out = torch.randn(2, 2048, 2048, dtype=dtype)
    rate = 2 * 2048**3 / min(clock(lambda: torch.mm(a, a, out=out)) for _ in range(5))
    return 6 * TOYS_TARGETS * TOYS_ITEMS * DIM / rate


def against_recbole(steps: int) -> None:
    script = [rival_python("recbole"), HERE / "recbole_epoch.py", fetch("toys")[0]]
    theirs = {name: timed(*script, name, steps) for name in sorted(set(RECBOLE_NAMES.values()))}
    seconds = {name: json.loads(done.output)["epoch_seconds"] for name, done in theirs.items()}
    floor = product_seconds()
    for model, name in RECBOLE_NAMES.items():
        result, peak = evaluated("--model", model, "--epochs", 3)
        ours = statistics.mean(result["curve"]["seconds"][1:])
        print(
            f"{model} epoch: {ours:.1f} s, {peak:.2f} GB; RecBole's {name}: {seconds[name]:.0f} s, "
            f"{theirs[name].peak_gb:.2f} GB; ratio {seconds[name] / ours:.1f}; "
            f"products alone: {floor * (1 + model.endswith('-l')):.1f} s"
        )
    shutil.rmtree(WORK / "toys-auto", ignore_errors=True)
    fit = timed(*SRPLR, "fit", "toys", "--out", WORK / "toys-auto", "--quiet")
    epochs = fit.seconds / seconds["SASRec"]
    print(f"default fit: {fit.seconds:.0f} s, {fit.peak_gb:.2f} GB; {epochs:.2f} RecBole epochs")


def against_rectools(loss: str, negatives: int, budget: int) -> None:
    from srplr import Recommender

    script = [rival_python("rectools"), HERE / "rectools_sasrec.py", fetch("toys")[0]]
    done = timed(*script, loss, negatives, budget)
    theirs = json.loads(done.output)
    when, best = max(theirs["curve"], key=lambda point: point[1])
    print(f"RecTools, {loss}: NDCG@10 {best:.4f} after {when:.0f} s, {done.peak_gb:.2f} GB")
    for epochs in (1, 2, 4, 8, 16):  # without the rules, so that like meets like
        result, _ = evaluated("--epochs", epochs, "--no-rules")
        if result["seen_masked"]["ndcg@10"] >= best:
            break
    ours = result["fit_seconds"]
    print(
        f"auto without rules, {epochs} epochs: NDCG@10 {result['seen_masked']['ndcg@10']:.4f} "
        f"after {ours:.0f} s; ratio {when / ours:.1f}"
    )

    model = Recommender.load(toys_model())
    bulk = min(clock(model.recommend_all) for _ in range(2))
    for name, mine, other in (
        ("all users, s", bulk, "all_users_seconds"),
        ("one, ms", user_ms(model, 1000), "one_ms"),
    ):
        print(
            f"{name}: {mine:.2f}; RecTools: {theirs[other]:.2f}; ratio {theirs[other] / mine:.1f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rival", choices=["recbole", "rectools"])
    parser.add_argument("--steps", type=int, default=4, help="RecBole batches to time; 0: all")
    parser.add_argument("--loss", default="sampled_softmax", help="RecTools' loss")
    parser.add_argument("--negatives", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=1800, help="RecTools' training time")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if arguments.rival == "recbole":
        against_recbole(arguments.steps)
    else:
        against_rectools(arguments.loss, arguments.negatives, arguments.seconds)

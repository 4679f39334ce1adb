"""srplr beside RecBole and RecTools on Toys, on the same cores. Run it on a quiet machine."""

import argparse
import json
import shutil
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


def epoch_seconds(model: str, device: str) -> tuple[float, float]:
    """From outside, as a longer fit minus a fit of 2 epochs. Also gives the peak memory."""
    more = 4 if device == "cpu" else 30  # a GPU's epoch is short beside the noise of starting
    fit = [*SRPLR, "fit", "toys", "--out", WORK / "toys-epochs", "--quiet", "--patience", 99]
    short, long = (
        timed(*fit, "--model", model, "--device", device, "--epochs", n) for n in (2, 2 + more)
    )
    return (long.seconds - short.seconds) / more, long.peak_gb


def against_recbole(models: list[str], steps: int, device: str, items: str | None) -> None:
    script = [rival_python("recbole"), HERE / "recbole_epoch.py", fetch("toys")[0]]
    names = sorted({"SASRec", *(RECBOLE_NAMES[model] for model in models)})
    theirs = {name: timed(*script, name, steps, device) for name in names}
    seconds = {name: json.loads(done.output)["epoch_seconds"] for name, done in theirs.items()}
    for model in models:
        (ours, peak), name = epoch_seconds(model, device), RECBOLE_NAMES[model]
        print(
            f"{model} epoch: {ours:.2f} s, {peak:.2f} GB; RecBole's {name}: {seconds[name]:.2f} s, "
            f"{theirs[name].peak_gb:.2f} GB; ratio {seconds[name] / ours:.1f}"
        )
    shutil.rmtree(WORK / "toys-auto", ignore_errors=True)
    options = ["--device", device, "--quiet", *["--items", items] * bool(items)]
    fit = timed(*SRPLR, "fit", "toys", "--out", WORK / "toys-auto", *options)
    epochs = fit.seconds / seconds["SASRec"]
    print(f"default fit: {fit.seconds:.0f} s, {fit.peak_gb:.2f} GB; {epochs:.2f} RecBole epochs")
    if device == "cpu":
        print(f"the softmax's products in an epoch of sasrec: {product_seconds():.2f} s")


def race_to_accuracy(curve: list[list[float]]) -> None:
    when, best = max(curve, key=lambda point: point[1])
    print(f"RecTools: NDCG@10 {best:.4f} after {when:.0f} s")
    for epochs in (1, 2, 4, 8, 16):  # without the rules, so that like meets like
        result, _ = evaluated("--epochs", epochs, "--no-rules")
        if result["seen_masked"]["ndcg@10"] >= best:
            break
    ours = result["fit_seconds"]
    print(
        f"auto without rules, {epochs} epochs: NDCG@10 {result['seen_masked']['ndcg@10']:.4f} "
        f"after {ours:.0f} s; ratio {when / ours:.1f}"
    )


def against_rectools(loss: str, negatives: int, budget: int) -> None:
    from srplr import Recommender

    script = [rival_python("rectools"), HERE / "rectools_sasrec.py", fetch("toys")[0]]
    theirs = json.loads(timed(*script, loss, negatives, budget).output)
    if budget:
        race_to_accuracy(theirs["curve"])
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
    parser.add_argument("--models", default=",".join(RECBOLE_NAMES), help="beside RecBole's")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="for RecBole")
    parser.add_argument("--items", help="an items table of Toys, for the default fit")
    parser.add_argument("--loss", default="sampled_softmax", help="RecTools' loss")
    parser.add_argument("--negatives", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=1800, help="RecTools' training; 0: no race")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if arguments.rival == "recbole":
        models = arguments.models.split(",")
        against_recbole(models, arguments.steps, arguments.device, arguments.items)
    else:
        against_rectools(arguments.loss, arguments.negatives, arguments.seconds)

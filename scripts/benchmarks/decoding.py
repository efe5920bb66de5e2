"""A small transformer that decodes tokens through the shipped matmul and softmax.

Its tensors are torch's own, on the host. The weights' products repeat for every layer and token.
Those of attention get a new shape with each token, and repeat for its layers and heads.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm

import mcore
from benchmarks.measure import Row
from kernels.matmul import matmul
from kernels.softmax import softmax

LAYERS, HEADS, WIDTH, VOCABULARY, TOKENS = 4, 8, 512, 4096, 16


class Model:
    def __init__(self) -> None:
        generator = torch.Generator().manual_seed(0)

        def weight(rows: int, columns: int) -> Tensor:
            return (torch.randn(rows, columns, generator=generator) * rows**-0.5).half()

        self.embedding = torch.randn(VOCABULARY, WIDTH, generator=generator)
        self.head = weight(WIDTH, VOCABULARY)
        shapes = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)
        self.layers = [[weight(*shape) for shape in shapes] for _ in range(LAYERS)]

    def decode(
        self, product: Callable[[Tensor, Tensor], object], normalise: Callable[[Tensor], object]
    ) -> Iterator[Tensor]:
        """The logits of each step of a greedy search. `product` takes float16 and gives float32."""

        def times(a: Tensor, b: Tensor) -> Tensor:
            return torch.as_tensor(product(a.half(), b.half()))

        token, cache = 0, torch.zeros(LAYERS, 2, HEADS, TOKENS, WIDTH // HEADS)
        for seen in range(1, TOKENS + 1):
            x = self.embedding[token][None]
            for (qkv, out, up, down), past in zip(self.layers, cache):
                projected = times(layer_norm(x, [WIDTH]), qkv).view(3, HEADS, -1)
                past[:, :, seen - 1] = projected[1:]
                queries, (keys, values) = projected[0] * (WIDTH // HEADS) ** -0.5, past[:, :, :seen]
                scores = torch.cat([times(q[None], k.T) for q, k in zip(queries, keys)])
                weights = torch.as_tensor(normalise(scores))
                heads = [times(p[None], v) for p, v in zip(weights, values)]
                x = x + times(torch.cat(heads, 1), out)
                x = x + times(gelu(times(layer_norm(x, [WIDTH]), up)), down)
            yield (logits := times(layer_norm(x, [WIDTH]), self.head))
            token = int(logits.argmax())


def tokens(cores: int) -> Iterator[Row]:
    """The two devices take turns, a token at a time."""
    model, times = Model(), (list[float](), list[float]())
    with (
        mcore.Device(replay=False) as plain,
        mcore.Device() as replaying,
        replaying.recording() as reports,
    ):
        runs = [
            model.decode(*(partial(f, cores=cores, device=device) for f in (matmul, softmax)))
            for device in (plain, replaying)
        ]
        replayed = list[bool]()
        for expected in model.decode(lambda a, b: a.float() @ b.float(), lambda x: x.softmax(-1)):
            logits = []
            for run, seconds in zip(runs, times):
                started = time.perf_counter()
                logits.append(next(run))
                seconds.append(time.perf_counter() - started)
            torch.testing.assert_close(logits[1], logits[0], rtol=0, atol=0)
            torch.testing.assert_close(logits[0], expected, rtol=0, atol=0.02)
            replayed += [report.replayed for report in reports]
            reports.clear()
    for name, part in (f"all {TOKENS} tokens", slice(None)), ("the last 8", slice(-8, None)):
        off, on = (1e3 * sum(each[part]) / len(each[part]) for each in times)
        yield Row(f"{name}: replay off / on", off / on, detail=f"{off:.0f} / {on:.0f} ms a token")
    share, each = 100 * sum(replayed) / len(replayed), len(replayed) // TOKENS
    yield Row("replayed launches, in percent", share, detail=f"of {each} for each token")

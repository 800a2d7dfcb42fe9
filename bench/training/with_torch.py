import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

from bench.training import Snapshot, Trainer
from bench.training.problems import (
    BETAS,
    CHARACTERS,
    DIGITS,
    EPS,
    LR,
    NORM_EPS,
    WEIGHT_DECAY,
    Problem,
)


class Digits(nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self, _: int, pooled: int, channels: int, filters: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, filters, 3, padding=1)
        self.last = nn.Linear(filters * pooled**2, DIGITS)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        x = F.relu(self.second(F.relu(self.first(x))))
        return F.cross_entropy(self.last(F.max_pool2d(x, 2).flatten(1)), labels)


def _rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class Block(nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.RMSNorm(width, NORM_EPS)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, NORM_EPS)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        y = self.qkv(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = y.permute(2, 0, 3, 1, 4)
        query, key = _rope(query, cos, sin), _rope(key, cos, sin)
        y = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(y.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.mlp_norm(x)), approximate="tanh"))


class Transformer(nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self, _: int, time: int, heads: int, half: int, layers: int) -> None:
        super().__init__()
        width = heads * 2 * half
        self.embedding = nn.Embedding(CHARACTERS, width)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.norm = nn.RMSNorm(width, NORM_EPS)
        self.output = nn.Linear(width, CHARACTERS, bias=False)
        angles = torch.outer(torch.arange(time), 10000 ** (-torch.arange(half) / half))
        self.cos, self.sin = angles.cos(), angles.sin()

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return F.cross_entropy(self.output(self.norm(x)).flatten(0, 1), targets.flatten())


class Eager(Trainer):
    """The other sections keep the process in inference mode, which training has to leave."""

    def __init__(self, problem: Problem) -> None:
        with torch.inference_mode(False):
            super().__init__(problem, torch.tensor)
            self._model = globals()[problem.name.title()](*problem.sizes.values())
            self._model.load_state_dict({k: torch.tensor(x) for k, x in problem.params().items()})
            self._optimizer = torch.optim.AdamW(
                self._model.parameters(), LR, BETAS, EPS, WEIGHT_DECAY, fused=True
            )

    def step(self) -> float:
        with torch.inference_mode(False):
            self._optimizer.zero_grad()
            loss = self._model(*next(self._batches))
            loss.backward()
            self._optimizer.step()
            return float(loss.item())

    def snapshot(self) -> Snapshot:
        params, state = dict(self._model.named_parameters()), self._optimizer.state
        moments = ({k: state[x][m] for k, x in params.items()} for m in ("exp_avg", "exp_avg_sq"))
        parts = params, *moments
        return Snapshot(*({k: x.detach().numpy().copy() for k, x in p.items()} for p in parts))


class Compiled(Eager):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        torch.compiler.reset()
        self._model.compile(dynamic=False, fullgraph=True)

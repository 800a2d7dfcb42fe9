import quorem as qm
from bench.first_calls.networks import NORM_EPS, bottlenecks
from quorem import Tensor, nn

Weights = dict[str, Tensor]


def resnet(weights: Weights, x: Tensor, stages: int) -> Tensor:
    def convolve(x: Tensor, name: str, stride: int = 1) -> Tensor:
        weight = weights[f"{name}.weight"]
        x = nn.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        mean, variance, scale, bias = (
            weights[f"{name}.{part}"] for part in ("mean", "variance", "scale", "bias")
        )
        return nn.batch_norm(x, mean, variance, scale, bias, eps=NORM_EPS)

    x = nn.max_pool2d(nn.relu(convolve(x, "stem", 2)), 3, stride=2, padding=1)
    for block, _, stride in bottlenecks(stages):
        y = nn.relu(convolve(x, f"{block}.reduce"))
        y = nn.relu(convolve(y, f"{block}.spatial", stride))
        if f"{block}.shortcut.weight" in weights:
            x = convolve(x, f"{block}.shortcut", stride)
        x = nn.relu(x + convolve(y, f"{block}.expand"))
    return nn.linear(qm.mean(x, axis=(2, 3)), weights["last.weight"], weights["last.bias"])


def bert(weights: Weights, tokens: Tensor, heads: int, layers: int) -> Tensor:
    def linear(x: Tensor, name: str) -> Tensor:
        return nn.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(x: Tensor, name: str) -> Tensor:
        scale, bias = weights[f"{name}.scale"], weights[f"{name}.bias"]
        return nn.layer_norm(x, scale.shape, scale, bias, NORM_EPS)

    x = nn.embedding(tokens, weights["words"]) + weights["positions"] + weights["segment"]
    x = norm(x, "norm")
    for k in range(layers):
        query, key, value = (
            linear(x, f"{k}.{name}").reshape(*tokens.shape, heads, -1).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        y = nn.scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(x.shape)
        x = norm(x + linear(y, f"{k}.mix"), f"{k}.mix_norm")
        x = norm(x + linear(nn.gelu(linear(x, f"{k}.up")), f"{k}.down"), f"{k}.down_norm")
    return x

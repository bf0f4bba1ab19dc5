"""The MobileNetV3-Large trunk (Howard et al., 2019).

timm has this network too, but importing timm takes longer than labelling a hundred boxes.
"""

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

# One list per stride (2, 4, 8, 16, 32). A block is (kernel, hidden width, output width, squeezed width).
_STAGES = (
    [(3, 16, 16, 0)],
    [(3, 64, 24, 0), (3, 72, 24, 0)],
    [(5, 72, 40, 24), (5, 120, 40, 32), (5, 120, 40, 32)],
    [
        (3, 240, 80, 0),
        (3, 200, 80, 0),
        (3, 184, 80, 0),
        (3, 184, 80, 0),
        (3, 480, 112, 120),
        (3, 672, 112, 168),
    ],
    [(5, 672, 160, 168), (5, 960, 160, 240), (5, 960, 160, 240)],
)
WIDTHS = tuple(stage[-1][2] for stage in _STAGES)


class ConvNorm(nn.Module):
    """A convolution, batch normalisation and an optional activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        activation: type[nn.ReLU | nn.Hardswish] | None = None,
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.activation = activation(inplace=True) if activation else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.activation(self.norm(self.conv(x)))
        return out

    def fuse(self) -> None:
        """Fold the normalisation into the convolution, for inference."""
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class _Gate(nn.Module):
    """Squeeze and excitation."""

    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(width, squeezed), nn.ReLU(), nn.Linear(squeezed, width), nn.Hardsigmoid())

    def forward(self, x: Tensor) -> Tensor:
        gate: Tensor = self.gate(x.mean((2, 3)))
        return x * gate[:, :, None, None]


class _InvertedResidual(nn.Module):
    def __init__(
        self, inputs: int, block: tuple[int, int, int, int], stride: int, act: type[nn.ReLU | nn.Hardswish]
    ) -> None:
        super().__init__()
        kernel, hidden, outputs, squeezed = block
        self.residual = stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            *([ConvNorm(inputs, hidden, 1, act)] if hidden != inputs else []),
            ConvNorm(hidden, hidden, kernel, act, stride, groups=hidden),
            *([_Gate(hidden, squeezed)] if squeezed else []),
            ConvNorm(hidden, outputs),
        )

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.layers(x)
        return out.add_(x) if self.residual else out


class MobileNetTrunk(nn.Module):
    """Normalised images (B, 3, H, W) to feature maps at strides 2, 4, 8, 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvNorm(3, WIDTHS[0], 3, nn.Hardswish, stride=2)
        self.stages = nn.ModuleList()
        inputs = WIDTHS[0]
        for level, blocks in enumerate(_STAGES):
            stage = nn.Sequential()
            for index, block in enumerate(blocks):
                stride = 2 if level and not index else 1
                stage.append(_InvertedResidual(inputs, block, stride, nn.ReLU if level < 3 else nn.Hardswish))
                inputs = block[2]
            self.stages.append(stage)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stem(images)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]

    def load_pretrained(self, name: str) -> None:
        """Copy the weights of a timm `mobilenetv3_large_100`, whose tensors come in the same order."""
        from boxseg.models.pretrained import TimmEncoder

        source = TimmEncoder.named(name, pretrained=True).create().state_dict().values()
        for own, pretrained in zip(self.state_dict().values(), source, strict=False):
            own.copy_(pretrained.reshape(own.shape))

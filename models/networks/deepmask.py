"""DeepMask's mask branch (Pinheiro et al., 2015), the other network of the paper's table 4.

Its scoring branch is left out, because the detector gives the scores.
"""

from typing import Any

from torch import Tensor, nn

from boxseg.models.networks.body import Body
from boxseg.models.networks.vgg import Vgg
from boxseg.structures.recipe import NetworkSettings

_OUTPUT = 56  # cells across


class DeepMask(Body):
    """A classifier for each output pixel sees the whole crop. The crop's centring stands in for the box channel."""

    multiple, takes_box = 16, True

    def __init__(self, settings: NetworkSettings, classes: int, blueprint: Any = None) -> None:
        super().__init__(settings, classes)
        vgg, width = Vgg(settings, blueprint), settings.width
        self.blueprint, self.encoder = vgg.blueprint, nn.Sequential(*vgg.convolutions[:-1])
        cells = max(2, round(settings.image_size / self.multiple)) ** 2
        self.mix = nn.Sequential(nn.Conv2d(512, width, 1), nn.ReLU(True), nn.Dropout(settings.dropout), nn.Flatten())
        self.head = nn.Sequential(  # of low rank: there is no activation between the two
            nn.Linear(width * cells, width),
            nn.Linear(width, classes * _OUTPUT**2),
            nn.Unflatten(1, (classes, _OUTPUT, _OUTPUT)),
        )

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.mix(self.encoder(images[:, :3])))
        return scores

"""DeepMask's mask branch (Pinheiro et al., 2015), the other network of the paper's table 4.

Its scoring branch is left out, because the detector gives the scores.
"""

from typing import Any

from torch import Tensor, nn

from boxseg.models.networks.network import Network
from boxseg.models.networks.vgg import Vgg
from boxseg.structures.recipe import NetworkSettings

_OUTPUT = 56  # cells across


class DeepMask(Network):
    """A classifier for each output pixel sees the whole crop. The crop's centring stands in for the box channel."""

    multiple, takes_box = 16, True

    def __init__(self, settings: NetworkSettings, classes: int, encoder_config: Any = None) -> None:
        super().__init__(settings, classes)
        vgg, width = Vgg(settings, encoder_config), settings.width
        self.encoder_config, self.encoder = vgg.encoder_config, nn.Sequential(*vgg.convolutions[:-1])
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
